//! Finds and reads the files of a job.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use gpuscope_interop::nsys;
use gpuscope_model::codes::{HOST_PROPERTY, MERGED_PROPERTY, RANK_PROPERTY};
use gpuscope_model::tables::{kernel, mpi_rank, property, string};
use gpuscope_model::{Trace, rank_in_name};
use gpuscope_stats::Progress;
use gpuscope_timeline::job::stated_rank;
pub use gpuscope_timeline::job::{CollectivePart, Job, JobActivity, JobFinding, PartialJob, RankStep};
use rustc_hash::FxHashSet;

use crate::{Config, Error, ErrorCause, EventFilter, Report, Result, profile_folder};

/// The endings of the files that count as traces in a folder. Of several forms of one trace, the first here is read.
const ENDINGS: [&str; 6] = [".gsrep", ".sqlite", ".nsys-rep", ".qdrep", ".json", ".json.gz"];
/// The name of a job as a whole, beside its files.
const NAME: &str = "job";
/// Traces are looked for this many folders down, as in `logs/node0/rank3/profile/`.
const MAX_DEPTH: usize = 3;
/// The total size of the files that are read at once, unless one file alone is larger.
const MAX_BYTES_AT_ONCE: u64 = 256 << 20;
/// Workers and the process that merges their results must have the same version.
const VERSION: &str = concat!("gpuscope ", env!("CARGO_PKG_VERSION"));

/// The files that a command line names, which may be the ranks of one job.
pub struct Inputs {
    /// The files, with each folder replaced by the traces in it.
    pub files: Vec<PathBuf>,
    /// The name of the job as a whole, from which the names of its outputs are made.
    pub name: PathBuf,
    pub has_folder: bool,
}

impl Inputs {
    pub fn find(paths: &[PathBuf]) -> Result<Self> {
        // The profile of one host is one trace, and no job.
        let paths = &Vec::from_iter(paths.iter().map(|path| profile_folder::only_trace(path)));
        let has_folder = paths.iter().any(|path| path.is_dir());
        let first = paths.first().map_or(Path::new(""), AsRef::as_ref);
        let name = if first.is_dir() { first.join(NAME) } else { first.with_file_name(NAME) };
        Ok(Self { files: if has_folder { find_files(paths)? } else { paths.to_vec() }, has_folder, name })
    }

    /// Whether the files come from a folder, or the first two that can be read state different ranks.
    pub fn look_like_job(&self) -> bool {
        let rank = |path: &PathBuf| rank_of(Report::open_timeline(path).ok()?.trace(), path).ok();
        let first_ranks = || Vec::from_iter(self.files.iter().filter_map(rank).take(2));
        self.has_folder
            || self.files.len() > 1 && matches!(first_ranks()[..], [Some(first), Some(second)] if first != second)
    }
}

/// Returns each file once, with each folder replaced by the traces in it.
pub fn find_files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => files.extend(traces_in(path).map_err(|cause| Error::new(path, cause))?),
            false => files.push(path.clone()),
        }
    }
    let mut seen = BTreeSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn traces_in(folder: &Path) -> std::result::Result<Vec<PathBuf>, ErrorCause> {
    Some(traces_under(folder, MAX_DEPTH)?).filter(|found| !found.is_empty()).ok_or(ErrorCause::NoTraces)
}

/// Returns the traces in a folder, and those in the folders below it that are named after ranks. If it has none of its
/// own, all folders below it count.
fn traces_under(folder: &Path, depth: usize) -> std::io::Result<Vec<PathBuf>> {
    let profiles = profile_folder::traces(folder);
    if !profiles.is_empty() {
        return Ok(profiles);
    }
    let (mut found, mut folders) = (Vec::new(), Vec::new());
    for entry in folder.read_dir()? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let stem = (0..).zip(ENDINGS).find_map(|(order, ending)| Some((name.strip_suffix(ending)?, order)));
        // Sorting by length first puts `rank2` before `rank10`.
        match stem {
            _ if name.starts_with('.') => {}
            _ if path.is_dir() => folders.push((name.len(), name, path)),
            Some((stem, order)) => found.push((stem.len(), stem.to_owned(), order, path)),
            None => {}
        }
    }
    found.sort();
    found.dedup_by(|later, first| later.1 == first.1);
    let mut traces = Vec::from_iter(found.into_iter().map(|(.., path)| path));
    // An export of the job as one file goes beside the ranks by default.
    let export = traces.iter().position(|path| path.ends_with(format!("{NAME}.gsrep"))).map(|at| traces.remove(at));
    let has_own = !traces.is_empty();
    folders.retain(|(_, name, _)| depth > 0 && (!has_own || rank_in_name(name).is_some()));
    folders.sort();
    for (.., below) in folders {
        traces.extend(traces_under(&below, depth - 1)?);
    }
    Ok(if traces.is_empty() { export.into_iter().collect() } else { traces })
}

/// Returns the lowest rank that the file states.
pub(crate) fn rank_of(trace: &dyn Trace, path: &Path) -> gpuscope_model::Result<Option<i64>> {
    let by_mpi = trace.rows::<mpi_rank::Row>()?.into_iter().map(|row| row.rank).min();
    Ok(by_mpi.or(stated_rank(trace, &path.to_string_lossy())?))
}

/// Summarizes one file of a job. If it cannot be read, the summary records why.
pub fn read_file(path: &Path, config: &Config, filter: &EventFilter) -> PartialJob {
    let summary = Report::open(path).map_err(|error| error.cause).and_then(|report| summarize(&report, config, filter));
    summary.unwrap_or_else(|cause| PartialJob::of_unreadable(&path.to_string_lossy(), cause.to_string()))
}

