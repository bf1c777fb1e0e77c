//! Builds the summary table of `analyze` for kernel reports, with one row for each launch.

use gpuscope_engine::kernel::rules::{COMPUTE, Diagnosis, LaunchAdvice, MEMORY};
use gpuscope_engine::stats::readable::shape;
use gpuscope_engine::stats::{Cell, Column, Table, Unit, cells};

use crate::table::{TableFormat, shorten};

/// A long name would push the numbers out of a terminal.
const MAX_NAME_WIDTH: usize = 32;

const COLUMNS: [Column; 12] = [
    Column::new("ID", Unit::None, ""),
    Column::new("Duration", Unit::Duration, ""),
    Column::new("Speed-up", Unit::Count, ""),
    Column::new("Saved", Unit::Duration, ""),
    Column::new("Finding", Unit::None, ""),
    Column::new("Bound", Unit::None, "").with_detail(2),
    Column::new("Compute", Unit::Percent, "").with_detail(1),
    Column::new("Memory", Unit::Percent, "").with_detail(1),
    Column::new("Registers", Unit::Count, "").with_detail(3),
    Column::new("Grid", Unit::None, "").with_detail(4),
    Column::new("Block", Unit::None, "").with_detail(4),
    Column::new("Name", Unit::Symbol, ""),
];

/// Returns the table, sorted by the time that each launch's first finding would save.
pub fn table(diagnoses: &[Diagnosis], format: TableFormat) -> Table<'static> {
    let available_width = if format.kind.is_aligned() { MAX_NAME_WIDTH } else { usize::MAX };
    let mut launches: Vec<&LaunchAdvice> = diagnoses.iter().flat_map(|diagnosis| &diagnosis.launches).collect();
    let rounded = |nanoseconds: Option<f64>| nanoseconds.map(|nanoseconds| nanoseconds.round() as i64);
    launches.sort_by_key(|advised| (std::cmp::Reverse(rounded(advised.time_saved())), advised.launch.row.launch));
    let row = |advised: &LaunchAdvice| {
        let LaunchAdvice { launch, advice } = advised;
        let percent = |metric| launch.metrics.number(metric).map(Cell::tenths);
        cells![
            launch.row.launch,
            rounded(launch.duration()),
            advised.speedup().map(Cell::tenths),
            rounded(advised.time_saved()),
            advice.findings.first().map(|finding| finding.rule.clone()),
            advice.bound.name(),
            percent(COMPUTE),
            percent(MEMORY),
            rounded(launch.metrics.number("launch__registers_per_thread")),
            launch.grid().map(shape),
            launch.block().map(shape),
            shorten(&launch.simple_name(), available_width),
        ]
    };
    Table::new(COLUMNS.into(), launches.into_iter().map(row).collect())
}
