//! The tables whose rows are drawn as slices on a timeline.
//!
//! The viewer and the Perfetto export both read [`EVENT_SOURCES`], so a new table needs one entry to appear in both.

use crate::codes::MEMSET_NAME;
use crate::tables::{
    api_call, context_switch, debug_range, dx12_call, gpu_page_fault, graph_run, graphics_work, kernel, memcpy, memset,
    mpi_call, nvtx, openacc_event, opengl_call, openmp_event, os_call, overhead, system_call, video_call, vulkan_call,
};
use crate::{Col, StringId, TableDef};

/// What the events of a table are, which decides their track. The viewer orders a thread's rows by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EventRole {
    /// NVTX ranges and marks. Only the `nvtx` table has this role.
    Annotation,
    /// CUDA calls, on the track of their thread. The correlation id links each to its GPU work.
    CudaCall,
    /// Other work of a thread, on the track of that thread.
    HostCall,
    /// Calls in which a thread may block in the operating system, on the track of that thread.
    OsCall,
    /// Context switches, of which a pair makes one slice. Only the `context_switch` table has this role.
    Scheduling,
    /// GPU work, on the track of its stream. The correlation id links it to the call that launched it.
    GpuWork,
    /// Events of a GPU that belong to no stream. Each table has a track of its own on each GPU.
    GpuEvent,
    /// Work and labels of a graphics interface. They have one track on each GPU, in the process of their thread.
    GraphicsWork,
}

impl EventRole {
    /// The columns that a table with this role must have. They place an event on its track, and link it to others.
    pub fn track_columns(self) -> &'static [&'static str] {
        match self {
            Self::Annotation => &["thread", "event_type"],
            Self::CudaCall => &["thread", "correlation"],
            Self::HostCall | Self::OsCall | Self::Scheduling => &["thread"],
            Self::GpuWork => &["process", "device", "stream", "correlation"],
            Self::GpuEvent => &["process", "device"],
            Self::GraphicsWork => &["thread", "device"],
        }
    }
}

/// Where the name of an event comes from.
#[derive(Clone, Copy, Debug)]
pub enum EventNaming {
    /// The first of these columns holds the name. The others stand in where it is empty.
    Columns(&'static [Col<StringId>]),
    /// All events of the table have this name.
    Constant(&'static str),
    /// The name states the direction of a copy, from the `copy_kind` column.
    CopyKind,
    /// The name is the registered string of an NVTX event, or else its text.
    NvtxText,
    /// The name states the CPU that a thread ran on.
    Cpu,
}

impl EventNaming {
    /// The columns that names are made from.
    pub fn columns(self) -> Vec<&'static str> {
        match self {
            Self::Columns(columns) => columns.iter().map(|column| column.name).collect(),
            Self::Constant(_) => Vec::new(),
            Self::CopyKind => vec![memcpy::COPY_KIND.name],
            Self::NvtxText => vec![nvtx::REGISTERED_TEXT.name, nvtx::TEXT.name],
            Self::Cpu => vec![context_switch::CPU.name],
        }
    }
}

/// A table of events, and how a timeline shows them.
#[derive(Debug)]
pub struct EventSource {
    pub table: &'static TableDef,
    /// What the events are called, in the title of their track and in the details of one event.
    pub title: &'static str,
    pub role: EventRole,
    pub naming: EventNaming,
    /// The columns that an export stores with each slice. The viewer reads the whole row from the trace.
    pub details: &'static [&'static str],
    pub in_viewer: bool,
    pub in_perfetto: bool,
    /// The name that the Perfetto export uses in place of an [`EventNaming::Constant`].
    pub perfetto_name: Option<&'static str>,
}

impl EventSource {
    const fn new(table: &'static TableDef, title: &'static str, role: EventRole, naming: EventNaming) -> Self {
        Self { table, title, role, naming, details: &[], in_viewer: true, in_perfetto: true, perfetto_name: None }
    }

    const fn with_details(self, details: &'static [&'static str]) -> Self {
        Self { details, ..self }
    }

    const fn with_perfetto_name(self, name: &'static str) -> Self {
        Self { perfetto_name: Some(name), ..self }
    }

    const fn viewer_only(self) -> Self {
        Self { in_perfetto: false, ..self }
    }

    const fn perfetto_only(self) -> Self {
        Self { in_viewer: false, ..self }
    }
}

const KERNEL_NAMES: &[Col<StringId>] = &[kernel::DEMANGLED_NAME, kernel::SHORT_NAME, kernel::MANGLED_NAME];
const KERNEL_DETAILS: &[&str] = &[
    "correlation",
    "grid_x",
    "grid_y",
    "grid_z",
    "block_x",
    "block_y",
    "block_z",
    "registers_per_thread",
    "static_shared_memory",
    "dynamic_shared_memory",
    "graph_node",
];
const NVTX_PAYLOADS: &[&str] =
    &["payload_u64", "payload_i64", "payload_f64", "payload_u32", "payload_i32", "payload_f32", "payload_json"];