fn summarize(report: &Report, config: &Config, filter: &EventFilter) -> std::result::Result<PartialJob, ErrorCause> {
    let view = report.timeline(filter).map_err(|error| error.cause)?;
    let properties = report.trace().rows::<property::Row>()?;
    let stated = properties.into_iter().find(|row| row.name == HOST_PROPERTY && row.process.is_none());
    let host = stated.map(|row| row.value).or(nsys::host_of(report.trace())?);
    Ok(PartialJob::of_file(&report.path().to_string_lossy(), host, view.events(), config.families())?)
}

/// Analyzes one file as a job, if it holds several ranks. That is quickly ruled out for most other files.
pub fn of_one_file(report: &Report, config: &Config, filter: &EventFilter) -> Result<Option<(Job, Report)>> {
    if !may_hold_several_ranks(report.trace()).map_err(|cause| report.error(cause))? {
        return Ok(None);
    }
    Ok(Some(finish(&summary_of(report, config, filter)?, report.path())).filter(|(job, _)| job.ranks.len() > 1))
}

/// Summarizes the ranks of a file that is open already.
pub fn summary_of(report: &Report, config: &Config, filter: &EventFilter) -> Result<PartialJob> {
    summarize(report, config, filter).map_err(|cause| report.error(cause))
}

/// Whether processes of a trace state ranks, or several processes or GPUs run kernels beside a communication library.
pub fn may_hold_several_ranks(trace: &dyn Trace) -> gpuscope_model::Result<bool> {
    let properties = trace.rows::<property::Row>()?;
    let stated = properties.iter().filter(|row| [RANK_PROPERTY, MERGED_PROPERTY].contains(&&*row.name)).count();
    if stated.max(trace.rows::<mpi_rank::Row>()?.len()) > 1 {
        return Ok(true);
    }
    let communicates = |row: &string::Row| gpuscope_cubin::is_collective(&row.value) || row.value.contains("gloo");
    if !trace.rows::<string::Row>()?.iter().any(communicates) {
        return Ok(false);
    }
    let lanes = trace.map_batches(kernel::TABLE, &[kernel::PROCESS.name, kernel::DEVICE.name], |kernels| {
        let (processes, devices) = (kernels.column(kernel::PROCESS), kernels.column(kernel::DEVICE));
        (0..kernels.len()).map(|row| (processes.value(row), devices.value(row))).collect::<FxHashSet<_>>()
    })?;
    Ok(FxHashSet::from_iter(lanes.into_iter().flatten()).len() > 1)
}

/// Summarizes the files in parallel, and merges the summaries.
pub fn read_files(files: &[PathBuf], config: &Config, filter: &EventFilter, progress: &Progress) -> PartialJob {
    let whole = Mutex::new(PartialJob::default());
    for_each_file(files, progress, |_, path| {
        let partial = read_file(path, config, filter);
        whole.lock().unwrap_or_else(std::sync::PoisonError::into_inner).merge(partial);
    });
    whole.into_inner().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Completes the analysis of a job. The report, which is called `name`, has the tables that the `job_*` reports read.
pub fn finish(whole: &PartialJob, name: &Path) -> (Job, Report) {
    let (job, tables) = whole.finish();
    (job, Report::from_trace(name, Arc::new(tables)))
}

/// Runs `work` on as many files at once as memory allows. It has threads of its own, as a task of the shared pool would
/// open a new file whenever it waits.
pub(crate) fn for_each_file(files: &[PathBuf], progress: &Progress, work: impl Fn(usize, &Path) + Sync) {
    let largest = files.iter().map(|path| estimated_memory(path)).max().unwrap_or(0).max(1);
    let threads = rayon::current_num_threads().min((MAX_BYTES_AT_ONCE / largest) as usize).min(files.len()).max(1);
    let cores = rayon::current_num_threads().div_ceil(threads);
    let next = AtomicUsize::new(0);
    progress.plan(files.len());
    let take_files = || {
        while let Some((index, path)) =
            Some(next.fetch_add(1, Ordering::Relaxed)).and_then(|at| Some((at, files.get(at)?)))
        {
            work(index, path);
            progress.advance();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| match rayon::ThreadPoolBuilder::new().num_threads(cores).build() {
                Ok(pool) => pool.install(take_files),
                Err(_) => take_files(),
            });
        }
    });
}

/// Estimates a file's size as an uncompressed trace, which is about the memory that reading it takes.
fn estimated_memory(path: &Path) -> u64 {
    const COMPRESSION_RATIO: u64 = 20;
    let Some(size) = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len()) else { return 0 };
    let mut first = [0];
    let is_plain = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut first)).is_ok()
        && b"{[S\n".contains(&first[0]);
    if is_plain { size } else { size.saturating_mul(COMPRESSION_RATIO) }
}

/// Serializes a summary, to send it to another process.
pub fn encode(partial: &PartialJob) -> Vec<u8> {
    postcard::to_stdvec(&(VERSION, partial)).unwrap_or_default()
}

/// Reads what [`encode`] wrote, and refuses a summary from another version.
pub fn decode(bytes: &[u8]) -> std::result::Result<PartialJob, String> {
    match postcard::take_from_bytes::<&str>(bytes) {
        Ok((VERSION, rest)) => postcard::from_bytes(rest).map_err(|cause| cause.to_string()),
        Ok((other, _)) => Err(format!("a worker has {other}, and this is {VERSION}")),
        Err(cause) => Err(cause.to_string()),
    }
}
