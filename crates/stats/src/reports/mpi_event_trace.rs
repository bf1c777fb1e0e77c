//! The report `mpi_event_trace`: MPI Event Trace.

use gpuscope_model::codes::mpi_family::COLLECTIVE;
use gpuscope_model::tables::{mpi_call, mpi_rank};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells, mpi};

pub static REPORT: Report = Report {
    name: "mpi_event_trace",
    title: "MPI Event Trace",
    help: "Every MPI call, in the order that they began. A call with several messages or requests, such as \
           MPI_Sendrecv or MPI_Waitall, has a row for each.",
    options: &[],
    columns: &[&[
        Column::new("Start", Unit::Timestamp, "When the call began"),
        Column::new("End", Unit::Timestamp, "When it returned, if it did").with_detail(4),
        Column::new("Duration", Unit::Duration, "How long it took"),
        Column::new("Event", Unit::None, "The MPI function"),
        Column::new("Pid", Unit::SystemId, "The calling process").with_detail(2),
        Column::new("Tid", Unit::SystemId, "The calling thread").with_detail(3),
        Column::new("Tag", Unit::None, "The tag of a point-to-point message").with_detail(1),
        Column::new("Rank", Unit::None, "The rank of the calling thread"),
        Column::new("PeerRank", Unit::None, "The other end of a point-to-point message"),
        Column::new("RootRank", Unit::None, "The root of a collective").with_detail(1),
        Column::new("Size", Unit::Bytes, "The size of a point-to-point message"),
        Column::new("CollSendSize", Unit::Bytes, "What this rank sent in a collective").with_detail(1),
        Column::new("CollRecvSize", Unit::Bytes, "What this rank received in a collective").with_detail(1),
    ]],
    needs: &[mpi::CALLS],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let ranks = view.trace().rows::<mpi_rank::Row>()?;
    let ranks: FxHashMap<_, _> = ranks.into_iter().map(|row| (row.thread, row.rank)).collect();
    let mut calls: Vec<mpi_call::Row> = view.rows()?;
    calls.par_sort_by_key(|call| call.start);
    Ok(Rows::lazy(calls.len(), (calls, ranks, view.strings()?), |(calls, ranks, strings), index, row| {
        let call = &calls[index];
        let (size, sent) = if call.family == COLLECTIVE { (None, call.size) } else { (call.size, None) };
        row.extend(cells![
            call.start,
            call.duration.map(|duration| call.start + duration),
            call.duration,
            call.name.map(|name| strings.text(name)),
            call.thread.pid(),
            call.thread.tid(),
            call.tag,
            ranks.get(&call.thread).copied(),
            call.peer_rank,
            call.root_rank,
            size,
            sent,
            call.receive_size,
        ]);
    }))
}
