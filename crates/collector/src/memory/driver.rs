//! Records what the driver hands out, and to whom, from the callbacks of its functions.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use gpuscope_cuda::{AllocationCall, AllocationCalls, CallbackEvent, Context, DriverCall, MemoryPool, Wait};
use gpuscope_wire::memory::{Action, Kind, UNKNOWN_BYTES};
use gpuscope_wire::now;
use gpuscope_wire::records::{ABSENT, MemoryEvent};
use rustc_hash::FxHashMap;

use super::pytorch::{self, ALLOCATOR_LIBRARY};
use crate::counters::is_own_call;
use crate::cuda::Tracer;
use crate::fork_local::ForkLocal;
use crate::guard::guarded;
use crate::locking::lock;
use crate::memory_events::{event, send};
use crate::python::Interpreter;
use crate::threads;

/// How long the program waits for PyTorch's allocator to be hooked, which takes a millisecond unless the program holds
/// the loader's lock.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(1);

static CURRENT: ForkLocal<DriverRecorder> = ForkLocal::new();

thread_local! {
    /// When the thread entered its current call.
    static ENTERED: Cell<u64> = const { Cell::new(0) };
}

/// An allocation that has not been released.
struct LiveAllocation {
    kind: Kind,
    device: u32,
    bytes: u64,
    since: u64,
    /// The context whose end releases it. Mapped memory and pools outlast contexts.
    context: Option<Context>,
}

#[derive(Default)]
struct State {
    held: BTreeMap<u64, LiveAllocation>,
    /// The GPU of each handle of physical memory that has not been mapped yet. Memory counts from its first mapping.
    unmapped: FxHashMap<u64, u32>,
    /// The GPU of each pool that has been used, and the bytes that it had reserved when it was last asked.
    pools: FxHashMap<MemoryPool, (u32, u64)>,
    /// The number of graphs that are being captured.
    captures: u32,
}

/// Records the driver's allocations in this process.
pub struct DriverRecorder {
    tracer: &'static Tracer,
    calls: AllocationCalls,
    python: Option<&'static Interpreter>,
    has_found_pytorch: AtomicBool,
    state: Mutex<State>,
}

impl DriverRecorder {
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn init(tracer: &'static Tracer) {
        let this = CURRENT.get_or_init(|| Self {
            tracer,
            calls: AllocationCalls::new(tracer.cupti),
            python: Interpreter::current(),
            has_found_pytorch: AtomicBool::new(false),
            state: Mutex::default(),
        });
        let _ = tracer.subscription.watch_modules_and_context_ends();
        this.calls.function_ids().for_each(|id| _ = tracer.subscription.watch_driver_function(id, true));
    }

    /// Handles one of CUPTI's callbacks.
    pub fn handle(&'static self, callback: &CallbackEvent) {
        match callback {
            CallbackEvent::ContextCreated => self.note(Kind::Context),
            CallbackEvent::ModuleLoaded(_) => self.note(Kind::Code),
            CallbackEvent::ContextEnding(context) => self.release(.., now(), |held| held.context == Some(*context)),
            CallbackEvent::Call(call) if !self.calls.contains(call) && !Wait::FUNCTIONS.contains(&call.id) => {}
            CallbackEvent::Call(call) if call.is_entering() => ENTERED.set(now()),
            // A pool gives memory back when the program waits for the GPU.
            CallbackEvent::Call(call) if Wait::FUNCTIONS.contains(&call.id) => self.measure_pools(),
            CallbackEvent::Call(call) => {
                self.calls.decode(call).into_iter().for_each(|change| self.apply(change, call, is_own_call(callback)))
            }
            _ => {}
        }
    }

    fn apply(&'static self, change: AllocationCall, call: &DriverCall, is_own: bool) {
        let (driver, entered) = (self.tracer.driver, ENTERED.get());
        let device = || driver.current_device().unwrap_or(ABSENT);
        let failure = |kind, bytes| {
            let free = (!self.is_capturing()).then(|| driver.free_memory().ok()).flatten().unwrap_or(UNKNOWN_BYTES);
            MemoryEvent { free, ..event(Action::Fail, kind, device(), 0, bytes) }
        };
        match change {
            AllocationCall::Allocated { address, bytes } => {
                let (kind, stack) = self.requester(is_own, Kind::Segment);
                let held = LiveAllocation { kind, device: device(), bytes, since: now(), context: call.context() };
                self.send(MemoryEvent { stack, ..self.hold(address, held) }, entered);
            }
            AllocationCall::AllocatedFromPool { address, bytes, pool } => {
                let device = device();
                if let Some(pool) = pool.or_else(|| driver.current_pool(device).ok()) {
                    self.measure_pool(pool, device, entered);
                }
                let block = self.hold(
                    address,
                    LiveAllocation { kind: Kind::PoolBlock, device, bytes, since: now(), context: None },
                );
                send(self.tracer.connection, self.with_origin(block));
            }
            AllocationCall::Freed(addresses) => self.release(addresses, entered, |held| held.since <= entered),
            AllocationCall::HandleCreated { handle, device } => _ = lock(&self.state).unmapped.insert(handle, device),
            AllocationCall::HandleReleased(handle) => _ = lock(&self.state).unmapped.remove(&handle),
            AllocationCall::Mapped { address, bytes, handle } => {
                let Some(device) = lock(&self.state).unmapped.remove(&handle) else { return };
                let (kind, stack) = self.requester(is_own, Kind::ExpandableSegment);
                let held = LiveAllocation { kind, device, bytes, since: now(), context: None };
                self.send(MemoryEvent { stack, ..self.hold(address, held) }, entered);
            }
            AllocationCall::OutOfMemory(bytes) => {
                let (kind, stack) = self.requester(is_own, Kind::Segment);
                self.send(MemoryEvent { stack, ..failure(kind, bytes) }, entered);
            }
            AllocationCall::PoolOutOfMemory(bytes) => {
                self.send(self.with_origin(failure(Kind::PoolBlock, bytes)), entered)
            }
            AllocationCall::PoolTrimmed => self.measure_pools(),
            AllocationCall::PoolDestroyed(pool) => {
                let Some((device, bytes)) = lock(&self.state).pools.remove(&pool) else { return };
                self.send(event(Action::Release, Kind::Pool, device, pool.id(), bytes), entered);
            }
            AllocationCall::CaptureBegan => lock(&self.state).captures += 1,
            AllocationCall::CaptureEnded => {
                let captures = &mut lock(&self.state).captures;
                *captures = captures.saturating_sub(1);
            }
            AllocationCall::GraphInstantiated => self.note(Kind::Graph),
            AllocationCall::StreamCreated => self.note(Kind::Context),
            AllocationCall::LimitSet => self.note(Kind::Code),
        }
    }

