//! The C functions that we put into NVTX's tables.

use std::ffi::{c_char, c_int};

use gpuscope_cuda::sys::{self, NvtxAttributes, NvtxCallbacks};

use super::events::{self, id_of};
use super::handles::{Handle, HandleKind};
use super::message::{Message, Text};
use super::sync;
use crate::connection::Connection;
use crate::guard::guarded;

/// NVTX's function that gives a tool its function tables.
pub type GetExportTable = unsafe extern "C" fn(id: u32) -> *const NvtxCallbacks;
type GetModuleTable = unsafe extern "C" fn(module: u32, table: *mut *const *mut usize, last_id: *mut u32) -> c_int;

type Narrow = *const c_char;
type Wide = *const u32;
type Attributes = *const NvtxAttributes;

macro_rules! table {
    ($($id:ident => $function:expr,)+) => { &[$((sys::$id, $function as *const () as usize)),+] };
}

pub(super) use table;

/// Fills the function tables of one copy of NVTX. Returns whether it has such tables.
///
/// # Safety
/// `export_table` must be NVTX's function of that purpose.
pub unsafe fn install(export_table: GetExportTable) -> bool {
    let core: &[(u32, usize)] = table! {
        NVTX_CBID_CORE_MarkEx => mark::<Attributes>,
        NVTX_CBID_CORE_MarkA => mark::<Narrow>,
        NVTX_CBID_CORE_MarkW => mark::<Wide>,
        NVTX_CBID_CORE_RangeStartEx => start::<Attributes>,
        NVTX_CBID_CORE_RangeStartA => start::<Narrow>,
        NVTX_CBID_CORE_RangeStartW => start::<Wide>,
        NVTX_CBID_CORE_RangeEnd => end,
        NVTX_CBID_CORE_RangePushEx => push::<Attributes>,
        NVTX_CBID_CORE_RangePushA => push::<Narrow>,
        NVTX_CBID_CORE_RangePushW => push::<Wide>,
        NVTX_CBID_CORE_RangePop => pop,
        NVTX_CBID_CORE_NameCategoryA => name_category::<Narrow>,
        NVTX_CBID_CORE_NameCategoryW => name_category::<Wide>,
        NVTX_CBID_CORE_NameOsThreadA => name_thread::<Narrow>,
        NVTX_CBID_CORE_NameOsThreadW => name_thread::<Wide>,
    };
    let domains: &[(u32, usize)] = table! {
        NVTX_CBID_CORE2_DomainMarkEx => domain_mark::<Attributes>,
        NVTX_CBID_CORE2_DomainRangeStartEx => domain_start::<Attributes>,
        NVTX_CBID_CORE2_DomainRangeEnd => domain_end,
        NVTX_CBID_CORE2_DomainRangePushEx => domain_push::<Attributes>,
        NVTX_CBID_CORE2_DomainRangePop => domain_pop,
        NVTX_CBID_CORE2_DomainNameCategoryA => domain_name_category::<Narrow>,
        NVTX_CBID_CORE2_DomainNameCategoryW => domain_name_category::<Wide>,
        NVTX_CBID_CORE2_DomainRegisterStringA => register_string::<Narrow>,
        NVTX_CBID_CORE2_DomainRegisterStringW => register_string::<Wide>,
        NVTX_CBID_CORE2_DomainCreateA => create_domain::<Narrow>,
        NVTX_CBID_CORE2_DomainCreateW => create_domain::<Wide>,
        NVTX_CBID_CORE2_DomainDestroy => destroy_domain,
    };
    let locks: &[(u32, usize)] = table! {
        NVTX_CBID_SYNC_DomainSyncUserCreate => sync::create,
        NVTX_CBID_SYNC_DomainSyncUserDestroy => sync::destroy,
        NVTX_CBID_SYNC_DomainSyncUserAcquireStart => sync::acquire_start,
        NVTX_CBID_SYNC_DomainSyncUserAcquireFailed => sync::acquire_failed,
        NVTX_CBID_SYNC_DomainSyncUserAcquireSuccess => sync::acquire_success,
        NVTX_CBID_SYNC_DomainSyncUserReleasing => sync::releasing,
    };
    let modules =
        [(sys::NVTX_CB_MODULE_CORE, core), (sys::NVTX_CB_MODULE_CORE2, domains), (sys::NVTX_CB_MODULE_SYNC, locks)];
    // SAFETY: NVTX hands out these tables for us to fill, and each function has the type of its slot.
    unsafe {
        let callbacks = export_table(sys::NVTX_ETID_CALLBACKS).as_ref();
        let get_table = callbacks
            .and_then(|table| std::mem::transmute::<usize, Option<GetModuleTable>>(table.GetModuleFunctionTable));
        let Some(get_table) = get_table else { return false };
        for (module, functions) in modules {
            let mut slots = std::ptr::null();
            let mut last_id = 0;
            if get_table(module, &mut slots, &mut last_id) == 0 || slots.is_null() {
                log::debug!("this copy of NVTX has no module {module}");
                continue;
            }
            log::debug!("hooking NVTX module {module}, whose last function id is {last_id}");
            for (id, function) in functions.iter().filter(|(id, _)| *id <= last_id) {
                if let Some(slot) = (*slots.add(*id as usize)).as_mut() {
                    *slot = *function;
                }
            }
        }
    }
    true
}

