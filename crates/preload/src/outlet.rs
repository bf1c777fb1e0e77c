//! This process's way to the launcher. A forked child keeps it.

use std::sync::OnceLock;

use gpuscope_wire::QueueProducer;

static OUTLET: OnceLock<Option<QueueProducer>> = OnceLock::new();

/// `None` if there is no launcher.
pub fn open() -> Option<&'static QueueProducer> {
    // SAFETY: every thread has an `errno`.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let saved = unsafe { errno.read() };
    let outlet = OUTLET.get_or_init(QueueProducer::open).as_ref();
    // SAFETY: as above.
    unsafe { errno.write(saved) };
    outlet
}

#[inline]
pub fn if_capturing() -> Option<&'static QueueProducer> {
    OUTLET.get()?.as_ref().filter(|outlet| outlet.control.state().is_capturing())
}
