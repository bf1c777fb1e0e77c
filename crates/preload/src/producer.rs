//! This process's end of the queue to the launcher. A forked child keeps it.

use std::sync::OnceLock;

use gpuscope_wire::QueueProducer;

static PRODUCER: OnceLock<Option<QueueProducer>> = OnceLock::new();

/// Opens the queue on first use, and preserves `errno`. Returns `None` if there is no launcher.
pub fn open() -> Option<&'static QueueProducer> {
    // SAFETY: every thread has an `errno`.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: as above.
    let saved = unsafe { errno.read() };
    let producer = PRODUCER.get_or_init(QueueProducer::open).as_ref();
    // SAFETY: as above.
    unsafe { errno.write(saved) };
    producer
}

/// The queue, if it is open and a capture window is too.
#[inline]
pub fn if_capturing() -> Option<&'static QueueProducer> {
    PRODUCER.get()?.as_ref().filter(|producer| producer.control.state().is_capturing())
}
