//! Runs and times one MPI call of the program.

use std::ffi::c_int;

use gpuscope_wire::host::{MpiCall, NO_VALUE};
use gpuscope_wire::{QueueProducer, now};

use crate::library::{Arguments, MpiLibrary, call_real};
use crate::producer;
use crate::symbols::Symbol;

const SUCCESS: c_int = 0;

/// A call that the program is making. Its arguments are valid as far as MPI demands it.
pub struct Call {
    pub name: &'static str,
    real: &'static Symbol,
    pub arguments: Arguments,
    pub library: &'static MpiLibrary,
    pub producer: &'static QueueProducer,
    start: u64,
    end: u64,
    result: c_int,
}

impl Call {
    /// Returns whether it succeeded. The arguments of a call that failed may be anything, and are not looked at.
    pub fn run(&mut self) -> bool {
        self.start = now();
        self.result = call_real(self.real, self.arguments);
        self.end = now();
        self.result == SUCCESS
    }

    pub fn record(&self, family: u8) -> MpiCall {
        let (start, end) = (self.start, self.end);
        let [communicator, tag, rank, size, receive_size, request] = [NO_VALUE; 6];
        MpiCall { start, end, family, communicator, tag, rank, size, receive_size, request }
    }

    pub fn send(&self, record: MpiCall) {
        self.producer.send(&record, self.name.as_bytes());
    }

    pub fn int(&self, index: usize) -> i64 {
        (self.arguments[index] as c_int).into()
    }

    /// The bytes that the count and the datatype at these two argument indices describe.
    pub fn bytes(&self, count: usize, datatype: usize) -> i64 {
        self.library.bytes(self.int(count), self.arguments[datatype])
    }
}

/// Makes the program's call: through `observe` while capturing, and directly otherwise.
pub fn forward(name: &'static str, real: &'static Symbol, arguments: Arguments, observe: fn(&mut Call)) -> c_int {
    let is_init = name.starts_with("MPI_Init");
    let producer = if is_init { producer::open() } else { producer::if_capturing() };
    let Some((producer, library)) = producer.and_then(|producer| Some((producer, MpiLibrary::loaded()?))) else {
        return call_real(real, arguments);
    };
    let mut call = Call { name, real, arguments, library, producer, start: 0, end: 0, result: SUCCESS };
    observe(&mut call);
    call.result
}
