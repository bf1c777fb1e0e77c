//! Writes on a thread of its own, so that a slow disk does not stop the rings from being drained.

use std::io::{self, Write};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::report_file::ReportFile;
use crate::message::RecorderMessage;
use crate::system::mutex::lock;

/// The length of the queue. Frames are under a megabyte, so it holds minutes of a busy program in bounded memory.
const QUEUED_FRAMES: usize = 256;
/// How often the writer makes sure that the file is still there.
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// A report that the disk thread writes, and the session finishes.
#[derive(Clone)]
pub struct SharedReport {
    pub file: Arc<Mutex<ReportFile>>,
    /// The channel that gets the file's problems.
    pub messages: Sender<RecorderMessage>,
}

/// The queue to the disk thread. Each write is one frame.
pub struct DiskWriter {
    queue: Option<SyncSender<Vec<u8>>>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

impl DiskWriter {
    pub fn start(report: SharedReport) -> io::Result<Self> {
        let (queue, frames) = sync_channel(QUEUED_FRAMES);
        let thread = std::thread::Builder::new().name("disk".into()).spawn(move || write_all(&frames, &report))?;
        Ok(Self { queue: Some(queue), thread: Some(thread) })
    }

    /// Waits until all frames are written, or returns the error that stopped the writing.
    pub fn finish(&mut self) -> io::Result<()> {
        self.queue = None;
        let stopped = || io::Error::other("the writer has stopped");
        self.thread.take().ok_or_else(stopped)?.join().map_err(|_| stopped())?
    }
}

fn write_all(frames: &Receiver<Vec<u8>>, report: &SharedReport) -> io::Result<()> {
    let mut next_check = Instant::now() + CHECK_INTERVAL;
    loop {
        let frame = frames.recv_timeout(CHECK_INTERVAL);
        let mut file = lock(&report.file);
        match frame {
            Ok(frame) => file.append(&frame)?,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return file.flush(),
        }
        if Instant::now() >= next_check {
            next_check = Instant::now() + CHECK_INTERVAL;
            file.check()?;
            // The recorder reports each problem once.
            file.last_move()
                .into_iter()
                .for_each(|problem| _ = report.messages.send(RecorderMessage::Problem(problem)));
        }
    }
}

impl Write for DiskWriter {
    fn write(&mut self, frame: &[u8]) -> io::Result<usize> {
        match self.queue.as_ref().map(|queue| queue.send(frame.to_vec())) {
            Some(Ok(())) => Ok(frame.len()),
            _ => self.finish().and(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for DiskWriter {
    /// Waits for the thread, as the file is recounted after a failure and must not grow meanwhile.
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
