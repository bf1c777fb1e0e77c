//! Passes arguments to, and reads results from, CUPTI's metric functions.

use std::ffi::{CString, c_char};

use crate::library::{c_slice, c_text};

/// Calls a function whose one argument is a struct that starts with its own size, and returns the filled struct.
macro_rules! request {
    ($api:expr, $name:ident, $params:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let empty = sys::$params { structSize: size_of::<sys::$params>(), ..Default::default() };
        let mut params = sys::$params { $($field: $value,)* ..empty };
        $crate::library::call!($api, $name(&mut params)).map(|()| params)
    }};
}

pub(super) use request;

/// Text with a zero byte in it names nothing, and neither does the empty string that it becomes.
pub(super) fn c_string(text: &str) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Names as CUPTI takes them.
#[derive(Debug)]
pub(super) struct NameList {
    _names: Vec<CString>,
    pointers: Vec<usize>,
}

impl NameList {
    pub(super) fn new(names: &[impl AsRef<str>]) -> Self {
        let names: Vec<CString> = names.iter().map(|name| c_string(name.as_ref())).collect();
        Self { pointers: names.iter().map(|name| name.as_ptr() as usize).collect(), _names: names }
    }

    pub(super) fn address(&self) -> usize {
        self.pointers.as_ptr() as usize
    }

    pub(super) fn len(&self) -> usize {
        self.pointers.len()
    }
}

/// # Safety
/// `address` must point to `count` C strings.
pub(super) unsafe fn c_texts(address: usize, count: usize) -> Vec<String> {
    // SAFETY: the caller vouches for the array and its strings.
    unsafe { c_slice::<*const c_char>(address, count).iter().filter_map(|text| c_text(*text)).collect() }
}
