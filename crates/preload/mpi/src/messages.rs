//! Records point-to-point calls, and those that start or complete requests. Numbers are the indices of MPI's arguments.

use std::ffi::c_int;

use gpuscope_wire::host::{MpiCall, NO_VALUE, mpi_family};

use crate::call::Call;
use crate::library::Status;

fn message(call: &Call, communicator: usize, [rank, tag]: [i64; 2], size: i64) -> MpiCall {
    let communicator = call.library.handle(call.arguments[communicator]);
    MpiCall { communicator, rank, tag, size, ..call.record(mpi_family::POINT_TO_POINT) }
}

fn as_given(call: &Call, communicator: usize) -> MpiCall {
    message(call, communicator, [call.int(3), call.int(4)], call.bytes(1, 2))
}

fn run_then(call: &mut Call, describe: impl FnOnce(&Call)) {
    if call.run() { describe(call) } else { call.send(call.record(mpi_family::POINT_TO_POINT)) }
}

pub fn send(call: &mut Call) {
    run_then(call, |call| call.send(as_given(call, 5)));
}

pub fn request(call: &mut Call) {
    // SAFETY: the call has stored its request there.
    let request = |call: &Call| unsafe { call.library.handle_in(call.arguments[6], 0) };
    run_then(call, |call| call.send(MpiCall { request: request(call), ..as_given(call, 5) }));
}

/// Records a receive. Its status, which follows the communicator, says what really arrived, so we pass one if the
/// program does not.
fn receive_in(call: &mut Call, communicator: usize, sends_too: bool) {
    let mut own_status = Status::default();
    if call.arguments[communicator + 1] == call.library.ignored_status {
        call.arguments[communicator + 1] = &raw mut own_status as usize;
    }
    run_then(call, |call| {
        if sends_too {
            call.send(as_given(call, communicator));
        }
        // SAFETY: the call has filled it.
        let (envelope, size) = unsafe { call.library.received(call.arguments[communicator + 1]) };
        call.send(message(call, communicator, envelope, size.unwrap_or(NO_VALUE)));
    });
}

pub fn receive(call: &mut Call) {
    receive_in(call, 5, false);
}

pub fn exchange(call: &mut Call) {
    receive_in(call, 10, true);
}

pub fn exchange_in_place(call: &mut Call) {
    receive_in(call, 7, true);
}

/// Sends a record for each request that `chosen` picks, or one without. Completing a request clears its handle.
fn with_requests(call: &mut Call, array: usize, count: i64, chosen: impl FnOnce(&Call) -> Vec<usize>) {
    let count = if array == 0 { 0 } else { count.max(0) as usize };
    // SAFETY: the program passes that many.
    let requests = Vec::from_iter((0..count).map(|index| unsafe { call.library.handle_in(array, index) }));
    let indices = if call.run() { chosen(call) } else { Vec::new() };
    let mut chosen = Vec::from_iter(indices.into_iter().filter_map(|index| requests.get(index).copied()));
    chosen.resize(chosen.len().max(1), NO_VALUE);
    chosen.into_iter().for_each(|request| call.send(MpiCall { request, ..call.record(mpi_family::START_WAIT) }));
}

/// # Safety
/// The call must have stored that many there.
unsafe fn indices(array: usize, count: c_int) -> Vec<usize> {
    // SAFETY: the caller vouches for it.
    (0..count.max(0) as usize).map(|at| unsafe { *(array as *const c_int).add(at) } as usize).collect()
}

pub fn one_request(call: &mut Call) {
    with_requests(call, call.arguments[0], 1, |_| vec![0]);
}

pub fn all_requests(call: &mut Call) {
    with_requests(call, call.arguments[1], call.int(0), |call| (0..call.int(0).max(0) as usize).collect());
}

pub fn any_request(call: &mut Call) {
    // SAFETY: the call has stored an index.
    with_requests(call, call.arguments[1], call.int(0), |call| unsafe { indices(call.arguments[2], 1) });
}

pub fn some_requests(call: &mut Call) {
    // SAFETY: the call has stored a count, and that many indices.
    let chosen = |call: &Call| unsafe { indices(call.arguments[3], *(call.arguments[2] as *const c_int)) };
    with_requests(call, call.arguments[1], call.int(0), chosen);
}
