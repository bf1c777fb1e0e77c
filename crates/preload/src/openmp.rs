//! Records OpenMP events, as a tool of OMPT, the interface in chapter 4 of OpenMP 5.0. The launcher pairs the starts
//! and ends.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use gpuscope_wire::host::{OpenMp, ompt};
use gpuscope_wire::now;

use crate::producer;
use crate::symbols::Symbol;

/// The word that the runtime keeps for us in each region and task.
type Data<'a> = Option<&'a AtomicU64>;
type Unused = *const c_void;
type Lookup = unsafe extern "C" fn(name: *const c_char) -> Option<SetCallback>;
type SetCallback = unsafe extern "C" fn(event: c_int, callback: *const ()) -> c_int;

const SCOPE_BEGIN: u32 = 1;
const SCOPE_END: u32 = 2;

#[repr(C)]
struct OmptTool {
    initialize: unsafe extern "C" fn(Lookup, c_int, Unused) -> c_int,
    finalize: extern "C" fn(Unused),
    data: AtomicU64,
}

#[unsafe(no_mangle)]
extern "C" fn ompt_start_tool(version: u32, runtime: Unused) -> Option<&'static OmptTool> {
    type Start = extern "C" fn(u32, Unused) -> Option<&'static OmptTool>;
    extern "C" fn finalize(_: Unused) {}
    static TOOL: OmptTool = OmptTool { initialize, finalize, data: AtomicU64::new(0) };
    if producer::open().is_some_and(|producer| producer.control.settings().openmp) {
        return Some(&TOOL);
    }
    // We are only preloaded for another source, and must not hide the program's own tool.
    let next = Symbol::new("ompt_start_tool", true).address()?;
    // SAFETY: the standard gives a function of this name this type.
    (unsafe { std::mem::transmute::<usize, Start>(next) })(version, runtime)
}

unsafe extern "C" fn initialize(lookup: Lookup, _device: c_int, _data: Unused) -> c_int {
    let callbacks = [
        (ompt::PARALLEL, parallel_begin as *const ()),
        (ompt::PARALLEL_END, parallel_end as *const ()),
        (ompt::TASK_CREATE, task_create as *const ()),
        (ompt::TASK_SCHEDULE, task_schedule as *const ()),
        (ompt::IMPLICIT_TASK, implicit_task as *const ()),
        (ompt::WORK, scope::<{ ompt::WORK }> as *const ()),
        (ompt::SYNC_REGION, scope::<{ ompt::SYNC_REGION }> as *const ()),
        (ompt::REDUCTION, scope::<{ ompt::REDUCTION }> as *const ()),
        (ompt::MASKED, masked as *const ()),
        (ompt::MUTEX_ACQUIRE, mutex_acquire as *const ()),
        (ompt::MUTEX_ACQUIRED, mutex::<{ ompt::MUTEX_ACQUIRED }> as *const ()),
        (ompt::MUTEX_RELEASED, mutex::<{ ompt::MUTEX_RELEASED }> as *const ()),
        (ompt::FLUSH, flush as *const ()),
        (ompt::CANCEL, cancel as *const ()),
    ];
    // SAFETY: each callback has the type that the standard gives its event.
    unsafe {
        let Some(set) = lookup(c"ompt_set_callback".as_ptr()) else { return 0 };
        callbacks.into_iter().for_each(|(event, callback)| _ = set(event.into(), callback));
    }
    1
}

fn id(data: Data) -> u64 {
    data.map_or(0, |word| word.load(Ordering::Relaxed))
}

fn number(data: Data) {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    data.inspect(|word| word.store(NEXT.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed));
}

fn send(callback: u8, endpoint: u32, kind: u32, [region, task]: [Data; 2], other: u64) {
    if let Some(producer) = producer::if_capturing() {
        let is_end = (endpoint == SCOPE_END).into();
        producer.send(&OpenMp { time: now(), callback, is_end, kind, region: id(region), task: id(task), other }, b"");
    }
}

extern "C" fn parallel_begin(task: Data, _frame: Unused, region: Data) {
    number(region);
    send(ompt::PARALLEL, SCOPE_BEGIN, 0, [region, task], 0);
}

extern "C" fn parallel_end(region: Data, task: Data) {
    send(ompt::PARALLEL, SCOPE_END, 0, [region, task], 0);
}

extern "C" fn task_create(parent: Data, _frame: Unused, task: Data, flags: u32) {
    number(task);
    send(ompt::TASK_CREATE, SCOPE_BEGIN, flags, [None, parent], id(task));
}

extern "C" fn task_schedule(prior: Data, status: u32, next: Data) {
    send(ompt::TASK_SCHEDULE, SCOPE_BEGIN, status, [None, prior], id(next));
}

extern "C" fn implicit_task(endpoint: u32, region: Data, task: Data, _threads: u32, _index: u32, flags: u32) {
    if endpoint == SCOPE_BEGIN {
        number(task);
    }
    send(ompt::IMPLICIT_TASK, endpoint, flags, [region, task], 0);
}

/// The last argument is a count only for shared work.
extern "C" fn scope<const CALLBACK: u8>(kind: u32, endpoint: u32, region: Data, task: Data, count: u64) {
    send(CALLBACK, endpoint, kind, [region, task], if CALLBACK == ompt::WORK { count } else { 0 });
}

extern "C" fn masked(endpoint: u32, region: Data, task: Data) {
    send(ompt::MASKED, endpoint, 0, [region, task], 0);
}

extern "C" fn mutex_acquire(kind: u32, _hint: u32, _implementation: u32, lock: u64) {
    mutex::<{ ompt::MUTEX_ACQUIRE }>(kind, lock);
}

extern "C" fn mutex<const CALLBACK: u8>(kind: u32, lock: u64) {
    send(CALLBACK, SCOPE_BEGIN, kind, [None, None], lock);
}

extern "C" fn flush() {
    send(ompt::FLUSH, SCOPE_BEGIN, 0, [None, None], 0);
}

extern "C" fn cancel(task: Data, flags: u32) {
    send(ompt::CANCEL, SCOPE_BEGIN, flags, [None, task], 0);
}
