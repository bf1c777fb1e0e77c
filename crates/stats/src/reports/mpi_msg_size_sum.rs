//! The report `mpi_msg_size_sum`: MPI Message Size Summary.

use std::cmp::Reverse;

use gpuscope_model::codes::mpi_family::{COLLECTIVE, POINT_TO_POINT};
use gpuscope_model::tables::mpi_call::{FAMILY, NAME, RECEIVE_SIZE, SIZE, TABLE};

use crate::mpi::{self, CallKey, CallSummary, CallValues};
use crate::summary::spread_columns;
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "mpi_msg_size_sum",
    title: "MPI Message Size Summary",
    help: "The sizes of the messages of each MPI function, in bytes, with the most frequent first. A collective has \
           one row for what it sends and one for what it receives.",
    options: &[],
    columns: &[
        &[
            Column::new("Total Message Volume", Unit::Count, "The bytes of all messages"),
            Column::new("Instances", Unit::Count, "How many messages there were"),
        ],
        &spread_columns(Unit::Count),
        &[Column::new("Source", Unit::None, "p2p, or the side of a collective: coll_send or coll_recv"), mpi::FUNCTION],
    ],
    needs: &[mpi::CALLS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let columns = [FAMILY.name, NAME.name, SIZE.name, RECEIVE_SIZE.name];
    let mut summaries = CallSummary::of(view.scan_open_ended(TABLE, &columns, i64::MIN, |calls| {
        let (families, names) = (calls.column(FAMILY), calls.column(NAME));
        let (sizes, receive_sizes) = (calls.column(SIZE), calls.column(RECEIVE_SIZE));
        let messages = |row| {
            let message = |side, size| ((side, names.get(row)), size);
            let if_sized = |side, size: Option<i64>| size.is_some().then(|| message(side, size));
            match families.value(row) {
                POINT_TO_POINT => [Some(message("p2p", sizes.get(row))), None],
                COLLECTIVE => [if_sized("coll_send", sizes.get(row)), if_sized("coll_recv", receive_sizes.get(row))],
                _ => [None, None],
            }
        };
        calls.iter().flat_map(|call| messages(call.row)).flatten().collect::<CallValues>()
    })?);
    summaries.sort_by_key(|(_, summary_of_calls)| Reverse(summary_of_calls.count));
    let row = |((side, name), summary_of_calls): (CallKey, CallSummary)| {
        summary_of_calls.cells().chain(cells![side, name.map(|name| strings.text(name))])
    };
    Ok(summaries.into_iter().map(row).collect())
}
