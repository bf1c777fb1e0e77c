//! The rule `cuda_memcpy_async`: CUDA Async Memcpy with Pageable Memory.

use gpuscope_model::CallKind;
use gpuscope_model::codes::memory_kind::PAGEABLE;
use gpuscope_model::tables::memcpy;

use super::ExpertRule;
use super::blocking::{BlockingOps, COPY_COLUMNS, COPY_ENDS, runtime_call};
use super::scope::{self, RuleScope};
use crate::{Report, RequiredData, cuda};

pub static RULE: ExpertRule = ExpertRule {
    report: Report {
        name: "cuda_memcpy_async",
        title: "CUDA Async Memcpy with Pageable Memory",
        help: "The copies that were asked for with a cudaMemcpy*Async function, but read or wrote pageable host \
               memory. The longest come first.",
        options: scope::OPTIONS,
        columns: COPY_COLUMNS,
        needs: &[cuda::CALLS, RequiredData { what: "CUDA copies", any_of: &[memcpy::TABLE] }],
        run: |view, options| BLOCKING_OPS.rows(&RuleScope::new(view, options)?),
    },
    advice: "The driver has to pass pageable memory through a buffer of its own, so these copies can hold up the \
             caller and seldom overlap with kernels. Pin the host memory with cudaMallocHost or cudaHostRegister; in \
             PyTorch, use pin_memory=True.",
};

const BLOCKING_OPS: BlockingOps<2> = BlockingOps {
    table: memcpy::TABLE,
    kinds: COPY_ENDS,
    extra_columns: &[],
    is_blocking: |copies, row| COPY_ENDS.iter().any(|end| copies.column(*end).get(row) == Some(PAGEABLE)),
    is_caller: |name| runtime_call(name) == Some(CallKind::Copy { is_async: true }),
};
