//! The report `monitor_step_sum`: Monitored Step Summary.

use gpuscope_model::tables::step_time::{Row, TABLE};

use crate::{Cell, Column, Report, RequiredData, Unit, cells};

pub static REPORT: Report = Report {
    name: "monitor_step_sum",
    title: "Monitored Step Summary",
    help: "The steps of the whole run, in a dump or the summary of `gpuscope monitor`. A row has one step, until a loop has \
           too many for that; then neighbouring rows are merged.",
    options: &[],
    columns: &[&[
        Column::new("PID", Unit::None, "The process"),
        Column::new("Loop", Unit::None, "The loops of a process count from 1").with_detail(1),
        Column::new("First Step", Unit::None, "The steps of a loop count from 1"),
        Column::new("Steps", Unit::Count, "The steps in the row"),
        Column::new("Start", Unit::Duration, "The time since the program started"),
        Column::new("Avg", Unit::Duration, "The mean time of a step"),
        Column::new("Min", Unit::Duration, "The shortest step that was timed by itself"),
        Column::new("Max", Unit::Duration, "The longest step that was timed by itself"),
        Column::new("Slow", Unit::Count, "The slow steps"),
    ]],
    needs: &[RequiredData { what: "step times of a monitor", any_of: &[TABLE] }],
    run: |view, _| {
        let row = |own: Row| {
            let mean = own.total / own.steps.max(1);
            let [min, max] = [own.min, own.max].map(|time| time.map_or(Cell::Null, Cell::from));
            cells![
                own.process.pid(),
                own.loop_number,
                own.first_step,
                own.steps,
                own.elapsed,
                mean,
                min,
                max,
                own.slow_steps
            ]
        };
        Ok(view.trace().rows()?.into_iter().map(row).collect())
    },
};
