//! The C functions that we put into the table of NVTX's payload extension.

use std::ffi::c_int;

use gpuscope_cuda::sys::{
    self, NvtxEnum, NvtxEventBatch, NvtxModule, NvtxPayload, NvtxSchema, NvtxScope, NvtxSegment, NvtxSyncPoint,
    NvtxTimeDomain,
};

use super::deferred::DeferredSubmission;
use super::events::{self, Domain, id_of};
use super::handles::Handle;
use super::hooks::{depth_or_error, table, with_connection};
use super::message::Message;
use super::payloads::PayloadContents;
use super::registry::chosen_or_new_id;
use super::{clocks, schemas};
use crate::connection::Connection;
use crate::guard::guarded;

type Payloads = *const NvtxPayload;

/// Fills the function table of the payload extension. Returns false for any other extension.
///
/// # Safety
/// `module` must be NVTX's description of one of its extensions.
pub unsafe fn install(module: &NvtxModule) -> bool {
    let functions: &[(u32, usize)] = table! {
        NVTX3EXT_CBID_nvtxPayloadSchemaRegister => register_schema,
        NVTX3EXT_CBID_nvtxPayloadEnumRegister => register_enum,
        NVTX3EXT_CBID_nvtxMarkPayload => mark,
        NVTX3EXT_CBID_nvtxRangePushPayload => push,
        NVTX3EXT_CBID_nvtxRangePopPayload => pop,
        NVTX3EXT_CBID_nvtxRangeStartPayload => start,
        NVTX3EXT_CBID_nvtxRangeEndPayload => end,
        NVTX3EXT_CBID_nvtxDomainIsEnabled => is_enabled,
        NVTX3EXT_CBID_nvtxScopeRegister => register_scope,
        NVTX3EXT_CBID_nvtxTimestampGet => timestamp,
        NVTX3EXT_CBID_nvtxTimeDomainRegister => register_time_domain,
        NVTX3EXT_CBID_nvtxTimerSource => timer_source,
        NVTX3EXT_CBID_nvtxTimerSourceWithData => timer_source_with_data,
        NVTX3EXT_CBID_nvtxTimeSyncPoint => sync_point,
        NVTX3EXT_CBID_nvtxTimeSyncPointTable => sync_point_table,
        NVTX3EXT_CBID_nvtxTimestampConversionFactor => conversion_factor,
        NVTX3EXT_CBID_nvtxEventSubmit => submit,
        NVTX3EXT_CBID_nvtxEventBatchSubmit => submit_batch,
    };
    if u32::from(module.moduleId) != sys::NVTX_EXT_PAYLOAD_MODULEID || module.segmentsCount == 0 {
        log::debug!("ignoring NVTX extension {}", module.moduleId);
        return false;
    }
    log::debug!("hooking NVTX's payload extension");
    clocks::start();
    // SAFETY: NVTX hands out the slots for us to fill, and each function has the type of its slot.
    unsafe {
        let segment = &*(module.segments as *const NvtxSegment);
        for (id, function) in functions.iter().filter(|(id, _)| (*id as usize) < segment.slotCount) {
            *(segment.functionSlots as *mut usize).add(*id as usize) = *function;
        }
    }
    true
}

fn domain_id(domain: usize) -> u32 {
    id_of(Handle::find(domain))
}

fn with_payloads<T>(
    domain: usize,
    payloads: Payloads,
    count: usize,
    work: impl FnOnce(&Connection, Domain, &Message) -> T,
) -> Option<T> {
    with_connection(|connection| {
        // SAFETY: only the hooks call this, with what the program passed to NVTX, for the length of that call.
        let contents = unsafe { PayloadContents::read(domain_id(domain), payloads, count) };
        work(connection, Handle::find(domain), &Message::from_contents(contents))
    })
}

extern "C" fn mark(domain: usize, payloads: Payloads, count: usize) {
    with_payloads(domain, payloads, count, events::mark);
}

extern "C" fn push(domain: usize, payloads: Payloads, count: usize) -> c_int {
    depth_or_error(with_payloads(domain, payloads, count, events::push))
}

