//! Tells the launcher that a process has loaded one of our libraries.

use gpuscope_wire::QueueProducer;
use gpuscope_wire::host::Loaded;

use crate::producer;

/// Opens the queue and sends the process's name. Returns `None` if there is no launcher.
pub fn announce() -> Option<&'static QueueProducer> {
    let producer = producer::open()?;
    let mut name = [0_u8; 17];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    producer.send(&Loaded {}, name.split(|byte| *byte == 0).next().unwrap_or_default());
    Some(producer)
}
