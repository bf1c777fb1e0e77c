//! The sources of the viewer's slices, which come from the model's list of event sources.

use std::borrow::Cow;

use gpuscope_engine::model::event_sources::{EVENT_SOURCES, EventRole, EventSource};
use gpuscope_engine::model::tables::{
    api_call, cpu_sample, kernel, memcpy, memset, mpi_call, nvtx, openacc_event, openmp_event, os_call, python_sample,
    system_call, video_call, vulkan_call,
};
use gpuscope_engine::model::{ProcessId, TableDef, ThreadId};

use crate::samples::StackKind;

/// Which slices of a table are meant. The `nvtx` table gives three kinds, and every other table one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum SliceKind {
    Event,
    NvtxMark,
    /// An NVTX range, from the start of the GPU work that it launched to the end of that work.
    NvtxProjection,
    /// A CPU sample. Samples are not among the model's sources, and sort after the context switches as a kind of those.
    Sample(StackKind),
}

/// Where a slice comes from. Sources sort in the order of a thread's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SliceSource {
    pub role: EventRole,
    /// The index in [`EVENT_SOURCES`].
    index: u8,
    kind: SliceKind,
}

impl SliceSource {
    /// One source for each table that the viewer shows, sorted.
    pub fn all() -> Vec<Self> {
        let shown = (0..).zip(EVENT_SOURCES).filter(|(_, source)| source.in_viewer);
        let mut all =
            Vec::from_iter(shown.map(|(index, source)| Self { role: source.role, index, kind: SliceKind::Event }));
        all.sort_unstable();
        all
    }

    /// The source of the marks in the same table.
    pub fn marks(self) -> Self {
        Self { kind: SliceKind::NvtxMark, ..self }
    }

    /// The source of the same table's ranges, projected onto the GPU.
    pub fn projections(self) -> Self {
        Self { kind: SliceKind::NvtxProjection, ..self }
    }

    /// The source of the NVTX ranges, projected onto the GPU.
    pub fn of_projections() -> Self {
        let index = EVENT_SOURCES.iter().take_while(|source| source.role != EventRole::Annotation).count() as u8;
        Self { role: EventRole::Annotation, index, kind: SliceKind::NvtxProjection }
    }

    /// The source of a thread's samples. `self` is that of its context switches.
    pub fn samples(self, kind: StackKind) -> Self {
        Self { kind: SliceKind::Sample(kind), ..self }
    }

    /// The kind of samples, if the slices are samples.
    pub fn stack_kind(self) -> Option<StackKind> {
        if let SliceKind::Sample(kind) = self.kind { Some(kind) } else { None }
    }

    /// The report that sums up these slices by name.
    pub fn summary_report(self) -> Option<&'static str> {
        let by_table = [
            (kernel::TABLE, "cuda_gpu_kern_sum"),
            (memcpy::TABLE, "cuda_gpu_mem_time_sum"),
            (memset::TABLE, "cuda_gpu_mem_time_sum"),
            (api_call::TABLE, "cuda_api_sum"),
            (nvtx::TABLE, "nvtx_sum"),
            (mpi_call::TABLE, "mpi_event_sum"),
            (openmp_event::TABLE, "openmp_sum"),
            (openacc_event::TABLE, "openacc_sum"),
            (vulkan_call::TABLE, "vulkan_api_sum"),
            (video_call::TABLE, "nvvideo_api_sum"),
            (os_call::TABLE, "osrt_sum"),
            (system_call::TABLE, "syscall_sum"),
        ];
        match self.kind {
            SliceKind::Event => by_table.into_iter().find(|(table, _)| self.is_table(table)).map(|(_, report)| report),
            SliceKind::NvtxProjection => Some("nvtx_gpu_proj_sum"),
            SliceKind::NvtxMark | SliceKind::Sample(_) => None,
        }
    }

    /// For NVTX ranges the source of their projections, and for projections that of their ranges.
    pub fn counterpart(self) -> Option<Self> {
        match self.kind {
            SliceKind::Event if self.role == EventRole::Annotation => Some(self.projections()),
            SliceKind::NvtxProjection => Some(Self { kind: SliceKind::Event, ..self }),
            SliceKind::Event | SliceKind::NvtxMark | SliceKind::Sample(_) => None,
        }
    }

    pub fn description(self) -> &'static EventSource {
        &EVENT_SOURCES[usize::from(self.index)]
    }

    pub fn table(self) -> &'static TableDef {
        match self.stack_kind() {
            Some(StackKind::Python) => python_sample::TABLE,
            Some(StackKind::Native) => cpu_sample::TABLE,
            None => self.description().table,
        }
    }

    pub fn is_table(self, table: &TableDef) -> bool {
        self.table().name == table.name
    }

    pub fn title(self) -> &'static str {
        match self.kind {
            SliceKind::Event => self.description().title,
            SliceKind::NvtxMark => "NVTX marks",
            SliceKind::NvtxProjection => "NVTX on the GPU",
            SliceKind::Sample(kind) => kind.title(),
        }
    }

    pub fn is_gpu_work(self) -> bool {
        self.role == EventRole::GpuWork
    }

    pub fn is_projection(self) -> bool {
        self.kind == SliceKind::NvtxProjection
    }

    pub fn is_on_gpu(self) -> bool {
        self.is_projection() || matches!(self.role, EventRole::GpuWork | EventRole::GpuEvent | EventRole::GraphicsWork)
    }
}

/// The slices that share one row of the viewer. Tracks sort in the order of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ViewerTrack {
    /// Slices on a GPU that belong to no stream, such as projected ranges.
    Gpu {
        device: u32,
        process: ProcessId,
        source: SliceSource,
    },
    Stream {
        device: u32,
        process: ProcessId,
        stream: u32,
    },
    Thread {
        thread: ThreadId,
        source: SliceSource,
    },
}

/// The name and source that many slices share. A slice holds only the number of its label.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SliceLabel<'s> {
    pub source: SliceSource,
    pub name: Cow<'s, str>,
}
