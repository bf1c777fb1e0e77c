//! The stacks of the program's CUDA calls, taken in callbacks.

use std::cell::{Cell, LazyCell};
use std::sync::Mutex;

use gpuscope_cuda::{ApiDomain, Cupti, DriverCall};
use gpuscope_wire::now;
use gpuscope_wire::records::{CallStack, Stack};
use gpuscope_wire::stacks::{self, Frame};
use rustc_hash::FxHashMap;

use super::api_selection::is_traced_by_default;
use crate::code_location::{MAX_FRAMES, Mappings, return_addresses};
use crate::connection::Connection;
use crate::locking::lock;
use crate::python::Interpreter;

/// The code that has called the driver lies within this many frames of a callback.
const MAX_CALLER_DEPTH: usize = 48;
/// These libraries only pass a call on to the driver.
const CUDA_LIBRARIES: [&str; 2] = ["/libcuda.", "/libcudart"];

thread_local! {
    static ENTERED: Cell<u64> = const { Cell::new(0) };
}

/// Takes the native and Python stacks of the driver calls that the user has asked for.
#[derive(Default)]
pub struct StackRecorder {
    /// For each watched driver function, the nanoseconds that a call must take for its stack to be recorded.
    thresholds: FxHashMap<u32, u64>,
    python: Option<&'static Interpreter>,
    known: Mutex<StackCache>,
}

#[derive(Default)]
struct StackCache {
    /// The id of each stack, by its return addresses and Python frames.
    stacks: FxHashMap<(Vec<usize>, Vec<Frame>), u32>,
    /// The frame for each return address, or `None` for code of the collector or CUPTI.
    addresses: FxHashMap<usize, Option<Frame>>,
}

/// The executable or library that has called CUDA, with its innermost return addresses.
#[derive(Default)]
pub struct Caller {
    pub library: String,
    addresses: Vec<usize>,
}

impl StackRecorder {
    pub fn new(connection: &Connection, cupti: &Cupti) -> Self {
        let wanted = connection.settings().backtraces;
        if !wanted.native && !wanted.python {
            return Self::default();
        }
        let threshold = |name: &str| match name {
            // `cuProfilerStart` and `cuProfilerStop` are already watched for capture ranges, and must stay so between
            // them.
            _ if !is_traced_by_default(name) || name.starts_with("cuProfiler") => None,
            _ if name.contains("Launch") => wanted.kernel,
            _ if name.contains("Synchronize") || name.contains("Wait") => wanted.sync,
            _ if name.starts_with("cuMem") => wanted.memory,
            _ => wanted.other,
        };
        let functions = cupti.api_functions(ApiDomain::Driver).into_iter();
        Self {
            thresholds: functions.filter_map(|(id, name)| Some((id, threshold(name)?))).collect(),
            python: wanted.python.then(|| Interpreter::current_or_report(connection)).flatten(),
            known: Mutex::default(),
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = u32> {
        self.thresholds.keys().copied()
    }

    pub fn watches(&self, function: u32) -> bool {
        self.thresholds.contains_key(&function)
    }

    pub fn observe(&self, connection: &Connection, call: &DriverCall) {
        let Some(threshold) = self.thresholds.get(&call.id) else { return };
        let is_due = match (*threshold, call.is_entering()) {
            // Without a threshold the stack is taken on entry, as on exit CUPTI may deliver the call's record first.
            (0, is_entering) => is_entering,
            (_, true) => return ENTERED.set(now()),
            (threshold, false) => now() - ENTERED.get() >= threshold,
        };
        if !is_due {
            return;
        }
        let native = if connection.settings().backtraces.native { return_addresses(MAX_FRAMES) } else { Vec::new() };
        let python = self.python.map(|python| python.frames(MAX_FRAMES)).unwrap_or_default();
        if native.len() + python.len() > 0
            && let Some(stack) = lock(&self.known).number(connection, (native, python))
        {
            connection.send(&CallStack { correlation: call.correlation(), stack }, b"");
        }
    }

    /// The code that has made the call in progress. The frames beyond it are left out, as the launcher would have to load
    /// the symbols of each library in them.
    pub fn caller(&self) -> Caller {
        let addresses = return_addresses(MAX_CALLER_DEPTH);
        let (mut known, mut caller) = (lock(&self.known), Caller::default());
        let mappings = LazyCell::new(Mappings::read as _);
        for address in addresses {
            let Some(Frame::Native { file, .. }) = known.frame(address, &mappings) else { continue };
            if caller.addresses.is_empty() && !CUDA_LIBRARIES.iter().any(|library| file.contains(library)) {
                caller = Caller { library: file.clone(), addresses: vec![address] };
            } else if *file == caller.library {
                caller.addresses.push(address);
            } else if !caller.addresses.is_empty() {
                break;
            }
        }
        caller
    }

    /// The id of the stack that consists of a caller's frames and the calling thread's Python frames.
    pub fn stack_of(&self, connection: &Connection, caller: Caller, python: Option<&Interpreter>) -> Option<u32> {
        let python = python.map(|python| python.frames(MAX_FRAMES)).unwrap_or_default();
        lock(&self.known).number(connection, (caller.addresses, python))
    }
}

impl StackCache {
    /// The frame of a return address, unless it is one of the collector or CUPTI.
    fn frame(&mut self, address: usize, mappings: &LazyCell<Mappings>) -> Option<&Frame> {
        let locate = || {
            // The call is just before the address that it returns to.
            let (file, file_offset) = mappings.find(address as u64 - 1).unwrap_or_default();
            let is_tool = ["/libgpuscope-collector", "/libcupti."].iter().any(|tool| file.contains(tool));
            (!is_tool).then_some(Frame::Native { address: address as u64, file, file_offset })
        };
        self.addresses.entry(address).or_insert_with(locate).as_ref()
    }

    /// Returns the id of a stack, and sends the stack to the launcher if it is new.
    fn number(&mut self, connection: &Connection, stack: (Vec<usize>, Vec<Frame>)) -> Option<u32> {
        if let Some(known) = self.stacks.get(&stack) {
            return Some(*known);
        }
        let mappings = LazyCell::new(Mappings::read as _);
        let native = Vec::from_iter(stack.0.iter().filter_map(|address| self.frame(*address, &mappings).cloned()));
        let id = self.stacks.len() as u32;
        let frames = Vec::from_iter(native.into_iter().chain(stack.1.iter().cloned()));
        connection.send(&Stack { id }, &stacks::encode(&frames)).then(|| *self.stacks.entry(stack).or_insert(id))
    }
}
