//! Streams a report as CSV while it is being written, so that a long one is never held in memory.

use std::io::{self, BufWriter, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::Body;
use tokio::sync::mpsc;
use tokio_stream::Stream;

const CHUNK_BYTES: usize = 1 << 16;

/// A writer that sends its bytes to the response through a bounded channel.
struct ChannelWriter(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for ChannelWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.blocking_send(Ok(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The receiving end of a [`ChannelWriter`].
struct ChunkStream(mpsc::Receiver<io::Result<Vec<u8>>>);

impl Stream for ChunkStream {
    type Item = io::Result<Vec<u8>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let chunk = self.0.poll_recv(context);
        if matches!(chunk, Poll::Ready(None)) {
            // If a body ends between two of its polls, hyper 1.13 leaves an HTTP/1.0 connection open until the next.
            context.waker().wake_by_ref();
        }
        chunk
    }
}

/// Returns a response body that streams what `write` writes on another thread.
pub fn body(write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()> + Send + 'static) -> Body {
    let (sender, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut writer = BufWriter::with_capacity(CHUNK_BYTES, ChannelWriter(sender.clone()));
        // In the global thread pool, a stalled download would block every page.
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(io::Error::other);
        if let Err(cause) = pool.and_then(|pool| pool.install(|| write(&mut writer))) {
            // The browser then shows the download as failed, unless it has disconnected already.
            _ = sender.blocking_send(Err(cause));
        }
    });
    Body::from_stream(ChunkStream(receiver))
}
