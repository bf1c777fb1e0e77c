//! The rule `cuda_memcpy_sync`: CUDA Synchronous Memcpy.

use gpuscope_model::codes::copy_kind::HOST_TO_DEVICE;
use gpuscope_model::tables::memcpy::{BYTES, COPY_KIND, DESTINATION_DEVICE, SOURCE_DEVICE, TABLE};
use gpuscope_model::{Batch, CallKind};

use super::ExpertRule;
use super::blocking::{BlockingOps, COPY_COLUMNS, COPY_ENDS, runtime_call};
use super::scope::{self, RuleScope};
use crate::{Report, RequiredData, cuda};

pub static RULE: ExpertRule = ExpertRule {
    report: Report {
        name: "cuda_memcpy_sync",
        title: "CUDA Synchronous Memcpy",
        help: "The copies that were made by a cudaMemcpy function without Async, the longest first. It passes over \
               uploads of at most 64,000 bytes, and copies that name one device at both ends, as the host need not \
               wait for those.",
        options: scope::OPTIONS,
        columns: COPY_COLUMNS,
        needs: &[cuda::CALLS, RequiredData { what: "CUDA copies", any_of: &[TABLE] }],
        run: |view, options| BLOCKING_OPS.rows(&RuleScope::new(view, options)?),
    },
    advice: "A thread that waits for a copy launches nothing, so the GPU may run dry behind it. Use the Async form of \
             the function with pinned memory, and wait only where the data is needed.",
};

const BLOCKING_OPS: BlockingOps<2> = BlockingOps {
    table: TABLE,
    kinds: COPY_ENDS,
    extra_columns: &[COPY_KIND.name, SOURCE_DEVICE.name, DESTINATION_DEVICE.name],
    is_blocking,
    is_caller: |name| runtime_call(name) == Some(CallKind::Copy { is_async: false }),
};

fn is_blocking(copies: &Batch, row: usize) -> bool {
    const SMALL: i64 = 64_000;
    let small_upload =
        copies.column(COPY_KIND).value(row) == HOST_TO_DEVICE && copies.column(BYTES).value(row) <= SMALL;
    let (source, destination) = (copies.column(SOURCE_DEVICE).get(row), copies.column(DESTINATION_DEVICE).get(row));
    let within_device = source.is_some() && (destination.is_none() || destination == source);
    !small_upload && !within_device
}
