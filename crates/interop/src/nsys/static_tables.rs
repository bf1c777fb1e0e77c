//! The tables of an export that do not depend on the trace.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};

use super::table::{NsysTable, TableOrigin};
use crate::sqlite::{Affinity, ColumnSchema, TableSchema};

/// The version of nsys's schema that the mapping follows. nsys refuses a file without one.
const SCHEMA_VERSION: [&str; 3] = ["3", "20", "3"];

/// The table `META_DATA_EXPORT`, which names the exporter and the schema version.
pub(super) fn export_metadata() -> NsysTable {
    let [major, minor, micro] = SCHEMA_VERSION;
    let facts = [
        ("EXPORT_PRODUCT_NAME", "gpuscope"),
        ("EXPORT_PRODUCT_VERSION", env!("CARGO_PKG_VERSION")),
        ("EXPORT_SCHEMA_VERSION", &SCHEMA_VERSION.join(".")),
        ("EXPORT_SCHEMA_VERSION_MAJOR", major),
        ("EXPORT_SCHEMA_VERSION_MINOR", minor),
        ("EXPORT_SCHEMA_VERSION_MICRO", micro),
    ];
    static_table(
        "META_DATA_EXPORT",
        [("name", texts(facts.map(|fact| fact.0))), ("value", texts(facts.map(|fact| fact.1)))],
    )
}

/// The `ENUM_*` tables for the codes that gpuscope's own traces hold.
pub(super) fn enumerations() -> impl Iterator<Item = NsysTable> {
    ENUMERATIONS.iter().map(|Enumeration { table, prefix, codes }| {
        let ids = Arc::new(Int64Array::from_iter_values(codes.iter().map(|(id, ..)| *id)));
        let names = texts(codes.iter().map(|(_, name, _)| format!("{prefix}{name}")));
        static_table(table, [("id", ids), ("name", names), ("label", texts(codes.iter().map(|(.., label)| label)))])
    })
}

