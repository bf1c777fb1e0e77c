//! Detects an in-process profiler, such as `torch.profiler`, that subscribes to a CUPTI which cannot be shared.
//!
//! CUPTI refuses the second subscriber, which then often records nothing and gives no error.

use std::sync::OnceLock;

use gpuscope_cuda::{Cupti, RawSubscribe, sys};
use gpuscope_wire::records::problem;

use super::{code_location, got_patching};
use crate::connection::Connection;
use crate::guard::guarded;

/// The real `cuptiSubscribe` and `cuptiSubscribe_v2`.
static ORIGINALS: OnceLock<[Option<RawSubscribe>; 2]> = OnceLock::new();

/// Patches the imports of both subscribe functions, to report a refusal to the launcher.
pub fn watch(cupti: &Cupti) {
    let originals = ORIGINALS.get_or_init(|| cupti.raw_subscribe_functions());
    let replacements = [(c"cuptiSubscribe", subscribe::<0> as RawSubscribe), (c"cuptiSubscribe_v2", subscribe::<1>)];
    let present = replacements.into_iter().zip(originals).filter(|(_, original)| original.is_some());
    let hooks: Vec<_> = present.map(|((name, replacement), _)| (name, replacement as *const ())).collect();
    // SAFETY: each replacement passes its arguments on untouched, and this library is never unloaded.
    unsafe { got_patching::patch_imports(&hooks) };
}

unsafe extern "C" fn subscribe<const VERSION: usize>(handle: usize, callback: usize, data: usize, more: usize) -> u32 {
    let original = ORIGINALS.get().and_then(|originals| originals[VERSION]);
    // SAFETY: these are the arguments that the program meant for this very function.
    let result = original.map(|original| unsafe { original(handle, callback, data, more) });
    let result = result.unwrap_or(sys::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    if result == sys::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED {
        guarded(|| {
            Connection::current()
                .map(|connection| connection.report(problem::SUBSCRIBER_REFUSED, &code_location::file_name(callback)))
        });
    }
    result
}
