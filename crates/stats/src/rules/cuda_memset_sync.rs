//! The rule `cuda_memset_sync`: CUDA Synchronous Memset.

use gpuscope_model::CallKind;
use gpuscope_model::codes::memory_kind::{MANAGED, PINNED};
use gpuscope_model::tables::memset::{MEMORY_KIND, TABLE};

use super::ExpertRule;
use super::blocking::{BlockingOps, LOCATION_COLUMNS, TIME_COLUMNS, runtime_call};
use super::scope::{self, RuleScope};
use crate::{Column, Report, RequiredData, Unit, cuda};

pub static RULE: ExpertRule = ExpertRule {
    report: Report {
        name: "cuda_memset_sync",
        title: "CUDA Synchronous Memset",
        help: "The memsets of pinned or managed memory that were made by a cudaMemset function without Async, the \
               longest first.",
        options: scope::OPTIONS,
        columns: &[&TIME_COLUMNS, &[Column::new("Memory Kind", Unit::None, "Pinned or Managed")], &LOCATION_COLUMNS],
        needs: &[cuda::CALLS, RequiredData { what: "CUDA memsets", any_of: &[TABLE] }],
        run: |view, options| BLOCKING_OPS.rows(&RuleScope::new(view, options)?),
    },
    advice: "The host can see this memory, so the call returns only when the GPU has filled it. Use cudaMemsetAsync on \
             the stream that needs the result.",
};

const BLOCKING_OPS: BlockingOps<1> = BlockingOps {
    table: TABLE,
    kinds: [MEMORY_KIND],
    extra_columns: &[],
    is_blocking: |memsets, row| matches!(memsets.column(MEMORY_KIND).get(row), Some(PINNED | MANAGED)),
    is_caller: |name| runtime_call(name) == Some(CallKind::Memset) && !name.contains("Async"),
};
