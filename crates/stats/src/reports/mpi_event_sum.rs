//! The report `mpi_event_sum`: MPI Event Summary.

use std::cmp::Reverse;

use gpuscope_model::codes::mpi_family::{COLLECTIVE, POINT_TO_POINT, START_WAIT};
use gpuscope_model::tables::mpi_call::{DURATION, FAMILY, NAME, TABLE};

use crate::mpi::{self, CallKey, CallSummary, CallValues};
use crate::summary::time_columns;
use crate::{Cell, Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "mpi_event_sum",
    title: "MPI Event Summary",
    help: "The time that all ranks spent inside each MPI function, waiting for one another included. A call with \
           several messages or requests counts once for each. One that never returned is counted, but adds no time.",
    options: &[],
    columns: &[
        &time_columns("Instances"),
        &[Column::new("Source", Unit::None, "The family: p2p, collectives, start-wait or other"), mpi::FUNCTION],
    ],
    needs: &[mpi::CALLS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let mut summaries = CallSummary::of(view.scan_open_ended(TABLE, &[FAMILY.name, NAME.name], i64::MIN, |calls| {
        let (families, names, durations) = (calls.column(FAMILY), calls.column(NAME), calls.column(DURATION));
        let sample = |row| ((label(families.value(row)), names.get(row)), durations.get(row));
        calls.iter().map(|call| sample(call.row)).collect::<CallValues>()
    })?);
    summaries.sort_by_key(|(_, summary_of_calls)| Reverse(summary_of_calls.total()));

    let whole: f64 =
        summaries.iter().filter_map(|(_, summary_of_calls)| summary_of_calls.total()).map(|total| total as f64).sum();
    let row = |((family, name), summary_of_calls): (CallKey, CallSummary)| {
        let share = cells![summary_of_calls.total().map(|total| Cell::percent(total as f64, whole))];
        share.into_iter().chain(summary_of_calls.cells()).chain(cells![family, name.map(|name| strings.text(name))])
    };
    Ok(summaries.into_iter().map(row).collect())
}

fn label(family: u32) -> &'static str {
    match family {
        POINT_TO_POINT => "p2p",
        COLLECTIVE => "collectives",
        START_WAIT => "start-wait",
        _ => "other",
    }
}
