//! Records OpenACC events, as a tool of the profiling interface in chapter 5 of OpenACC 2.6. The launcher pairs the
//! starts and ends.

use std::ffi::{CStr, c_char, c_int, c_void};

use gpuscope_wire::host::{OpenAcc, OpenAccFile};
use gpuscope_wire::now;

use crate::producer;

type Callback = unsafe extern "C" fn(&ProfInfo, *const EventInfo);
type Register = unsafe extern "C" fn(event: c_int, callback: Callback, how: c_int);

const LAST_EVENT: c_int = 25;

/// The start of `acc_prof_info`.
#[repr(C)]
struct ProfInfo {
    event: c_int,
    _valid_bytes_and_version: [c_int; 2],
    device_type: c_int,
    device: c_int,
    _thread: c_int,
    _queues: [isize; 2],
    file: *const c_char,
    _function: *const c_char,
    line: c_int,
}

/// The layout of `acc_launch_event_info`. A data event has its bytes in the first size, and other events end before the
/// name.
#[repr(C)]
struct EventInfo {
    _event_and_construct: [c_int; 4],
    _tool: *const c_void,
    name: *const c_char,
    sizes: [u64; 3],
}

/// The runtime calls this, having found us through `ACC_PROFLIB`.
#[unsafe(no_mangle)]
unsafe extern "C" fn acc_register_library(register: Register) {
    if producer::open().is_some_and(|producer| producer.control.settings().openacc) {
        // SAFETY: the callback has the standard's type, and zero asks to add it.
        (1..=LAST_EVENT).for_each(|event| unsafe { register(event, observe, 0) });
    }
}

unsafe fn text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches that it is null or a C string.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

unsafe extern "C" fn observe(info: &ProfInfo, details: *const EventInfo) {
    let Some(producer) = producer::if_capturing() else { return };
    // Create, delete, allocate and free; then launches, uploads and downloads.
    let has_details = matches!(info.event, 6..=9 | 18..=23) && !details.is_null();
    // SAFETY: the runtime passes these for the length of the call, and those events have the fields.
    let (file, (name, sizes)) = unsafe {
        (text(info.file), if has_details { (text((*details).name), (*details).sizes) } else { Default::default() })
    };
    if let Some(file) = file.rsplit(|byte| *byte == b'/').next().filter(|file| !file.is_empty()) {
        producer.send(&OpenAccFile {}, file);
    }
    let ProfInfo { event, device_type, device, line, .. } = *info;
    let event = event as u8;
    let device_type = device_type as u8;
    producer.send(&OpenAcc { time: now(), event, device_type, device, line, sizes }, name);
}
