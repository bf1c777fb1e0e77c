//! Decides whether a process is missing from the recording: it had code that a source traces, and lacked our library.

use std::fs::File;
use std::sync::Arc;

use gpuscope_wire::{QUEUE_VARIABLE, SESSION_VARIABLE, Settings, now};
use memchr::memmem;
use object::{Object, ObjectSection, ReadCache};
use rustc_hash::FxHashMap;

use super::image::{ProcessImage, StartState, file_name};
use crate::Problem;
use crate::launch::embedded::{PRELOAD, PRELOAD_GRAPHICS, PRELOAD_MPI};

/// A process that has loaded the collector and still runs has this long to connect.
const CONNECT_TIMEOUT_NS: u64 = 2_000_000_000;
/// NVTX is compiled into its users, so this text is the only sign of it.
const NVTX_VARIABLE: &str = "NVTX_INJECTION64_PATH";
const C_LIBRARY: [&str; 2] = ["libc.so", "libc-2."];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum TracedSource {
    Cuda,
    Nvtx,
    OsCalls,
    Mpi,
    OpenMp,
    OpenAcc,
    Vulkan,
    OpenGl,
    Video,
}

impl TracedSource {
    fn name(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA work",
            Self::Nvtx => "NVTX events",
            Self::OsCalls => "OS runtime calls",
            Self::Mpi => "MPI calls",
            Self::OpenMp => "OpenMP events",
            Self::OpenAcc => "OpenACC events",
            Self::Vulkan => "Vulkan calls",
            Self::OpenGl => "OpenGL calls",
            Self::Video => "video calls",
        }
    }

    /// Returns the variable that loads our library, and the one through which that library finds the launcher.
    fn variables(self) -> [&'static str; 2] {
        match self {
            Self::Cuda => ["CUDA_INJECTION64_PATH", SESSION_VARIABLE],
            Self::Nvtx => [NVTX_VARIABLE, SESSION_VARIABLE],
            Self::Vulkan => ["XDG_DATA_DIRS", QUEUE_VARIABLE],
            Self::OsCalls | Self::Mpi | Self::OpenGl | Self::Video => ["LD_PRELOAD", QUEUE_VARIABLE],
            Self::OpenMp => ["OMP_TOOL_LIBRARIES", QUEUE_VARIABLE],
            Self::OpenAcc => ["ACC_PROFLIB", QUEUE_VARIABLE],
        }
    }

    fn uses_collector(self) -> bool {
        matches!(self, Self::Cuda | Self::Nvtx)
    }
}