fn texts(values: impl IntoIterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

fn static_table<const N: usize>(name: &str, columns: [(&str, ArrayRef); N]) -> NsysTable {
    let describe = |(name, array): &(&str, ArrayRef)| ColumnSchema {
        name: (*name).to_owned(),
        affinity: Affinity::of_type(array.data_type()),
        key: (*name == "id").into(),
    };
    let schema = TableSchema { name: name.to_owned(), columns: columns.iter().map(describe).collect() };
    NsysTable { schema, origin: TableOrigin::Static(columns.map(|(_, array)| array).into()), exists_if_empty: true }
}

/// One of nsys's `ENUM_*` tables.
struct Enumeration {
    table: &'static str,
    prefix: &'static str,
    /// The id, the name after the prefix, and the label. People's SQL matches on these, so they are spelled as nsys does.
    codes: &'static [(i64, &'static str, &'static str)],
}

const ENUMERATIONS: &[Enumeration] = &[
    Enumeration {
        table: "ENUM_NSYS_EVENT_TYPE",
        prefix: "",
        codes: &[
            (33, "NvtxCategory", "NvtxCategory"),
            (34, "NvtxMark", "NvtxMark"),
            (39, "NvtxThread", "NvtxThread"),
            (59, "NvtxPushPopRange", "NvtxPushPopRange"),
            (60, "NvtxStartEndRange", "NvtxStartEndRange"),
            (70, "NvtxtPushPopRange", "NvtxtPushPopRange"),
            (71, "NvtxtStartEndRange", "NvtxtStartEndRange"),
            (75, "NvtxDomainCreate", "NvtxDomainCreate"),
            (76, "NvtxDomainDestroy", "NvtxDomainDestroy"),
        ],
    },
    Enumeration {
        table: "ENUM_NSYS_EVENT_CLASS",
        prefix: "TRACE_PROCESS_EVENT_",
        codes: &[
            (0, "CUDA_RUNTIME", "CUDA runtime"),
            (1, "CUDA_DRIVER", "CUDA driver"),
            (27, "OS_RUNTIME", "OSRT runtime"),
            (28, "CUDNN", "cuDNN"),
            (29, "CUBLAS", "cuBLAS"),
            (67, "CUDABACKTRACE", "CUDA backtrace"),
            (77, "CUDA_GRAPH_NODE_CREATION", "CUDA graph node creation"),
        ],
    },
    Enumeration {
        table: "ENUM_CUDA_MEMCPY_OPER",
        prefix: "CUDA_MEMCPY_KIND_",
        codes: &[
            (0, "UNKNOWN", "Unknown"),
            (1, "HTOD", "Host-to-Device"),
            (2, "DTOH", "Device-to-Host"),
            (3, "HTOA", "Host-to-Array"),
            (4, "ATOH", "Array-to-Host"),
            (5, "ATOA", "Array-to-Array"),
            (6, "ATOD", "Array-to-Device"),
            (7, "DTOA", "Device-to-Array"),
            (8, "DTOD", "Device-to-Device"),
            (9, "HTOH", "Host-to-Host"),
            (10, "PTOP", "Peer-to-Peer"),
            (11, "UVM_HTOD", "Unified Host-to-Device"),
            (12, "UVM_DTOH", "Unified Device-to-Host"),
            (13, "UVM_DTOD", "Unified Device-to-Device"),
        ],
    },
    Enumeration {
        table: "ENUM_CUDA_MEM_KIND",
        prefix: "CUDA_MEMOPR_MEMORY_KIND_",
        codes: &[
            (0, "PAGEABLE", "Pageable"),
            (1, "PINNED", "Pinned"),
            (2, "DEVICE", "Device"),
            (3, "ARRAY", "Array"),
            (4, "MANAGED", "Managed"),
            (5, "DEVICE_STATIC", "Device Static"),
            (6, "MANAGED_STATIC", "Managed Static"),
            (7, "UNKNOWN", "Unknown"),
        ],
    },
    Enumeration {
        table: "ENUM_CUDA_DEV_MEM_EVENT_OPER",
        prefix: "CUDA_DEV_MEM_EVENT_OPR_",
        codes: &[(0, "ALLOCATION", "Allocation"), (1, "DEALLOCATION", "Deallocation")],
    },
    Enumeration {
        table: "ENUM_CUDA_KERNEL_LAUNCH_TYPE",
        prefix: "CUDA_KERNEL_LAUNCH_TYPE_",
        codes: &[
            (0, "UNKNOWN", "Unknown"),
            (1, "REGULAR", "Regular"),
            (2, "COOPERATIVE_SINGLE_DEVICE", "Coop Single Device"),
            (3, "COOPERATIVE_MULTI_DEVICE", "Coop Multi Device"),
        ],
    },
    Enumeration {
        table: "ENUM_CUDA_SHARED_MEM_LIMIT_CONFIG",
        prefix: "CUDA_SHARED_MEM_LIMIT_",
        codes: &[(0, "DEFAULT", "Default"), (1, "OPTIN", "Opt in")],
    },
    Enumeration {
        table: "ENUM_CUDA_UNIF_MEM_MIGRATION",
        prefix: "CUDA_UNIFIED_MEMORY_MIGRATION_CAUSE_",
        codes: &[
            (0, "UNKNOWN", "Unknown"),
            (1, "USER", "User prefetch"),
            (2, "COHERENCE", "Page fault"),
            (3, "PREFETCH", "Speculative prefecth"),
            (4, "EVICTION", "Eviction"),
            (5, "ACCESS_COUNTERS", "Access counters"),
        ],
    },
    Enumeration {
        table: "ENUM_CUDA_UNIF_MEM_ACCESS_TYPE",
        prefix: "CUDA_UNIFIED_MEMORY_ACCESS_TYPE_",
        codes: &[
            (0, "UNKNOWN", "Unknown"),
            (1, "READ", "Read"),
            (2, "WRITE", "Write"),
            (3, "ATOMIC", "Atomic"),
            (4, "PREFETCH", "Prefetch"),
        ],
    },
    Enumeration {
        table: "ENUM_CUDA_FUNC_CACHE_CONFIG",
        prefix: "CU_FUNC_CACHE_PREFER_",
        codes: &[(0, "NONE", "None"), (1, "SHARED", "Shared"), (2, "L1", "L1"), (3, "EQUAL", "Equal")],
    },
    Enumeration {
        table: "ENUM_CUPTI_STREAM_TYPE",
        prefix: "CUPTI_ACTIVITY_STREAM_CREATE_FLAG_",
        codes: &[
            (0, "UNKNOWN", "Unknown stream type"),
            (1, "DEFAULT", "Default stream"),
            (2, "NON_BLOCKING", "Non-blocking stream"),
            (3, "NULL", "Null stream"),
        ],
    },
    Enumeration {
        table: "ENUM_CUPTI_SYNC_TYPE",
        prefix: "CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_",
        codes: &[
            (0, "UNKNOWN", "Unknown"),
            (1, "EVENT_SYNCHRONIZE", "Event sync"),
            (2, "STREAM_WAIT_EVENT", "Stream wait sync"),
            (3, "STREAM_SYNCHRONIZE", "Stream sync"),
            (4, "CONTEXT_SYNCHRONIZE", "Context sync"),
        ],
    },
    Enumeration {
        table: "ENUM_DIAGNOSTIC_SEVERITY_LEVEL",
        prefix: "",
        codes: &[
            (0, "UnknownLevel", "Unknown"),
            (1, "Info", "Info"),
            (2, "Warning", "Warning"),
            (3, "Error", "Error"),
            (4, "Verbose", "Verbose"),
        ],
    },
    Enumeration {
        table: "ENUM_DIAGNOSTIC_SOURCE_TYPE",
        prefix: "",
        codes: &[
            (0, "UnknownSource", "Unknown source"),
            (1, "Injection", "Injection"),
            (2, "Daemon", "Daemon"),
            (3, "Analysis", "Analysis"),
        ],
    },
    Enumeration {
        table: "ENUM_DIAGNOSTIC_TIMESTAMP_SOURCE",
        prefix: "",
        codes: &[
            (0, "UnknownTimestamp", "Unknown timestamp"),
            (1, "TargetTimestamp", "Target timestamp"),
            (2, "HostTimestamp", "Host timestamp"),
        ],
    },
];
