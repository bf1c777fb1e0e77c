//! Loads shared libraries whose functions vary between releases.

use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::path::Path;

use crate::{Error, Result};

/// A library that stays loaded, so that pointers into it stay valid.
pub(crate) struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    pub fn open(path: &Path) -> Result<Self> {
        // SAFETY: NVIDIA's libraries are made to be loaded at any time.
        let library = unsafe { libloading::Library::new(path) }.map_err(|error| Error::load(path, &error))?;
        Ok(Self(ManuallyDrop::new(library)))
    }

    /// # Safety
    /// `F` must be the type of the function.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.0.get::<F>(name) }.ok().map(|symbol| *symbol)
    }
}

/// Declares a struct of optional C functions that return a status code.
macro_rules! functions {
    ($table:ident { $($name:ident($($parameter:ty),*);)+ }) => {
        #[derive(Debug)]
        #[allow(non_snake_case)]
        pub(crate) struct $table { $(pub $name: Option<unsafe extern "C" fn($($parameter),*) -> u32>),+ }

        impl $table {
            fn find(library: &Library) -> Self {
                // SAFETY: each field has the type of the C function of its name.
                unsafe { Self { $($name: library.function(stringify!($name))),+ } }
            }
        }
    };
}
pub(crate) use functions;

/// Calls a function in the `functions` of an object, and lets that object `check` the result.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        match $api.functions.$name {
            Some(function) => $api.check(stringify!($name), function($($argument),*)),
            None => Err($crate::Error::Missing(stringify!($name))),
        }
    };
}
pub(crate) use call;

/// # Safety
/// Unless `count` is zero, `address` must point to that many values, which outlive the slice.
pub(crate) unsafe fn c_slice<'a, T>(address: usize, count: usize) -> &'a [T] {
    // SAFETY: the caller vouches for the array.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(address as *const T, count) } }
}

/// # Safety
/// `text` must be null or a C string.
pub(crate) unsafe fn c_text(text: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for the pointer.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}