/// An argument that labels an event.
trait Argument: Copy {
    /// # Safety
    /// It must be as NVTX documents it, and outlive the message.
    unsafe fn message(self, domain: usize) -> Message;
}

impl<T: Text> Argument for T {
    unsafe fn message(self, _domain: usize) -> Message {
        // SAFETY: the caller vouches for it.
        unsafe { Message::from_text(self) }
    }
}

impl Argument for Attributes {
    unsafe fn message(self, domain: usize) -> Message {
        // SAFETY: the caller vouches for it.
        unsafe { Message::from_attributes(id_of(Handle::find(domain)), self) }
    }
}

/// The return value of a push or a pop: the depth, or -1 after a failure.
pub fn depth_or_error(depth: Option<Option<u32>>) -> c_int {
    depth.flatten().map_or(-1, |depth| depth as c_int)
}

pub fn with_connection<T>(work: impl FnOnce(&Connection) -> T) -> Option<T> {
    guarded(|| Connection::get().map(work))
}

fn with_message<T>(domain: usize, argument: impl Argument, work: impl FnOnce(&Connection, &Message) -> T) -> Option<T> {
    // SAFETY: only the hooks call this, with what the program passed to NVTX, for the length of that call.
    with_connection(|connection| work(connection, &unsafe { argument.message(domain) }))
}

fn with_text<T>(text: impl Text, work: impl FnOnce(&Connection, &[u8]) -> T) -> Option<T> {
    with_message(0, text, |connection, message| work(connection, message.label().text()))
}

extern "C" fn domain_mark<A: Argument>(domain: usize, label: A) {
    with_message(domain, label, |connection, message| events::mark(connection, Handle::find(domain), message));
}

extern "C" fn domain_start<A: Argument>(domain: usize, label: A) -> u64 {
    with_message(domain, label, |connection, message| events::start(connection, Handle::find(domain), message))
        .unwrap_or(0)
}

extern "C" fn domain_end(_domain: usize, range: u64) {
    end(range);
}

extern "C" fn domain_push<A: Argument>(domain: usize, label: A) -> c_int {
    depth_or_error(with_message(domain, label, |connection, message| {
        events::push(connection, Handle::find(domain), message)
    }))
}

extern "C" fn domain_pop(domain: usize) -> c_int {
    depth_or_error(with_connection(|connection| events::pop(connection, Handle::find(domain), None)))
}

extern "C" fn domain_name_category<T: Text>(domain: usize, category: u32, name: T) {
    with_text(name, |connection, name| events::name_category(connection, Handle::find(domain), category, name));
}

extern "C" fn register_string<T: Text>(_domain: usize, text: T) -> usize {
    with_text(text, |_, text| Handle::intern(HandleKind::String, text)).flatten().map_or(0, |handle| handle.id as usize)
}

extern "C" fn create_domain<T: Text>(name: T) -> usize {
    with_text(name, events::create_domain).unwrap_or(0) as usize
}

extern "C" fn destroy_domain(domain: usize) {
    with_connection(|connection| events::destroy_domain(connection, Handle::find(domain)));
}

extern "C" fn mark<A: Argument>(label: A) {
    domain_mark(0, label);
}

extern "C" fn start<A: Argument>(label: A) -> u64 {
    domain_start(0, label)
}

extern "C" fn end(range: u64) {
    with_connection(|connection| events::end(connection, None, range, None));
}

extern "C" fn push<A: Argument>(label: A) -> c_int {
    domain_push(0, label)
}

extern "C" fn pop() -> c_int {
    domain_pop(0)
}

extern "C" fn name_category<T: Text>(category: u32, name: T) {
    domain_name_category(0, category, name);
}

extern "C" fn name_thread<T: Text>(tid: u32, name: T) {
    with_text(name, |connection, name| events::name_thread(connection, tid, name));
}
