//! Writes dumps and the summary on a thread of their own, and keeps the dumps within their limit of size.

use std::collections::VecDeque;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender, SyncSender, TrySendError};
use std::thread::JoinHandle;

use gpuscope_format::{EXTENSION, Writer};
use gpuscope_model::tables::{self, dump, pause};
use gpuscope_model::{MemoryTrace, Trace};
use gpuscope_record::{DumpClient, HistorySnapshot, SavedReport};

use crate::Reason;

/// The files that may wait for a slow disk. Each holds on to the history that it is made from.
const MAX_QUEUED: usize = 3;

/// A dump or a summary that is to be written.
pub struct FileRequest {
    pub reason: Reason,
    pub account: Vec<String>,
    /// The monitor's own tables.
    pub tables: MemoryTrace,
    /// The timeline of a dump, with the spans in which no kernels were traced.
    pub timeline: Option<(HistorySnapshot, Vec<Range<u64>>)>,
    pub client: Option<DumpClient>,
    /// Whether the user is told of the file.
    pub is_announced: bool,
}

/// The outcome of a request that the user is told of.
pub struct WrittenFile {
    pub account: Vec<String>,
    pub file: Result<PathBuf, String>,
}

/// The queue to the thread that writes.
pub struct FileWriter {
    requests: SyncSender<FileRequest>,
    results: (Sender<WrittenFile>, Receiver<WrittenFile>),
    thread: JoinHandle<()>,
}

/// The files that this run has written.
struct RunFiles {
    folder: PathBuf,
    /// The name of the run, with which each file's begins.
    run: String,
    max_bytes: u64,
    dumps: VecDeque<(Reason, SavedReport)>,
    count: u32,
    summary: Option<SavedReport>,
}

impl FileWriter {
    pub fn start(folder: PathBuf, run: String, max_bytes: u64) -> std::io::Result<Self> {
        let ((requests, queue), results) = (mpsc::sync_channel::<FileRequest>(MAX_QUEUED), mpsc::channel());
        let done = results.0.clone();
        let mut files = RunFiles { folder, run, max_bytes, dumps: VecDeque::new(), count: 0, summary: None };
        let thread = std::thread::Builder::new().name("dumps".into()).spawn(move || {
            for request in queue {
                let file = files.write(&request).map_err(|cause| cause.to_string());
                request.finish(file).into_iter().for_each(|written| _ = done.send(written));
            }
        })?;
        Ok(Self { requests, results, thread })
    }

    /// Queues a request, unless the disk is too far behind.
    pub fn submit(&self, request: FileRequest) {
        if let Err(TrySendError::Full(request) | TrySendError::Disconnected(request)) = self.requests.try_send(request)
        {
            let refusal = request.finish(Err("earlier dumps are still being written".to_owned()));
            refusal.into_iter().for_each(|refusal| _ = self.results.0.send(refusal));
        }
    }

    pub fn take_written(&self) -> impl Iterator<Item = WrittenFile> {
        self.results.1.try_iter()
    }

    /// Writes the last files, and waits for all.
    pub fn finish(self, last: impl IntoIterator<Item = FileRequest>) -> Vec<WrittenFile> {
        last.into_iter().for_each(|request| _ = self.requests.send(request));
        drop(self.requests);
        let _ = self.thread.join();
        self.results.1.try_iter().collect()
    }
}

impl FileRequest {
    fn finish(self, file: Result<PathBuf, String>) -> Option<WrittenFile> {
        let for_client = |path: PathBuf| (std::path::absolute(&path).unwrap_or(path), self.account.clone());
        self.client.into_iter().for_each(|client| client(file.clone().map(for_client)));
        self.is_announced.then_some(WrittenFile { account: self.account, file })
    }

    fn write_to(&self, writer: &mut Writer<impl Write>, run: &str) -> gpuscope_format::Result<()> {
        let line = |text: &String| dump::Row {
            run: run.to_owned(),
            reason: self.reason.name().to_owned(),
            text: text.clone(),
        };
        writer.write_rows(&Vec::from_iter(self.account.iter().map(line)))?;
        for table in tables::all() {
            for part in 0..self.tables.part_count(table.name) {
                let batch =
                    self.tables.read_part(table.name, part, &table.column_names()).map_err(std::io::Error::other)?;
                writer.write_batch(table.name, &batch)?;
            }
        }
        let Some((snapshot, untraced)) = &self.timeline else { return Ok(()) };
        let Range { start: zero, end } = snapshot.span();
        let within =
            untraced.iter().map(|span| span.start.max(zero)..span.end.min(end)).filter(|span| !span.is_empty());
        let pauses = within
            .map(|span| pause::Row { start: (span.start - zero) as i64, duration: (span.end - span.start) as i64 });
        writer.write_rows(&Vec::from_iter(pauses))?;
        snapshot.write(writer)
    }
}

impl RunFiles {
    fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.folder).join(format!("{}-{name}.{EXTENSION}", self.run))
    }

    fn write(&mut self, request: &FileRequest) -> gpuscope_format::Result<PathBuf> {
        if request.reason == Reason::Summary {
            let saved = SavedReport::write(&self.path("summary"), self.summary.as_ref(), |writer| {
                request.write_to(writer, &self.run)
            })?;
            return Ok(self.summary.insert(saved).path.clone());
        }
        let path = self.path(&format!("{:03}-{}", self.count + 1, request.reason.name()));
        let saved = SavedReport::write(&path, None, |writer| request.write_to(writer, &self.run))?;
        self.count += 1;
        self.make_room(saved.bytes());
        let path = saved.path.clone();
        self.dumps.push_back((request.reason, saved));
        Ok(path)
    }

    /// Deletes the oldest dumps, those of slow steps first, until a new one of this size fits.
    fn make_room(&mut self, bytes: u64) {
        self.dumps.retain(|(_, dump)| dump.is_unchanged());
        while bytes + self.dumps.iter().map(|(_, dump)| dump.bytes()).sum::<u64>() > self.max_bytes {
            let oldest = self.dumps.iter().position(|(reason, _)| *reason == Reason::SlowStep).unwrap_or(0);
            let Some((_, dump)) = self.dumps.remove(oldest) else { return };
            log::debug!("deleting {}, to stay within the limit", dump.path.display());
            dump.remove();
        }
    }
}