/// Every table that is drawn as slices. Within one role, the viewer's rows have this order.
pub const EVENT_SOURCES: &[EventSource] =
    {
        use EventNaming::{Columns, Constant, CopyKind, Cpu, NvtxText};
        use EventRole::{Annotation, CudaCall, GpuEvent, GpuWork, GraphicsWork, HostCall, OsCall, Scheduling};
        &[
            EventSource::new(nvtx::TABLE, "NVTX", Annotation, NvtxText).with_details(NVTX_PAYLOADS),
            EventSource::new(api_call::TABLE, "CUDA API", CudaCall, Columns(&[api_call::NAME]))
                .with_details(&["correlation"]),
            EventSource::new(kernel::TABLE, "Kernel", GpuWork, Columns(KERNEL_NAMES)).with_details(KERNEL_DETAILS),
            EventSource::new(memcpy::TABLE, "Copy", GpuWork, CopyKind).with_details(&["correlation", "bytes"]),
            EventSource::new(memset::TABLE, "Memset", GpuWork, Constant(MEMSET_NAME)).with_details(&[
                "correlation",
                "bytes",
                "value",
            ]),
            EventSource::new(graph_run::TABLE, "Graph", GpuWork, Constant("[CUDA graph]"))
                .with_details(&["correlation", "graph"])
                .with_perfetto_name("[graph run]"),
            EventSource::new(gpu_page_fault::TABLE, "Page faults", GpuEvent, Constant("[gpu page fault]"))
                .with_details(&["faults", "address"])
                .perfetto_only(),
            EventSource::new(mpi_call::TABLE, "MPI", HostCall, Columns(&[mpi_call::NAME])).with_details(&[
                "size",
                "peer_rank",
                "root_rank",
                "tag",
            ]),
            EventSource::new(openmp_event::TABLE, "OpenMP", HostCall, Columns(&[openmp_event::NAME])),
            EventSource::new(openacc_event::TABLE, "OpenACC", HostCall, Columns(&[openacc_event::NAME]))
                .with_details(&["function", "source_line", "bytes"]),
            EventSource::new(graphics_work::TABLE, "Graphics", GraphicsWork, Columns(&[graphics_work::NAME]))
                .with_details(&["text", "correlation"]),
            EventSource::new(debug_range::TABLE, "Debug labels", HostCall, Columns(&[debug_range::TEXT])),
            EventSource::new(vulkan_call::TABLE, "Vulkan", HostCall, Columns(&[vulkan_call::NAME])),
            EventSource::new(opengl_call::TABLE, "OpenGL", HostCall, Columns(&[opengl_call::NAME])),
            EventSource::new(dx12_call::TABLE, "Direct3D 12", HostCall, Columns(&[dx12_call::NAME])).perfetto_only(),
            EventSource::new(video_call::TABLE, "Video", HostCall, Columns(&[video_call::NAME])),
            EventSource::new(os_call::TABLE, "OS runtime", OsCall, Columns(&[os_call::NAME])),
            EventSource::new(system_call::TABLE, "System calls", OsCall, Columns(&[system_call::NAME])),
            EventSource::new(overhead::TABLE, "Profiler overhead", HostCall, Columns(&[overhead::NAME]))
                .perfetto_only(),
            EventSource::new(context_switch::TABLE, "On a CPU", Scheduling, Cpu).viewer_only(),
        ]
    };

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tables;

    /// The tables that have times and are not drawn as slices, with the reason.
    const WITHOUT_SLICES: [(&str, &str); 7] = [
        ("allocation gpu_metric", "they are drawn as curves"),
        (
            "synchronization event_record graph_node process_group work_operator attributed_work",
            "they describe a call or kernel that has a slice",
        ),
        ("cpu_sample python_sample cpu_page_fault notice", "they are instants that reports sum up"),
        ("operator python_call description memory_event memory_sample", "reports and the diagnosis read them"),
        ("pause job_collective", "they are about the whole recording or job, and have no thread or GPU"),
        ("marker_call khr_debug", "`debug_range` and `graphics_work` have their ranges"),
        (
            "wddm_packet_start wddm_packet_stop network_metric",
            "only imported traces have them, and only reports read them",
        ),
    ];

    #[test]
    fn every_table_with_times_has_one_entry() {
        let exempt = WITHOUT_SLICES.iter().flat_map(|(names, _)| names.split(' '));
        let listed = Vec::from_iter(EVENT_SOURCES.iter().map(|source| source.table.name).chain(exempt));
        for table in tables::all() {
            let has_times = ["start", "timestamp"].iter().any(|name| table.column(name).is_some());
            assert_eq!(
                listed.iter().filter(|name| **name == table.name).count(),
                usize::from(has_times),
                "a table with times needs one entry in EVENT_SOURCES or WITHOUT_SLICES, and any other none: {}",
                table.name
            );
        }
        assert!(listed.iter().all(|name| tables::find(name).is_some()), "{listed:?}");
    }

    #[test]
    fn every_source_has_the_columns_that_its_entry_needs() {
        for EventSource { table, role, naming, details, .. } in EVENT_SOURCES {
            let times: &[&str] = if *role == EventRole::Scheduling { &["start"] } else { &["start", "duration"] };
            for name in [times, role.track_columns(), &naming.columns(), details].concat() {
                assert!(table.column(name).is_some(), "{} has no column {name}", table.name);
            }
        }
    }
}
