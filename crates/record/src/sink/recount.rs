//! Counts what a file holds when its writing has failed, as the recorder's own counts include what never reached it.

use std::path::Path;

use gpuscope_format::Reader;
use gpuscope_model::codes::nvtx_event::{MARK, PUSH_POP_RANGE, START_END_RANGE};
use gpuscope_model::tables::{self, context_switch, gpu_metric, nvtx, process};
use gpuscope_model::{Loss, Row, Trace};
use rustc_hash::FxHashSet;

use crate::EventCounts;

/// Returns the counts and losses of a file, or `None` if it cannot be read.
pub fn recount(path: &Path) -> Option<(EventCounts, Loss)> {
    let reader = Reader::open(path).ok()?;
    macro_rules! rows {
        ($table:ident) => {
            reader.row_count(tables::$table::Row::TABLE.name)
        };
    }
    let mut processes = FxHashSet::default();
    let mut last_sample = None;
    let counts = EventCounts {
        processes: count(&reader, |row: process::Row| processes.insert(row.process))?,
        kernels: rows!(kernel),
        graph_runs: rows!(graph_run),
        copies: rows!(memcpy),
        memsets: rows!(memset),
        api_calls: rows!(api_call),
        nvtx_events: count(&reader, |row: nvtx::Row| {
            matches!(row.event_type, MARK | PUSH_POP_RANGE | START_END_RANGE)
        })?,
        operators: rows!(operator),
        os_calls: rows!(os_call),
        system_calls: rows!(system_call),
        mpi_calls: rows!(mpi_call),
        openmp_events: rows!(openmp_event),
        openacc_events: rows!(openacc_event),
        graphics_calls: rows!(vulkan_call) + rows!(opengl_call),
        graphics_ranges: rows!(graphics_work),
        video_calls: rows!(video_call),
        cpu_samples: rows!(cpu_sample),
        python_samples: rows!(python_sample),
        context_switches: count(&reader, |row: context_switch::Row| row.is_in != 0)?,
        // The rows of one sample are adjacent.
        gpu_samples: count(&reader, |row: gpu_metric::Row| {
            last_sample.replace((row.source, row.start)) != Some((row.source, row.start))
        })?,
        profiled_launches: rows!(profiled_launch),
    };
    Some((counts, Loss::load(&reader).ok()?))
}

/// Counts the matching rows, reading one frame at a time.
fn count<R: Row>(trace: &dyn Trace, mut is_counted: impl FnMut(R) -> bool) -> Option<u64> {
    let mut total = 0;
    for part in 0..trace.part_count(R::TABLE.name) {
        let batch = trace.batch(R::TABLE, part, &R::TABLE.column_names()).ok()?;
        total += R::from_batch(&batch).into_iter().map(|row| u64::from(is_counted(row))).sum::<u64>();
    }
    Some(total)
}
