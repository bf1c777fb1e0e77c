//! The names of the kernels, graphs and ranges that are measured.

use gpuscope_wire::counters::Workload;

/// Returns a kernel's symbol, or ncu's name for a graph or a range.
pub fn symbol_of(workload: &Workload) -> &str {
    match workload {
        Workload::Kernel { name, .. } => name,
        Workload::Graph => "graph",
        Workload::Range => "range",
    }
}

/// Returns a kernel's name without its namespace, template arguments and parameters.
pub fn short_name_of(workload: &Workload) -> String {
    gpuscope_cubin::KernelNames::from_symbol(symbol_of(workload)).short
}