extern "C" fn pop(domain: usize, payloads: Payloads, count: usize) -> c_int {
    depth_or_error(with_payloads(domain, payloads, count, |connection, domain, later| {
        events::pop(connection, domain, Some(later))
    }))
}

extern "C" fn start(domain: usize, payloads: Payloads, count: usize) -> u64 {
    with_payloads(domain, payloads, count, events::start).unwrap_or(0)
}

extern "C" fn end(domain: usize, range: u64, payloads: Payloads, count: usize) {
    with_payloads(domain, payloads, count, |connection, domain, later| {
        events::end(connection, domain, range, Some(later))
    });
}

/// Always answers yes, also outside a capture window. A program that asks before a push and again before its pop must
/// make both calls or neither, and any range may be the one that opens a window.
extern "C" fn is_enabled(_domain: usize) -> u8 {
    1
}

extern "C" fn register_schema(domain: usize, schema: Option<&NvtxSchema>) -> u64 {
    // SAFETY: the program passes a schema as NVTX documents it.
    guarded(|| schema.map_or(0, |schema| unsafe { schemas::register_schema(domain_id(domain), schema) }))
}

extern "C" fn register_enum(domain: usize, values: Option<&NvtxEnum>) -> u64 {
    // SAFETY: the program passes an enum as NVTX documents it.
    guarded(|| values.map_or(0, |values| unsafe { schemas::register_enum(domain_id(domain), values) }))
}

extern "C" fn register_scope(_domain: usize, scope: Option<&NvtxScope>) -> u64 {
    scope.map_or(0, |scope| chosen_or_new_id(scope.scopeId))
}

extern "C" fn timestamp() -> i64 {
    gpuscope_wire::now() as i64
}

extern "C" fn register_time_domain(domain: usize, attributes: Option<&NvtxTimeDomain>) -> u64 {
    guarded(|| attributes.map_or(0, |attributes| clocks::register(domain_id(domain), *attributes)))
}

extern "C" fn timer_source(domain: usize, id: u64, _flags: u64, read: Option<extern "C" fn() -> i64>) {
    guarded(|| read.map(|read| clocks::add_timer(domain_id(domain), id, move || read())));
}

extern "C" fn timer_source_with_data(
    domain: usize,
    id: u64,
    _flags: u64,
    read: Option<extern "C" fn(usize) -> i64>,
    data: usize,
) {
    guarded(|| read.map(|read| clocks::add_timer(domain_id(domain), id, move || read(data))));
}

extern "C" fn sync_point(domain: usize, source: u64, target: u64, src: i64, dst: i64) {
    guarded(|| clocks::relate(domain_id(domain), source, target, NvtxSyncPoint { src, dst }, None));
}

extern "C" fn sync_point_table(domain: usize, source: u64, target: u64, points: *const NvtxSyncPoint, count: usize) {
    // SAFETY: the program passes that many points.
    let points = if points.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(points, count) } };
    for point in points.first().into_iter().chain(points.last()) {
        sync_point(domain, source, target, point.src, point.dst);
    }
}

extern "C" fn conversion_factor(domain: usize, source: u64, target: u64, slope: f64, src: i64, dst: i64) {
    guarded(|| clocks::relate(domain_id(domain), source, target, NvtxSyncPoint { src, dst }, Some(slope)));
}

extern "C" fn submit(domain: usize, payloads: Payloads, count: usize) {
    with_connection(|connection| {
        // SAFETY: the program passes payloads as NVTX documents them.
        let contents = unsafe { PayloadContents::read(domain_id(domain), payloads, count) };
        if !payloads.is_null() && count > 0 {
            DeferredSubmission::new(connection, Handle::find(domain)).event(contents);
        }
    });
}

extern "C" fn submit_batch(domain: usize, batch: Option<&NvtxEventBatch>) {
    with_connection(|connection| {
        // SAFETY: the program passes a batch as NVTX documents it.
        batch.map(|batch| unsafe { DeferredSubmission::new(connection, Handle::find(domain)).batch(batch) })
    });
}
