//! Wrappers of MPI's C functions. They are a library of their own, as a program that finds them takes MPI to be there.
//!
//! All take integers and pointers, twelve at most, so one signature passes them all on.

#![allow(unsafe_code)]

mod call;
mod collectives;
mod library;
mod messages;
#[path = "../../src/producer.rs"]
mod producer;
#[path = "../../src/symbols.rs"]
mod symbols;

use std::ffi::c_int;

use gpuscope_wire::host::{MpiRank, mpi_family};

use crate::call::{Call, forward};
use crate::symbols::Symbol;

fn init(call: &mut Call) {
    let is_wanted = call.producer.control.state().is_capturing();
    if call.run() {
        call.producer.send(&MpiRank { rank: call.library.rank(call.library.world) as i32 }, b"");
    }
    if is_wanted {
        call.send(call.record(mpi_family::OTHER));
    }
}

fn other(call: &mut Call) {
    call.run();
    call.send(call.record(mpi_family::OTHER));
}

macro_rules! wrappers {
    ($($($name:ident)+ => $observe:expr;)+) => {$($(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(
            a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
            g: usize, h: usize, i: usize, j: usize, k: usize, l: usize,
        ) -> c_int {
            // The next of this name is MPI's, or that of another tool, which then still gets its calls.
            static REAL: Symbol = Symbol::new(stringify!($name), true);
            forward(stringify!($name), &REAL, [a, b, c, d, e, f, g, h, i, j, k, l], $observe)
        }
    )+)+};
}

wrappers! {
    MPI_Init MPI_Init_thread => init;
    MPI_Finalize => other;

    MPI_Send MPI_Bsend MPI_Ssend MPI_Rsend => messages::send;
    MPI_Isend MPI_Ibsend MPI_Issend MPI_Irsend MPI_Irecv => messages::request;
    MPI_Send_init MPI_Bsend_init MPI_Ssend_init MPI_Rsend_init MPI_Recv_init => messages::request;
    MPI_Recv => messages::receive;
    MPI_Sendrecv => messages::exchange;
    MPI_Sendrecv_replace => messages::exchange_in_place;
    MPI_Start MPI_Wait MPI_Test => messages::one_request;
    MPI_Startall MPI_Waitall MPI_Testall => messages::all_requests;
    MPI_Waitany MPI_Testany => messages::any_request;
    MPI_Waitsome MPI_Testsome => messages::some_requests;

    MPI_Barrier MPI_Ibarrier => collectives::barrier;
    MPI_Bcast MPI_Ibcast => collectives::broadcast;
    MPI_Reduce MPI_Ireduce => collectives::reduce;
    MPI_Allreduce MPI_Iallreduce => collectives::all_reduce;
    MPI_Scan MPI_Iscan => collectives::scan::<1>;
    MPI_Exscan MPI_Iexscan => collectives::scan::<0>;
    MPI_Reduce_scatter MPI_Ireduce_scatter => collectives::reduce_scatter;
    MPI_Reduce_scatter_block MPI_Ireduce_scatter_block => collectives::all_reduce;
    MPI_Gather MPI_Igather => collectives::gather;
    MPI_Gatherv MPI_Igatherv => collectives::gather_varying;
    MPI_Scatter MPI_Iscatter => collectives::scatter;
    MPI_Scatterv MPI_Iscatterv => collectives::scatter_varying;
    MPI_Allgather MPI_Iallgather MPI_Alltoall MPI_Ialltoall => collectives::all_to_all;
    MPI_Allgatherv MPI_Iallgatherv => collectives::all_gather_varying;
    MPI_Alltoallv MPI_Ialltoallv => collectives::all_to_all_varying;
}
