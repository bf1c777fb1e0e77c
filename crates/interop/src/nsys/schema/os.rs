//! The mapping of OS calls, profiler overhead, CPU samples and context switches.

use gpuscope_model::tables::{call_frame, context_switch, cpu_sample, os_call, overhead, stack_frame, system_call};

use crate::nsys::mapping::FillValue::{Constant, Null};
use crate::nsys::mapping::{ColumnMap, INTERVAL, TableMap, extra, same};

/// These columns have the same names in each table of calls.
pub(super) const CALL: [ColumnMap; 3] =
    [same("eventClass", os_call::EVENT_CLASS), same("globalTid", os_call::THREAD), same("nameId", os_call::NAME)];

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        TableMap::new("OSRT_API", os_call::TABLE).with(INTERVAL).with(CALL).with([
            same("returnValue", os_call::RETURN_VALUE),
            same("nestingLevel", os_call::NESTING_LEVEL),
            same("callchainId", os_call::CALLCHAIN),
        ]),
        TableMap::new("SYSCALL", system_call::TABLE)
            .with(INTERVAL)
            .with(CALL)
            .with([same("callchainId", system_call::CALLCHAIN)]),
        TableMap::new("PROFILER_OVERHEAD", overhead::TABLE).with(INTERVAL).with([
            same("globalTid", overhead::THREAD),
            same("nameId", overhead::NAME),
            extra("returnValue", Constant(0)),
        ]),
        TableMap::new("COMPOSITE_EVENTS", cpu_sample::TABLE).with([
            same("id", cpu_sample::ID),
            same("start", cpu_sample::START),
            same("cpu", cpu_sample::CPU),
            extra("threadState", Null),
            same("globalTid", cpu_sample::THREAD),
            same("cpuCycles", cpu_sample::CYCLES),
        ]),
        TableMap::new("SAMPLING_CALLCHAINS", stack_frame::TABLE).with([
            same("id", stack_frame::SAMPLE),
            same("symbol", stack_frame::SYMBOL),
            same("module", stack_frame::MODULE),
            extra("kernelMode", Null),
            extra("thumbCode", Null),
            same("unresolved", stack_frame::UNRESOLVED),
            extra("specialEntry", Null),
            same("originalIP", stack_frame::ADDRESS),
            extra("unwindMethod", Null),
            same("stackDepth", stack_frame::DEPTH),
        ]),
        TableMap::new("CUDA_CALLCHAINS", call_frame::TABLE).with([
            same("id", call_frame::STACK),
            same("symbol", call_frame::SYMBOL),
            same("module", call_frame::MODULE),
            same("unresolved", call_frame::UNRESOLVED),
            same("originalIP", call_frame::ADDRESS),
            same("stackDepth", call_frame::DEPTH),
            // nsys has no such column.
            same("line", call_frame::LINE),
        ]),
        TableMap::new("SCHED_EVENTS", context_switch::TABLE).with([
            same("start", context_switch::START),
            same("cpu", context_switch::CPU),
            same("isSchedIn", context_switch::IS_IN),
            same("globalTid", context_switch::THREAD),
            same("threadState", context_switch::STATE),
            extra("threadBlock", Null),
        ]),
    ]
}
