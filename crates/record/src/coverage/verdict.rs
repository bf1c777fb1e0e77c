//! Decides whether a process is missing from the recording: it had code that a source traces, and lacked our library.

use std::fs::File;
use std::sync::Arc;

use gpuscope_wire::{QUEUE_VARIABLE, SESSION_VARIABLE, Settings, now};
use memchr::memmem;
use object::{Object, ObjectSection, ReadCache};
use rustc_hash::FxHashMap;

use super::image::{Image, Start, file_name};
use crate::Problem;
use crate::embedded::{PRELOAD, PRELOAD_MPI};

/// A process that has loaded the collector and still runs has this long to connect.
const CONNECT_TIMEOUT_NS: u64 = 2_000_000_000;
/// NVTX is compiled into its users, so this text is the only sign of it.
const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
const C_LIBRARY: [&str; 2] = ["libc.so", "libc-2."];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Source {
    Cuda,
    Nvtx,
    OsCalls,
    Mpi,
    OpenMp,
    OpenAcc,
}

impl Source {
    fn name(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA work",
            Self::Nvtx => "NVTX events",
            Self::OsCalls => "OS runtime calls",
            Self::Mpi => "MPI calls",
            Self::OpenMp => "OpenMP events",
            Self::OpenAcc => "OpenACC events",
        }
    }

    /// The variable that loads our library, and the one by which that finds us.
    fn variables(self) -> [&'static str; 2] {
        match self {
            Self::Cuda => ["CUDA_INJECTION64_PATH", SESSION_VARIABLE],
            Self::Nvtx => [NVTX_VARIABLE, SESSION_VARIABLE],
            Self::OsCalls | Self::Mpi => ["LD_PRELOAD", QUEUE_VARIABLE],
            Self::OpenMp => ["OMP_TOOL_LIBRARIES", QUEUE_VARIABLE],
            Self::OpenAcc => ["ACC_PROFLIB", QUEUE_VARIABLE],
        }
    }

    fn uses_collector(self) -> bool {
        matches!(self, Self::Cuda | Self::Nvtx)
    }
}

/// Why a source has no records of a process.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Cause {
    #[error("it started without our {}. Keep them in its environment, or put gpuscope inside what starts it", .0.join(", "))]
    Variables(Vec<&'static str>),
    #[error("it runs as another user. Put gpuscope inside what changes the user")]
    OtherUser,
    #[error("it is setuid or otherwise protected. What it and its children did is unknown; put gpuscope inside it")]
    Hidden,
    #[error("it cannot reach gpuscope from its namespace. Put gpuscope inside the container")]
    Isolated,
    #[error(
        "it loaded the collector, which could not reach gpuscope. It must keep {SESSION_VARIABLE}, and run as the same \
         user in the same network namespace"
    )]
    NotConnected,
    #[error("it is statically linked, or did not load our library from LD_PRELOAD")]
    NotPreloaded,
    #[error("it never connected, and ended too soon for its environment to be checked")]
    Unchecked,
}

/// The sources of a run that need a library of ours in each process.
pub struct Rules {
    sources: Vec<Source>,
    /// Whether each file that was searched has NVTX in it.
    has_nvtx: FxHashMap<Arc<str>, bool>,
}

impl Rules {
    pub fn new(settings: &Settings) -> Self {
        let sources = [
            (settings.cuda, Source::Cuda),
            (settings.nvtx && settings.has_timeline(), Source::Nvtx),
            (settings.os_calls.is_some(), Source::OsCalls),
            (settings.mpi, Source::Mpi),
            (settings.openmp, Source::OpenMp),
            (settings.openacc, Source::OpenAcc),
        ];
        let sources = sources.into_iter().filter_map(|(is_on, source)| is_on.then_some(source)).collect();
        Self { sources, has_nvtx: FxHashMap::default() }
    }

    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn traces_cuda(&self) -> bool {
        self.sources.contains(&Source::Cuda)
    }

