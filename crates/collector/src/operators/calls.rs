//! Follows each thread's nested calls of operators during a description, and sends those that matter.
//!
//! A call matters if it launches work or waits for the GPU, if a backward pass will need its module and line, or if it
//! takes long. Most calls only make a view or allocate, and are dropped before their stack is read.

use std::cell::RefCell;
use std::sync::Mutex;

use gpuscope_cubin::KernelNames;
use gpuscope_cuda::{DriverCall, Operation};
use gpuscope_wire::now;
use gpuscope_wire::operators::{Details, Input, OperatorText, encode};
use gpuscope_wire::records::{ABSENT, Operator};
use rustc_hash::FxHashMap;

use super::sites::{Site, Sites};
use super::torch::{Record, Scope, Torch};
use super::triton::{TritonKernels, TritonLaunch};
use crate::connection::Connection;
use crate::locking::lock;
use crate::threads;

/// A call that takes this many nanoseconds is sent, as it may be what the GPU waits for.
const LONG_CALL: u64 = 200_000;
/// A range that ends on another thread stays open on its own. Beyond this depth the oldest are dropped.
const MAX_DEPTH: usize = 256;
const MAX_COMPILED_CALLS: usize = 1 << 16;

const NODE_PREFIX: &[u8] = b"autograd::engine::evaluate_function: ";
const LOADER_PREFIX: &[u8] = b"enumerate(DataLoader)#";
const OPTIMIZER_PREFIX: &[u8] = b"Optimizer.step#";
/// These operators open and close the ranges of `record_function`, and so do not nest with them.
const RANGE_OPERATOR_PREFIX: &[u8] = b"profiler::";

/// A call that has started.
struct OpenCall {
    record: Record,
    start: u64,
    inputs: Vec<Input>,
    sequence: i64,
    forward_thread: u64,
    is_backward: bool,
    /// Whether this is the engine's call around a node.
    runs_node: bool,
    /// The Python frame that made the call. A range of `record_function` has none.
    frame: Option<usize>,
    /// The site and the details of a range, whose frames have moved on by its end.
    range: Option<(Site, Details)>,
    matters: bool,
}

