//! Computes the bytes that each rank of a collective sends and receives. Numbers are the indices of MPI's arguments.
//!
//! As in nsys, that is the bytes if every rank talked to every other directly, itself included unless in place.

use std::ffi::c_int;

use gpuscope_wire::host::{MpiCall, NO_VALUE, mpi_family};

use crate::call::Call;

/// One rank's view of a collective call. MPI ignores some arguments except at the root, or when working in place, so
/// those are not read.
struct Participant<'c> {
    call: &'c Call,
    rank: i64,
    ranks: i64,
    is_root: bool,
}

impl Participant<'_> {
    fn is_in_place(&self, buffer: usize) -> bool {
        self.call.arguments[buffer] == self.call.library.in_place
    }

    fn peers(&self, buffer: usize) -> i64 {
        self.ranks - i64::from(self.is_in_place(buffer))
    }

    fn bytes(&self, count: usize, datatype: usize) -> i64 {
        self.call.bytes(count, datatype)
    }

    fn bytes_unless_in_place(&self, buffer: usize) -> i64 {
        if self.is_in_place(buffer) { 0 } else { self.bytes(buffer + 1, buffer + 2) }
    }

    /// The bytes of this rank's entry in an array of counts, and those of all.
    fn listed(&self, counts: usize, datatype: usize) -> (i64, i64) {
        // SAFETY: the array has a count for each rank.
        let count = |rank| i64::from(unsafe { *(self.call.arguments[counts] as *const c_int).add(rank as usize) });
        let bytes = |count| self.call.library.bytes(count, self.call.arguments[datatype]);
        (bytes(count(self.rank)), bytes((0..self.ranks).map(count).sum()))
    }

    fn listed_for_peers(&self, counts: usize, datatype: usize, buffer: usize) -> i64 {
        let (own, all) = self.listed(counts, datatype);
        if self.is_in_place(buffer) { all - own } else { all }
    }

    fn at_root(&self, bytes: impl FnOnce() -> i64) -> i64 {
        if self.is_root { bytes() } else { 0 }
    }
}

/// A root comes just before the communicator, and the request of a call that does not block just after it.
fn observe(call: &mut Call, communicator: usize, has_root: bool, sizes: impl FnOnce(&Participant) -> [i64; 2]) {
    if !call.run() {
        return call.send(call.record(mpi_family::COLLECTIVE));
    }
    let library = call.library;
    let handle = call.arguments[communicator];
    let rank = library.rank(handle);
    let root = if has_root { call.int(communicator - 1) } else { NO_VALUE };
    let sizes = library.size(handle).map(|ranks| sizes(&Participant { call, rank, ranks, is_root: rank == root }));
    let [size, receive_size] = sizes.unwrap_or_default().map(|bytes| if bytes > 0 { bytes } else { NO_VALUE });
    // SAFETY: such a call has stored its request there.
    let stored = || unsafe { library.handle_in(call.arguments[communicator + 1], 0) };
    let request = if call.name.starts_with("MPI_I") { stored() } else { NO_VALUE };
    let communicator = library.handle(handle);
    call.send(MpiCall { communicator, rank: root, size, receive_size, request, ..call.record(mpi_family::COLLECTIVE) });
}

pub fn barrier(call: &mut Call) {
    observe(call, 0, false, |_| [0, 0]);
}

pub fn broadcast(call: &mut Call) {
    observe(call, 4, true, |own| [own.at_root(|| own.ranks * own.bytes(1, 2)), own.bytes(1, 2)]);
}

pub fn reduce(call: &mut Call) {
    observe(call, 6, true, |own| {
        let bytes = own.bytes(2, 3);
        [if own.is_in_place(0) { 0 } else { bytes }, own.at_root(|| own.peers(0) * bytes)]
    });
}

pub fn all_reduce(call: &mut Call) {
    observe(call, 5, false, |own| [own.peers(0) * own.bytes(2, 3); 2]);
}

/// `OWN` is 1 if a rank's result includes its own values.
pub fn scan<const OWN: i64>(call: &mut Call) {
    observe(call, 5, false, |own| {
        let itself = if own.is_in_place(0) { 0 } else { OWN };
        [own.ranks - own.rank - 1, own.rank].map(|others| (others + itself) * own.bytes(2, 3))
    });
}

pub fn reduce_scatter(call: &mut Call) {
    observe(call, 5, false, |own| [own.listed_for_peers(2, 3, 0), own.peers(0) * own.listed(2, 3).0]);
}

pub fn gather(call: &mut Call) {
    observe(call, 7, true, |own| [own.bytes_unless_in_place(0), own.at_root(|| own.peers(0) * own.bytes(4, 5))]);
}

pub fn gather_varying(call: &mut Call) {
    observe(call, 8, true, |own| [own.bytes_unless_in_place(0), own.at_root(|| own.listed_for_peers(4, 6, 0))]);
}

pub fn scatter(call: &mut Call) {
    observe(call, 7, true, |own| [own.at_root(|| own.peers(3) * own.bytes(1, 2)), own.bytes_unless_in_place(3)]);
}

pub fn scatter_varying(call: &mut Call) {
    observe(call, 8, true, |own| [own.at_root(|| own.listed_for_peers(1, 3, 4)), own.bytes_unless_in_place(4)]);
}

pub fn all_to_all(call: &mut Call) {
    observe(call, 6, false, |own| [own.peers(0) * own.bytes(4, 5); 2]);
}

pub fn all_gather_varying(call: &mut Call) {
    observe(call, 7, false, |own| [own.peers(0) * own.listed(4, 6).0, own.listed_for_peers(4, 6, 0)]);
}

pub fn all_to_all_varying(call: &mut Call) {
    observe(call, 8, false, |own| {
        let received = own.listed_for_peers(5, 7, 0);
        [if own.is_in_place(0) { received } else { own.listed(1, 3).1 }, received]
    });
}