    pub fn judge(&mut self, image: &Image, is_attached: bool) -> Option<Problem> {
        let (mut names, mut first_cause) = (Vec::new(), None);
        for source in self.sources.clone() {
            let Some(cause) = obstacle(source, image, is_attached) else { continue };
            let is_opaque = matches!(cause, Cause::Hidden | Cause::OtherUser) && image.files.is_empty();
            if is_opaque || self.has_code_for(source, image) {
                names.push(source.name());
                first_cause.get_or_insert(cause);
            }
        }
        let cause = first_cause?.to_string();
        Some(Problem::NotRecorded { pid: image.pid, name: image.name.clone(), sources: names.join(" or "), cause })
    }

    fn has_code_for(&mut self, source: Source, image: &Image) -> bool {
        match source {
            Source::Cuda => image.has_loaded(&["libcuda.so"]),
            Source::Nvtx => {
                let mut theirs = image.files.iter().filter(|path| !file_name(path).starts_with("libgpuscope-"));
                theirs.any(|path| *self.has_nvtx.entry(path.clone()).or_insert_with(|| may_have_nvtx(path)))
            }
            Source::OsCalls => !image.files.is_empty(),
            Source::Mpi => image.has_loaded(&["libmpi.", "libmpich", "libmpi_"]),
            Source::OpenMp => image.has_loaded(&["libomp", "libiomp", "libnvomp"]),
            Source::OpenAcc => image.has_loaded(&["libacchost", "libaccdevice", "libgomp-plugin"]),
        }
    }
}

/// What keeps this source from recording the process, whether or not there is anything to record.
fn obstacle(source: Source, image: &Image, is_attached: bool) -> Option<Cause> {
    match &image.start {
        Start::Without(missing) if source.variables().iter().any(|variable| missing.contains(variable)) => {
            // One that has connected all the same has set them itself, or has written its title over them.
            return (!(is_attached && missing.contains(&SESSION_VARIABLE))).then(|| Cause::Variables(missing.clone()));
        }
        Start::OtherUser => return Some(Cause::OtherUser),
        Start::Hidden if image.files.is_empty() || source.uses_collector() && !is_attached => {
            return Some(Cause::Hidden);
        }
        Start::Isolated if !source.uses_collector() => return Some(Cause::Isolated),
        _ => {}
    }
    match source {
        Source::Cuda | Source::Nvtx if is_attached => None,
        Source::Cuda | Source::Nvtx => match image.collector_loaded {
            Some(time) => (image.has_ended || now() > time + CONNECT_TIMEOUT_NS).then_some(Cause::NotConnected),
            None => (image.start == Start::Unknown && image.has_ended && !image.is_fork).then_some(Cause::Unchecked),
        },
        Source::OsCalls | Source::Mpi => {
            let library = if source == Source::Mpi { &PRELOAD_MPI } else { &PRELOAD };
            // Preloaded libraries come before the C library, and a static program has no loader.
            let has_started = image.has_ended || image.start != Start::Unknown;
            let is_too_late = image.has_loaded(&C_LIBRARY) || has_started && !image.has_loaded(&["ld-"]);
            (is_too_late && !image.has_loaded(&[library.file_name])).then_some(Cause::NotPreloaded)
        }
        Source::OpenMp | Source::OpenAcc => None,
    }
}

/// True also for a file that cannot be searched.
fn may_have_nvtx(path: &str) -> bool {
    let search = || {
        let file = ReadCache::new(File::open(path).ok()?);
        let constants = object::File::parse(&file).ok()?.section_by_name(".rodata").map(|section| section.data());
        Some(memmem::find(constants.transpose().ok()?.unwrap_or_default(), NVTX_VARIABLE.as_bytes()).is_some())
    };
    !path.starts_with("/dev/") && !path.starts_with("/memfd:") && search().unwrap_or(true)
}