/// The reason why a source has no records of a process.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum UnrecordedCause {
    #[error("it started without our {}. Keep them in its environment, or put gpuscope inside what starts it", .0.join(", "))]
    Variables(Vec<&'static str>),
    #[error("it runs as another user. Put gpuscope inside what changes the user")]
    OtherUser,
    #[error("it is setuid or otherwise protected. What it and its children did is unknown; put gpuscope inside it")]
    Uninspectable,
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

/// Decides whether a process is missing, for those sources of a run that need our library in each process.
pub struct CoverageRules {
    sources: Vec<TracedSource>,
    /// Whether each file that was searched has NVTX in it.
    has_nvtx: FxHashMap<Arc<str>, bool>,
}

impl CoverageRules {
    pub fn new(settings: &Settings) -> Self {
        let sources = [
            (settings.cuda, TracedSource::Cuda),
            (settings.nvtx && settings.has_timeline(), TracedSource::Nvtx),
            (settings.os_calls.is_some(), TracedSource::OsCalls),
            (settings.mpi, TracedSource::Mpi),
            (settings.openmp, TracedSource::OpenMp),
            (settings.openacc, TracedSource::OpenAcc),
            (settings.graphics.vulkan.is_some(), TracedSource::Vulkan),
            (settings.graphics.opengl.is_some(), TracedSource::OpenGl),
            (settings.graphics.video, TracedSource::Video),
        ];
        let sources = sources.into_iter().filter_map(|(is_on, source)| is_on.then_some(source)).collect();
        Self { sources, has_nvtx: FxHashMap::default() }
    }

    pub fn has_sources(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn traces_cuda(&self) -> bool {
        self.sources.contains(&TracedSource::Cuda)
    }

    /// Returns the problem to report if the process is missing from any source.
    pub fn check_image(&mut self, image: &ProcessImage, is_attached: bool) -> Option<Problem> {
        let mut names = Vec::new();
        let mut first_cause = None;
        let mut is_certain = false;
        for source in self.sources.clone() {
            let Some(cause) = unrecorded_cause(source, image, is_attached) else { continue };
            let is_opaque =
                matches!(cause, UnrecordedCause::Uninspectable | UnrecordedCause::OtherUser) && image.files.is_empty();
            if is_opaque || self.has_code_for(source, image) {
                names.push(source.name());
                is_certain |= cause != UnrecordedCause::Unchecked;
                first_cause.get_or_insert(cause);
            }
        }
        let cause = first_cause?.to_string();
        Some(Problem::NotRecorded {
            pid: image.pid,
            name: image.name.clone(),
            sources: names.join(" or "),
            cause,
            is_certain,
        })
    }

    fn has_code_for(&mut self, source: TracedSource, image: &ProcessImage) -> bool {
        match source {
            TracedSource::Cuda => image.has_loaded(&["libcuda.so"]),
            TracedSource::Nvtx => {
                let mut theirs = image.files.iter().filter(|path| !file_name(path).starts_with("libgpuscope-"));
                theirs.any(|path| *self.has_nvtx.entry(path.clone()).or_insert_with(|| may_have_nvtx(path)))
            }
            TracedSource::OsCalls => !image.files.is_empty(),
            TracedSource::Mpi => image.has_loaded(&["libmpi.", "libmpich", "libmpi_"]),
            TracedSource::OpenMp => image.has_loaded(&["libomp", "libiomp", "libnvomp"]),
            TracedSource::OpenAcc => image.has_loaded(&["libacchost", "libaccdevice", "libgomp-plugin"]),
            TracedSource::Vulkan => image.has_loaded(&["libvulkan.so"]),
            TracedSource::OpenGl => image.has_loaded(&["libGL.so", "libGLX.so", "libEGL.so"]),
            TracedSource::Video => image.has_loaded(&["libnvcuvid.so", "libnvidia-encode.so"]),
        }
    }
}

/// Returns what keeps this source from recording the process, whether or not there is anything to record.
fn unrecorded_cause(source: TracedSource, image: &ProcessImage, is_attached: bool) -> Option<UnrecordedCause> {
    match &image.start {
        StartState::Without(missing) if source.variables().iter().any(|variable| missing.contains(variable)) => {
            // A process that has connected anyway has set the variables itself, or has written its title over them.
            return (!(is_attached && missing.contains(&SESSION_VARIABLE)))
                .then(|| UnrecordedCause::Variables(missing.clone()));
        }
        StartState::OtherUser => return Some(UnrecordedCause::OtherUser),
        StartState::Uninspectable if image.files.is_empty() || source.uses_collector() && !is_attached => {
            return Some(UnrecordedCause::Uninspectable);
        }
        StartState::Isolated if !source.uses_collector() => return Some(UnrecordedCause::Isolated),
        _ => {}
    }
    match source {
        TracedSource::Cuda | TracedSource::Nvtx if is_attached => None,
        TracedSource::Cuda | TracedSource::Nvtx => match image.collector_loaded {
            Some(time) => {
                (image.has_ended || now() > time + CONNECT_TIMEOUT_NS).then_some(UnrecordedCause::NotConnected)
            }
            None => (image.start == StartState::Unknown && image.has_ended && !image.is_fork)
                .then_some(UnrecordedCause::Unchecked),
        },
        TracedSource::OsCalls | TracedSource::Mpi | TracedSource::OpenGl | TracedSource::Video => {
            let library = match source {
                TracedSource::OsCalls => &PRELOAD,
                TracedSource::Mpi => &PRELOAD_MPI,
                _ => &PRELOAD_GRAPHICS,
            };
            // Preloaded libraries come before the C library, and a static program has no loader.
            let has_started = image.has_ended || image.start != StartState::Unknown;
            let is_too_late = image.has_loaded(&C_LIBRARY) || has_started && !image.has_loaded(&["ld-"]);
            (is_too_late && !image.has_loaded(&[library.file_name])).then_some(UnrecordedCause::NotPreloaded)
        }
        TracedSource::OpenMp | TracedSource::OpenAcc | TracedSource::Vulkan => None,
    }
}

/// Returns whether a file contains NVTX. A file that cannot be searched is assumed to.
fn may_have_nvtx(path: &str) -> bool {
    let search = || {
        let file = ReadCache::new(File::open(path).ok()?);
        let constants = object::File::parse(&file).ok()?.section_by_name(".rodata").map(|section| section.data());
        Some(memmem::find(constants.transpose().ok()?.unwrap_or_default(), NVTX_VARIABLE.as_bytes()).is_some())
    };
    !path.starts_with("/dev/") && !path.starts_with("/memfd:") && search().unwrap_or(true)
}

#[cfg(test)]
mod tests {
    use gpuscope_model::LossKind;

    use super::*;

    /// Returns the loss for a process that loaded the driver, never connected, and has ended.
    fn loss_after(start: StartState) -> Option<LossKind> {
        let mut image = ProcessImage { start, has_ended: true, ..ProcessImage::new(7, "worker".into(), 0, true) };
        image.add_file("/usr/lib/libcuda.so.1", 0);
        CoverageRules::new(&Settings { cuda: true, ..Settings::default() }).check_image(&image, false)?.loss()
    }

    #[test]
    fn a_process_counts_as_untraced_only_if_it_was_inspected() {
        assert_eq!(loss_after(StartState::Without(vec![SESSION_VARIABLE])), Some(LossKind::UntracedProcesses));
        assert_eq!(loss_after(StartState::Unknown), Some(LossKind::UninspectedProcesses));
        assert_eq!(loss_after(StartState::Without(Vec::new())), None);
    }
}