thread_local! {
    static OPEN: RefCell<Vec<OpenCall>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` on the thread's open calls, unless the thread is ending.
fn with_open<T>(work: impl FnOnce(&mut Vec<OpenCall>) -> Option<T>) -> Option<T> {
    OPEN.try_with(|open| work(&mut *open.try_borrow_mut().ok()?)).ok()?
}

/// Notes that the thread's open calls use the GPU. Returns whether they are part of a backward pass.
pub fn note_gpu_call() -> bool {
    let mark = |open: &mut Vec<OpenCall>| {
        open.iter_mut().for_each(|call| call.matters = true);
        open.last().map(|call| call.is_backward)
    };
    with_open(mark).unwrap_or(false)
}

/// Records the calls of operators.
pub struct CallRecorder {
    connection: &'static Connection,
    sites: &'static Sites,
    pub torch: Torch,
    triton_kernels: TritonKernels,
    /// The module that called each compiled forward pass, by its sequence number.
    compiled_modules: Mutex<FxHashMap<i64, u32>>,
}

impl CallRecorder {
    pub fn new(connection: &'static Connection, sites: &'static Sites, torch: Torch) -> Self {
        Self { connection, sites, torch, triton_kernels: TritonKernels::default(), compiled_modules: Mutex::default() }
    }

    fn running_frame(&self) -> usize {
        self.sites.frames().next().map_or(0, |frame| frame.address)
    }

    pub fn start(&self, record: Record) {
        let (torch, start) = (&self.torch, now());
        let (name, scope) = (torch.name(record), torch.scope(record));
        let range = match scope {
            _ if torch.is_async(record) || name.starts_with(RANGE_OPERATOR_PREFIX) => return,
            Scope::User if name.starts_with(LOADER_PREFIX) => Some((self.sites.current(), self.loader_settings())),
            Scope::User if name.starts_with(OPTIMIZER_PREFIX) => Some((self.sites.current(), Details::new())),
            Scope::User => return,
            Scope::Operator | Scope::Backward => None,
        };
        let (is_node, runs_node) = (scope == Scope::Backward, name.starts_with(NODE_PREFIX));
        let mut call = OpenCall {
            record,
            start,
            inputs: torch.inputs(record),
            sequence: torch.sequence(record),
            forward_thread: if is_node { torch.forward_thread(record) } else { 0 },
            is_backward: is_node || runs_node,
            runs_node,
            frame: range.is_none().then(|| self.running_frame()),
            matters: is_node || runs_node || range.is_some(),
            range,
        };
        with_open(|open| {
            open.retain(|other| other.record != record);
            open.drain(..open.len().saturating_sub(MAX_DEPTH));
            if let Some(outer) = open.last_mut() {
                call.is_backward |= outer.is_backward;
                // The engine's call around a node also sums gradients for it, and gets its number as in PyTorch's traces.
                if is_node && outer.runs_node {
                    (outer.sequence, outer.forward_thread) = (call.sequence, call.forward_thread);
                }
            }
            open.push(call);
            Some(())
        });
    }

    pub fn end(&self, record: Record) -> Option<()> {
        let end = now();
        let call = with_open(|open| Some(open.remove(open.iter().rposition(|call| call.record == record)?)))?;
        let has_made_node = (0..self.torch.next_sequence()).contains(&call.sequence);
        if !call.matters && (!(has_made_node || end - call.start >= LONG_CALL) || self.sites.is_tuning()) {
            return None;
        }
        let name = String::from_utf8_lossy(self.torch.name(record)).into_owned();
        let (site, details) = call.range.unwrap_or_else(|| (self.sites.current(), Details::new()));
        if name == "CompiledFunction" {
            let mut modules = lock(&self.compiled_modules);
            if modules.len() == MAX_COMPILED_CALLS {
                modules.clear();
            }
            modules.insert(call.sequence, site.module);
        }
        let OpenCall { start, sequence, forward_thread, inputs, .. } = call;
        let operator = Operator { start, end, sequence, forward_thread, ..self.operator_at(site, call.is_backward) };
        self.connection.send(&operator, &encode(&OperatorText { name, inputs, details })).then_some(())
    }

    /// The record of a call from this site, without its times.
    fn operator_at(&self, site: Site, is_backward: bool) -> Operator {
        // No module is on the stack of a compiled backward pass, but its forward pass had one.
        let compiled_module = || {
            let node = with_open(|open| open.iter().rfind(|call| call.forward_thread != 0).map(|call| call.sequence))?;
            lock(&self.compiled_modules).get(&node).copied()
        };
        Operator {
            tid: threads::register_current(self.connection),
            module: (site.is_compiled && is_backward).then(compiled_module).flatten().unwrap_or(site.module),
            stack: site.stack,
            sequence: -1,
            is_backward: is_backward.into(),
            is_in_optimizer: site.is_in_optimizer.into(),
            correlation: ABSENT,
            ..Operator::default()
        }
    }

    /// The settings of the `DataLoader` whose iterator is running.
    fn loader_settings(&self) -> Details {
        let iterator =
            self.sites.frames().find(|frame| frame.function() == "__next__").and_then(|frame| frame.first_argument());
        let read = self.sites.python.zip(iterator).and_then(|(python, iterator)| {
            python.with_gil(|gil| {
                let setting =
                    |name: &str| Some((name.to_owned(), gil.field(iterator, &format!("_{name}"))?.get().number()?));
                let names = ["num_workers", "pin_memory", "prefetch_factor", "persistent_workers"];
                Some(names.into_iter().filter_map(setting).collect())
            })
        });
        read.unwrap_or_default()
    }

    /// Makes an operator of a launch that Python makes directly, as for a Triton kernel. `began` is when the call began.
    ///
    /// With `may_be_unseen`, the launch may be inside an operator that started before the description.
    pub fn add_direct_launch(
        &self,
        call: &DriverCall,
        operation: &Operation,
        began: u64,
        may_be_unseen: bool,
    ) -> Option<()> {
        let (end, frame) = (now(), self.running_frame());
        let (caller, is_backward) = with_open(|open| {
            Some((open.iter().rev().find_map(|call| call.frame), open.last().is_some_and(|call| call.is_backward)))
        })?;
        let python = self.sites.python.filter(|_| frame != 0 && caller != Some(frame))?;
        let text = match (operation, TritonLaunch::find(self.sites.frames())) {
            (Operation::Launch(launch, Some(name)), Some(triton)) => OperatorText {
                name: name.to_string_lossy().into_owned(),
                inputs: triton.arguments().map(|argument| self.torch.python_input(argument)).collect(),
                details: self.triton_kernels.details(python, triton, (launch.handle, name.to_string_lossy().into())),
            },
            _ if may_be_unseen => return None,
            (Operation::Launch(_, Some(symbol)), None) => OperatorText {
                name: KernelNames::from_symbol(&symbol.to_string_lossy()).short,
                ..OperatorText::default()
            },
            (Operation::OtherWork, _) => {
                OperatorText { name: call.function_name()?.to_string_lossy().into_owned(), ..OperatorText::default() }
            }
            _ => return None,
        };
        let correlation = if self.connection.control.state().is_capturing() { call.correlation() } else { ABSENT };
        let operator =
            Operator { start: began, end, correlation, ..self.operator_at(self.sites.current(), is_backward) };
        self.connection.send(&operator, &encode(&text)).then_some(())
    }
}
