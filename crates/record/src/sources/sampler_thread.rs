//! The handle to a thread that sends samples.

use std::sync::mpsc::Sender;
use std::thread::JoinHandle;

/// A thread that sends samples. Dropping this ends it, and waits until all samples have been sent.
pub struct SamplerThread {
    stop: Option<Sender<()>>,
    sender: Option<JoinHandle<()>>,
}

impl SamplerThread {
    pub fn new(stop: Sender<()>, sender: JoinHandle<()>) -> Self {
        Self { stop: Some(stop), sender: Some(sender) }
    }
}

impl Drop for SamplerThread {
    fn drop(&mut self) {
        self.stop = None;
        let _ = self.sender.take().map(JoinHandle::join);
    }
}
