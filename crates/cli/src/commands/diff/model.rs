//! Prints the changes of operators and modules.

use std::io;

use gpuscope_engine::diff::{ChangeVerdict, Comparison, ModelChange, ModelItem};
use gpuscope_engine::documents::comparison::model_status;
use gpuscope_engine::stats::operators::brief_path;
use gpuscope_engine::stats::{Cell, Column, Table, Unit, cells};

use super::text::signed_percent;
use crate::page::PageWriter;
use crate::table::TableFormat;

/// Without `--all`, a table has at most this many rows.
const MAX_ROWS: usize = 10;
/// Without `--all`, a change of less than this share of all kernels' time is left out.
const MIN_SHARE: f64 = 0.002;

const TIME_COLUMNS: [Column; 3] = [
    Column::new("Before", Unit::Duration, ""),
    Column::new("After", Unit::Duration, ""),
    Column::new("Change", Unit::None, ""),
];
const OPERATOR_COLUMNS: [Column; 4] = [
    Column::new("Operator", Unit::None, ""),
    Column::new("Pass", Unit::None, "").with_detail(1),
    Column::new("Module", Unit::None, ""),
    Column::new("Shapes", Unit::None, "").with_detail(1),
];

pub fn print(comparison: &Comparison, all: bool, format: TableFormat, page: &mut PageWriter) -> io::Result<()> {
    let least = MIN_SHARE * comparison.kernel_time.0[0];
    let is_notable = |change: &ModelChange| {
        change.added_time().abs() >= least && change.difference().is_none_or(|it| it.verdict != ChangeVerdict::Same)
    };
    let scope = if comparison.step_time.is_some() { "in a step" } else { "in the run" };
    for (title, is_operator) in [("Operators", true), ("Modules", false)] {
        let changes = comparison.model_changes.iter().filter(|change| change.item.operator.is_some() == is_operator);
        let shown = Vec::from_iter(changes.filter(|change| all || is_notable(change)));
        if shown.is_empty() {
            continue;
        }
        let count = if all { shown.len() } else { shown.len().min(MAX_ROWS) };
        let names = if is_operator { &OPERATOR_COLUMNS[..] } else { &OPERATOR_COLUMNS[2..3] };
        page.blank()?;
        page.title(0, &format!("{title}, by their GPU time {scope}"))?;
        let table = Table::new([&TIME_COLUMNS, names].concat(), shown[..count].iter().map(|it| row(it)).collect());
        page.typed_table(0, &table, format, &[])?;
        if count < shown.len() {
            page.paragraph(0, &format!("{} more changed; --all lists them.", shown.len() - count))?;
        }
    }
    Ok(())
}

fn row(change: &ModelChange) -> Vec<Cell<'static>> {
    let [before, after] = change.sides.each_ref().map(|side| side.as_ref().map(|work| work.times.mean()));
    let difference = change.difference().map_or(model_status(change).to_owned(), |it| signed_percent(it.change));
    let mut row = cells![before, after, difference].to_vec();
    let module = change.item.module.as_deref().map(brief_path);
    let Some((name, pass)) = &change.item.operator else { return [row, vec![module.into()]].concat() };
    let shapes = match change.sides.each_ref().map(|side| side.as_ref()?.shapes.clone()) {
        [Some(before), Some(after)] if before != after => Some(format!("{before} → {after}")),
        [before, after] => before.or(after),
    };
    row.extend(cells![name.clone(), pass.label(), module, shapes]);
    row
}

/// The rows for CSV and TSV, in the columns of [`records`](super::text::records).
pub fn records(comparison: &Comparison) -> impl Iterator<Item = [Cell<'static>; 16]> {
    comparison.model_changes.iter().map(|change| {
        let ModelItem { operator, module } = &change.item;
        let name = operator.iter().map(|(name, pass)| format!("{name} ({})", pass.label())).chain(module.clone());
        let name = Vec::from_iter(name).join(" in ");
        let [name_before, name_after] = change.sides.each_ref().map(|side| side.as_ref().map(|_| name.clone()));
        let [before, after] = change.sides.each_ref().map(|side| Some(Cell::tenths(side.as_ref()?.times.mean())));
        let per_step = |time: &Option<Cell<'static>>| time.clone().filter(|_| comparison.step_time.is_some());
        let difference = change.difference();
        cells![
            if operator.is_some() { "operator" } else { "module" },
            model_status(change),
            name_before,
            name_after,
            Cell::Null,
            Cell::Null,
            Cell::Null,
            Cell::Null,
            before.clone(),
            after.clone(),
            difference.map(|difference| Cell::tenths(100.0 * difference.change)),
            difference.and_then(|difference| difference.noise).map(|noise| Cell::tenths(100.0 * noise)),
            "",
            "",
            per_step(&before),
            per_step(&after),
        ]
    })
}
