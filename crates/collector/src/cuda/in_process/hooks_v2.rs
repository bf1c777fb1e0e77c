//! The hooks for CUPTI's `_v2` activity functions, which take a subscriber first. One profiler can share CUPTI with the
//! collector, so that argument is ignored. All must be redirected, as CUPTI does not mix them with the older functions.

use std::ffi::{CStr, c_void};

use gpuscope_cuda::{ApiDomain, BufferCompleteV2, BufferRequestV2, CuptiSwitch, sys};
use gpuscope_wire::records::problem;

use super::clock::{ProfilerClock, ReadClock};
use super::hooks::{self, CuptiStatus, required, run_hook};
use super::output_buffers::BufferCallbacks;
use crate::got_patching;
use crate::locking::lock;

/// Patches the imports of these functions.
pub fn install() {
    let hooks: [(&CStr, *const ()); 12] = [
        (c"cuptiActivityRegisterCallbacks_v2", register_buffers as _),
        (c"cuptiActivityEnable_v2", enable_kind as _),
        // The kinds that have earlier records to dump cannot be shared.
        (c"cuptiActivityEnableAndDump_v2", enable_kind as _),
        (c"cuptiActivityDisable_v2", disable_kind as _),
        (c"cuptiActivityEnableRuntimeApi_v2", set_runtime_function as _),
        (c"cuptiActivityEnableDriverApi_v2", set_driver_function as _),
        (c"cuptiActivitySetAttribute_v2", set_attribute as _),
        (c"cuptiActivityGetNextRecord_v2", next_record as _),
        (c"cuptiActivityGetNumDroppedRecords_v2", take_dropped_count as _),
        (c"cuptiActivityPushExternalCorrelationId_v2", push_correlation as _),
        (c"cuptiActivityPopExternalCorrelationId_v2", pop_correlation as _),
        (c"cuptiGetTimestamp_v2", read_clock as _),
    ];
    // SAFETY: each takes the first arguments of the function of that name, and this library is never unloaded.
    unsafe { got_patching::patch_imports(&hooks) };
}

unsafe extern "C" fn register_buffers(
    _: usize,
    request: Option<BufferRequestV2>,
    complete: Option<BufferCompleteV2>,
) -> u32 {
    // SAFETY: the profiler meant these functions for CUPTI.
    unsafe {
        hooks::use_buffers(request.zip(complete).map(|(request, complete)| BufferCallbacks::V2(request, complete)))
    }
}

/// Reads a struct that starts with its size, unless it is null or of a release that lacks some of our fields.
///
/// # Safety
/// The address must be null, or that of such a struct.
unsafe fn read_sized<T: Copy>(address: usize) -> Option<T> {
    // SAFETY: the caller vouches for the struct. Its size may stop short of the padding at the end.
    unsafe {
        let size = *(address as *const usize).as_ref()?;
        (size.next_multiple_of(align_of::<T>()) >= size_of::<T>()).then(|| *(address as *const T))
    }
}

/// Returns the functions that a configuration lists, and whether they are the only ones to trace or those to leave out.
///
/// # Safety
/// The address must be null, or that of a `CUpti_ActivityConfig` for API calls.
unsafe fn listed_functions(config: usize) -> Option<(Vec<u32>, bool)> {
    // SAFETY: the caller vouches for the configuration, and so for what it points to.
    unsafe {
        let options = read_sized::<sys::ApiOptions>(read_sized::<sys::ActivityConfig>(config)?.pKindOptions)?;
        let list = read_sized::<sys::FunctionList>(options.pCbidOptions)?;
        Some(((0..list.numCbids).map(|index| *(list.pCbids as *const u32).add(index)).collect(), list.enable != 0))
    }
}

unsafe extern "C" fn enable_kind(_: usize, kind: u32, config: usize) -> u32 {
    // SAFETY: the profiler meant the configuration for CUPTI.
    let listed = ApiDomain::of_kind(kind).and_then(|domain| Some((domain, unsafe { listed_functions(config) }?)));
    let Some((domain, (ids, are_wanted))) = listed else { return hooks::set_kind::<true>(kind) };
    run_hook(|tracer, in_process| {
        for (id, _) in tracer.cupti.api_functions(domain) {
            in_process.set_records(tracer, CuptiSwitch::Function(domain, id), ids.contains(&id) == are_wanted)?;
        }
        in_process.output_buffers.keep_one_open();
        Ok(())
    })
}

extern "C" fn disable_kind(_: usize, kind: u32) -> u32 {
    hooks::set_kind::<false>(kind)
}

extern "C" fn set_runtime_function(_: usize, id: u32, on: u8) -> u32 {
    hooks::set_runtime_function(id, on)
}

extern "C" fn set_driver_function(_: usize, id: u32, on: u8) -> u32 {
    hooks::set_driver_function(id, on)
}

/// Takes the profiler's clock, and refuses records with chosen fields, which it could not tell from whole ones. Other
/// attributes are ignored, as the collector's records rely on them.
unsafe extern "C" fn set_attribute(_: usize, attribute: u32, _size: usize, value: *const c_void) -> u32 {
    run_hook(|tracer, in_process| {
        // SAFETY: the value has the type that CUPTI documents for the attribute.
        unsafe {
            match attribute {
                sys::CUPTI_ACTIVITY_ATTR_TIMESTAMP_CALLBACK => {
                    let read = *required(value.cast::<Option<ReadClock>>().as_ref())?;
                    *lock(&in_process.clock) =
                        read.map_or_else(ProfilerClock::default, |read| ProfilerClock::new(read));
                }
                sys::CUPTI_ACTIVITY_ATTR_USER_DEFINED_RECORDS if *required(value.cast::<u8>().as_ref())? != 0 => {
                    tracer.connection.report(problem::NOT_SHARED, "user-defined records");
                    return Err(CuptiStatus(sys::CUPTI_ERROR_NOT_SUPPORTED));
                }
                _ => {}
            }
        }
        Ok(())
    })
}

unsafe extern "C" fn next_record(_: usize, buffer: *mut u8, used: usize, record: *mut *mut u8) -> u32 {
    // SAFETY: the older function takes the same arguments.
    run_hook(|tracer, _| Ok(unsafe { tracer.cupti.next_record(buffer, used, record) }?))
}

extern "C" fn take_dropped_count(_: usize, context: usize, stream: u32, count: Option<&mut usize>) -> u32 {
    hooks::take_dropped_count(context, stream, count)
}

extern "C" fn push_correlation(_: usize, kind: u32, id: u64) -> u32 {
    run_hook(|tracer, _| Ok(tracer.cupti.push_external_correlation(kind, id)?))
}

extern "C" fn pop_correlation(_: usize, kind: u32, last: Option<&mut u64>) -> u32 {
    run_hook(|tracer, _| {
        let id = tracer.cupti.pop_external_correlation(kind)?;
        last.into_iter().for_each(|last| *last = id);
        Ok(())
    })
}

extern "C" fn read_clock(_: usize, time: Option<&mut u64>) -> u32 {
    hooks::read_clock(time)
}
