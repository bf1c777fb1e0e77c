//! The executions of XLA's compiled programs, from the ranges that XLA opens around them.

use gpuscope_model::ThreadId;
use gpuscope_stats::cuda::LaunchedOp;
use gpuscope_stats::nvtx::NvtxRanges;

/// One execution of a program on the host.
pub struct XlaExecution<'v> {
    thread: ThreadId,
    pub start: i64,
    end: i64,
    /// The name of the program, such as `jit_step` or `jit_add`.
    pub name: &'v str,
}

/// All executions, sorted by thread and then by start.
pub struct XlaPrograms<'v>(Vec<XlaExecution<'v>>);

/// Reads the name from `XlaModule:#hlo_module=jit_step,program_id=7#`, or from `jit_step:XLA GPU module` in JAX's own
/// traces.
fn program_name(range: &str) -> Option<&str> {
    let fields = range.strip_prefix("XlaModule:#").and_then(|fields| fields.split_once("hlo_module="));
    fields.and_then(|(_, rest)| rest.split([',', '#']).next()).or_else(|| range.strip_suffix(":XLA GPU module"))
}

impl<'v> XlaPrograms<'v> {
    pub fn new(ranges: &'v NvtxRanges) -> Self {
        let mut executions = Vec::from_iter(ranges.all.iter().filter_map(|range| {
            let name = program_name(ranges.text(range))?;
            Some(XlaExecution { thread: range.thread, start: range.start, end: range.end, name })
        }));
        executions.sort_by_key(|execution| (execution.thread, execution.start));
        Self(executions)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the execution that launched an op.
    pub fn around(&self, op: &LaunchedOp) -> Option<&XlaExecution<'v>> {
        let earlier = &self.0[..self.0.partition_point(|own| (own.thread, own.start) <= (op.thread, op.called))];
        earlier.last().filter(|own| own.thread == op.thread && op.called <= own.end)
    }
}