    /// Adds its stack to the event of a pool's block. A framework allocates each tensor like this, and a native stack
    /// would cost it more than the call.
    fn with_origin(&'static self, block: MemoryEvent) -> MemoryEvent {
        match self.python {
            Some(_) => pytorch::with_site(block),
            None => MemoryEvent { stack: self.requester(false, Kind::Segment).1, ..block },
        }
    }

    fn is_capturing(&self) -> bool {
        lock(&self.state).captures > 0
    }

    /// Sends the event of a call that was entered at this time.
    fn send(&self, event: MemoryEvent, entered: u64) {
        send(self.tracer.connection, MemoryEvent { call_time: now().saturating_sub(entered).max(1), ..event });
    }

    /// Notes that the driver may have taken memory for itself.
    fn note(&self, kind: Kind) {
        send(self.tracer.connection, event(Action::Allocate, kind, ABSENT, 0, 0));
    }

    /// Remembers an allocation, and returns its event.
    fn hold(&self, address: u64, held: LiveAllocation) -> MemoryEvent {
        let allocation = event(Action::Allocate, held.kind, held.device, address, held.bytes);
        lock(&self.state).held.insert(address, held);
        allocation
    }

    /// A release is dated to the start of its call, as another thread may have the same address by its end.
    fn release(&self, addresses: impl RangeBounds<u64>, entered: u64, is_released: impl Fn(&LiveAllocation) -> bool) {
        let mut state = lock(&self.state);
        let addresses = state.held.range(addresses).filter(|(_, held)| is_released(held)).map(|(address, _)| *address);
        let addresses = Vec::from_iter(addresses);
        let released = Vec::from_iter(addresses.iter().filter_map(|address| state.held.remove_entry(address)));
        drop(state);
        for (address, LiveAllocation { kind, device, bytes, .. }) in released {
            let release = MemoryEvent { time: entered, ..event(Action::Release, kind, device, address, bytes) };
            match kind {
                Kind::PoolBlock => send(self.tracer.connection, release),
                _ => self.send(release, entered),
            }
        }
    }

    fn measure_pools(&self) {
        let pools = Vec::from_iter(lock(&self.state).pools.iter().map(|(pool, (device, _))| (*pool, *device)));
        pools.into_iter().for_each(|(pool, device)| self.measure_pool(pool, device, ENTERED.get()));
    }

    /// Sends what a pool has reserved, if that has changed. A capture is not disturbed with the question.
    fn measure_pool(&self, pool: MemoryPool, device: u32, entered: u64) {
        let reserved = (!self.is_capturing()).then(|| self.tracer.driver.pool_reserved_bytes(pool).ok()).flatten();
        if let Some(bytes) = reserved
            && lock(&self.state).pools.insert(pool, (device, bytes)) != Some((device, bytes))
        {
            self.send(event(Action::Allocate, Kind::Pool, device, pool.id(), bytes), entered);
        }
    }

    /// The kind of memory that the calling thread asks for, and its stack. PyTorch's allocator gets a `segment`.
    fn requester(&'static self, is_own: bool, segment: Kind) -> (Kind, u32) {
        if is_own {
            return (Kind::Profiler, ABSENT);
        }
        let Tracer { backtraces, connection, .. } = self.tracer;
        let caller = backtraces.caller();
        if !caller.library.contains(ALLOCATOR_LIBRARY) {
            return (Kind::Direct, backtraces.stack_of(connection, caller, self.python).unwrap_or(ABSENT));
        }
        // The allocator needs a segment before it has any block, so none is missed.
        if !self.has_found_pytorch.swap(true, Ordering::AcqRel) {
            let (done, finished) = mpsc::channel::<()>();
            let _ = threads::spawn_without_signals(move || {
                let _done = done;
                guarded(|| pytorch::attach(self.tracer.connection, self.tracer.driver, &caller.library))
            });
            let _ = finished.recv_timeout(ATTACH_TIMEOUT);
        }
        (if self.is_capturing() { Kind::GraphSegment } else { segment }, ABSENT)
    }
}
