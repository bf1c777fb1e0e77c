//! Protects the program from the side effects of the collector's code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use gpuscope_wire::records::problem;

use crate::connection::Connection;

/// Runs our code on a thread of the program, which must see neither a panic nor a changed `errno`.
pub fn guarded<T: Default>(work: impl FnOnce() -> T) -> T {
    // SAFETY: every thread has an `errno`.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        if let Some(connection) = Connection::current() {
            connection.report(problem::FAILED, &format!("a bug in the collector: {}", cause.unwrap_or("a panic")));
        }
        T::default()
    });
    // SAFETY: as above.
    unsafe { *errno = saved };
    result
}
