//! The sources of the viewer's slices, which come from the model's list of event sources.

use std::borrow::Cow;

use gpuscope_engine::model::event_sources::{EVENT_SOURCES, EventRole, EventSource};
use gpuscope_engine::model::{ProcessId, TableDef, ThreadId};

/// Which slices of a table are meant. The `nvtx` table gives three kinds, and every other table one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum SliceKind {
    Event,
    NvtxMark,
    /// An NVTX range, from the start of the GPU work that it launched to the end of that work.
    NvtxProjection,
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

    /// For NVTX ranges the source of their projections, and for projections that of their ranges.
    pub fn counterpart(self) -> Option<Self> {
        match self.kind {
            SliceKind::Event if self.role == EventRole::Annotation => Some(self.projections()),
            SliceKind::NvtxProjection => Some(Self { kind: SliceKind::Event, ..self }),
            SliceKind::Event | SliceKind::NvtxMark => None,
        }
    }

    pub fn description(self) -> &'static EventSource {
        &EVENT_SOURCES[usize::from(self.index)]
    }

    pub fn table(self) -> &'static TableDef {
        self.description().table
    }

    pub fn is_table(self, table: &TableDef) -> bool {
        self.table().name == table.name
    }

    pub fn title(self) -> &'static str {
        match self.kind {
            SliceKind::Event => self.description().title,
            SliceKind::NvtxMark => "NVTX marks",
            SliceKind::NvtxProjection => "NVTX on the GPU",
        }
    }

    pub fn is_gpu_work(self) -> bool {
        self.role == EventRole::GpuWork
    }

    pub fn is_projection(self) -> bool {
        self.kind == SliceKind::NvtxProjection
    }

    pub fn is_on_gpu(self) -> bool {
        self.is_projection() || matches!(self.role, EventRole::GpuWork | EventRole::GpuEvent)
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
