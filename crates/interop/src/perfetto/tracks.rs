//! The tracks of a Perfetto trace, and their names.

use gpuscope_model::codes::nvtx_event;
use gpuscope_model::tables::{gpu, gpu_metric_name, nvtx, process, resource_name, thread};
use gpuscope_model::{ProcessId, Result, Strings, ThreadId, Trace};
use rustc_hash::FxHashMap;

use super::proto::{CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor, UNIT_BYTES};

/// One row of Perfetto's timeline, or a group of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum PerfettoTrack {
    Process(ProcessId),
    Thread(ThreadId),
    /// Start/end ranges, which belong to no one thread.
    Ranges(ProcessId),
    Stream {
        process: ProcessId,
        device: u32,
        stream: u32,
    },
    /// The events of one source that happen on a GPU and belong to no stream.
    GpuEvents {
        process: ProcessId,
        device: u32,
        /// The source's title. A thin reference keeps each slice small.
        title: &'static &'static str,
    },
    Memory {
        process: ProcessId,
        device: u32,
    },
    /// The group of one GPU's metrics.
    Metrics {
        source: i64,
    },
    Metric {
        source: i64,
        metric: u32,
    },
}

impl PerfettoTrack {
    pub fn parent(self) -> Option<Self> {
        match self {
            Self::Process(_) | Self::Metrics { .. } => None,
            Self::Metric { source, .. } => Some(Self::Metrics { source }),
            Self::Thread(thread) => Some(Self::Process(thread.process())),
            Self::Ranges(process)
            | Self::Stream { process, .. }
            | Self::GpuEvents { process, .. }
            | Self::Memory { process, .. } => Some(Self::Process(process)),
        }
    }
}

/// The names that the trace gives to processes, threads, streams, GPUs and metrics.
pub(super) struct TrackNames {
    tracks: FxHashMap<PerfettoTrack, String>,
    streams: FxHashMap<(ProcessId, u32), String>,
    gpus: FxHashMap<u32, String>,
}

impl TrackNames {
    pub fn load(trace: &dyn Trace, strings: &Strings) -> Result<Self> {
        let mut tracks = FxHashMap::default();
        let processes = trace.rows::<process::Row>()?.into_iter();
        tracks.extend(processes.filter_map(|row| Some((PerfettoTrack::Process(row.process), row.name?))));
        let threads = trace.rows::<thread::Row>()?.into_iter();
        tracks.extend(threads.map(|row| (PerfettoTrack::Thread(row.thread), strings.text(row.name).to_owned())));
        tracks.extend(threads_named_by_the_program(trace)?);
        let metrics = trace.rows::<gpu_metric_name::Row>()?.into_iter();
        tracks.extend(metrics.map(|row| (PerfettoTrack::Metric { source: row.source, metric: row.metric }, row.name)));

        let streams = trace.rows::<resource_name::Row>()?.into_iter();
        let gpus = trace.rows::<gpu::Row>()?.into_iter();
        Ok(Self {
            tracks,
            streams: streams.filter_map(|row| Some(((row.process, row.stream?), row.name))).collect(),
            gpus: gpus.filter_map(|row| Some((row.device, row.name?))).collect(),
        })
    }

    /// Describes a track, except for its ids. Perfetto shows lanes that have the same name as one row.
    pub fn describe(&self, track: PerfettoTrack, lane: u32) -> TrackDescriptor {
        let given = self.tracks.get(&track).cloned();
        let mut described = TrackDescriptor::default();
        let name = match track {
            PerfettoTrack::Process(process) => {
                described.process = Some(ProcessDescriptor { pid: process.pid() as i32, process_name: given });
                return described;
            }
            PerfettoTrack::Thread(thread) if lane == 0 => {
                let (pid, tid) = (thread.pid() as i32, thread.tid().into());
                described.thread = Some(ThreadDescriptor { pid, tid, thread_name: given });
                return described;
            }
            PerfettoTrack::Thread(thread) => {
                format!("{} {} (overlapping)", given.as_deref().unwrap_or("Thread"), thread.tid())
            }
            PerfettoTrack::Ranges(_) => "NVTX start/end ranges".to_owned(),
            PerfettoTrack::Stream { process, device, stream } => {
                format!("GPU {device} stream {stream}{}", in_brackets(self.streams.get(&(process, stream))))
            }
            PerfettoTrack::GpuEvents { device, title, .. } => format!("GPU {device} {}", title.to_lowercase()),
            PerfettoTrack::Memory { device, .. } => {
                described.counter = Some(CounterDescriptor { unit: UNIT_BYTES });
                format!("GPU {device} memory in use")
            }
            PerfettoTrack::Metrics { source } => {
                let device = u32::from(source as u8);
                format!("GPU {device} metrics{}", in_brackets(self.gpus.get(&device)))
            }
            PerfettoTrack::Metric { metric, .. } => {
                described.counter = Some(CounterDescriptor::default());
                given.unwrap_or_else(|| format!("Metric {metric}"))
            }
        };
        TrackDescriptor { name: Some(name), ..described }
    }
}

fn in_brackets(name: Option<&String>) -> String {
    name.map_or_else(String::new, |name| format!(" ({name})"))
}

fn threads_named_by_the_program(trace: &dyn Trace) -> Result<Vec<(PerfettoTrack, String)>> {
    let parts =
        trace.map_batches(nvtx::TABLE, &[nvtx::EVENT_TYPE.name, nvtx::THREAD.name, nvtx::TEXT.name], |batch| {
            let (event_type, thread, text) =
                (batch.column(nvtx::EVENT_TYPE), batch.column(nvtx::THREAD), batch.text(nvtx::TEXT));
            let namings = (0..batch.len()).filter(|row| event_type.value(*row) == nvtx_event::THREAD_NAME);
            Vec::from_iter(
                namings.filter_map(|row| Some((PerfettoTrack::Thread(thread.value(row)), text.get(row)?.to_owned()))),
            )
        })?;
    Ok(parts.concat())
}
