//! Converts the events of a GPU's streams to kernels, copies and memsets.

use gpuscope_model::codes::{copy_kind, memory_kind};
use gpuscope_model::tables::{kernel, memcpy, memset};

use super::event::{XlaEvent, detail};
use crate::Result;
use crate::builder::TraceBuilder;

/// Adds an event of a stream, and returns the index of its work. It returns `None` for an event that is no work.
pub(super) fn add(builder: &mut TraceBuilder, device: u32, stream: u32, event: &XlaEvent) -> Result<Option<usize>> {
    let stats = &event.stats;
    macro_rules! row {
        ($table:ident, $($rest:tt)*) => {
            $table::Row {
                start: event.times.0,
                duration: event.times.1,
                device,
                stream,
                context: stats.id("context_id").unwrap_or(0),
                correlation: stats.id("correlation_id"),
                graph_node: stats.integer("cuda_graph_node_id").filter(|node| *node != 0),
                $($rest)*
                ..Default::default()
            }
        };
    }
    let bytes = |details| detail(details, "size").or(detail(details, "num_bytes")).and_then(|bytes| bytes.parse().ok());
    let details = |name, prefix| {
        stats.text(name).or((event.name.starts_with(prefix) && !stats.has("kernel_details")).then_some(""))
    };
    let work = if let Some(details) = details("memcpy_details", "Memcpy") {
        let copy_kind = copy_kind_of(event.name);
        builder.add_copy(row!(
            memcpy,
            copy_kind,
            bytes: bytes(details).unwrap_or(0),
            source_kind: detail(details, "kind_src").map(memory_kind_of),
            destination_kind: detail(details, "kind_dst").map(memory_kind_of),
            destination_device: detail(details, "dest").filter(|_| copy_kind == copy_kind::PEER_TO_PEER).and_then(|id| id.parse().ok()),
        ))
    } else if let Some(details) = details("memset_details", "Memset") {
        builder.add_memset(
            row!(memset, bytes: bytes(details).unwrap_or(0), memory_kind: detail(details, "kind").map(memory_kind_of),),
        )
    } else if stats.has("kernel_details") || is_plain_kernel(event) {
        let details = stats.text("kernel_details").unwrap_or_default();
        let number = |keys: &[&str]| keys.iter().find_map(|key| detail(details, key)?.parse().ok()).unwrap_or(0);
        let dimensions = |key| -> [u32; 3] {
            let mut sizes = detail(details, key).unwrap_or_default().split(',');
            std::array::from_fn(|_| sizes.next().and_then(|size| size.parse().ok()).unwrap_or(0))
        };
        let ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]) = (dimensions("grid"), dimensions("block"));
        builder.add_kernel(
            event.name,
            row!(
                kernel, grid_x, grid_y, grid_z, block_x, block_y, block_z,
                registers_per_thread: number(&["regs"]),
                static_shared_memory: number(&["static_shared", "shm", "group_mem"]),
                dynamic_shared_memory: number(&["dynamic_shared"]),
                graph: stats.id("cuda_graph_id").filter(|graph| *graph != 0),
            ),
        )
    } else {
        return Ok(None);
    };
    work.map(Some)
}

/// Whether an event without the details of a kernel is one, and no allocation, migration or overhead of the profiler.
fn is_plain_kernel(event: &XlaEvent) -> bool {
    event.stats.has("correlation_id")
        && !event.stats.0.iter().any(|(name, _)| name.ends_with("_details"))
        && !event.name.starts_with("UnifiedMemory")
}

/// The kind of a copy with a name such as `MemcpyH2D`.
fn copy_kind_of(name: &str) -> u32 {
    match name.strip_prefix("Memcpy").and_then(|direction| direction.get(..3)) {
        Some("H2D") => copy_kind::HOST_TO_DEVICE,
        Some("D2H") => copy_kind::DEVICE_TO_HOST,
        Some("D2D") => copy_kind::DEVICE_TO_DEVICE,
        Some("P2P") => copy_kind::PEER_TO_PEER,
        _ => copy_kind::UNKNOWN,
    }
}

/// The kind of memory with a name such as `pinned` or `device_static`.
fn memory_kind_of(name: &str) -> u32 {
    let is_named =
        |kind: &u32| memory_kind::label(*kind).is_some_and(|label| label.eq_ignore_ascii_case(&name.replace('_', " ")));
    (0..memory_kind::UNKNOWN).find(is_named).unwrap_or(memory_kind::UNKNOWN)
}
