//! The report `um_sum`: Unified Memory Analysis Summary.

use std::cmp::Reverse;

use crate::unified_memory::{self, PageTraffic};
use crate::{Column, Report, ReportOption, ReportOptions, Result, Rows, Unit, View, cells};

const ROWS: ReportOption = ReportOption::number("rows", 10, "The most rows to show; -1 for all");

pub static REPORT: Report = Report {
    name: "um_sum",
    title: "Unified Memory Analysis Summary",
    help: "Migrations and page faults of unified memory for each address at which they began, with the fastest \
           migrations first. An address that moves in both directions again and again is shared between the CPU and \
           a GPU, and may gain from cudaMemAdvise or cudaMemPrefetchAsync.",
    options: &[ROWS],
    columns: &[&[
        Column::new("Virtual Address", Unit::Address, "The first byte of the pages"),
        Column::new("HtoD Migration size", Unit::Bytes, "Moved from the host to a GPU"),
        Column::new("DtoH Migration size", Unit::Bytes, "Moved from a GPU to the host"),
        Column::new("CPU Page Faults", Unit::Count, "Faults of the CPU at this address"),
        // nsys's heading starts with this space.
        Column::new(" GPU Page Faults", Unit::Count, "Faults of the GPUs at this address"),
        Column::new("Migration Throughput", Unit::BytesPerSecond, "The bytes of both directions over their time"),
    ]],
    needs: &[unified_memory::ACTIVITY],
    run,
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let mut pages = Vec::from_iter(unified_memory::by_address(view)?);
    pages.sort_by_cached_key(|(address, traffic)| (Reverse(throughput(traffic)), tie_rank(traffic), *address));
    pages.truncate(options.limit(&ROWS));
    Ok(Rows::lazy(pages.len(), pages, |pages, index, row| {
        let (address, traffic) = &pages[index];
        let PageTraffic { bytes_to_device, bytes_to_host, cpu_faults, gpu_faults, .. } = *traffic;
        row.extend(cells![*address, bytes_to_device, bytes_to_host, cpu_faults, gpu_faults, throughput(traffic)]);
    }))
}

/// As in nsys, the bytes times the whole number of times that their migrations fit into a second.
fn throughput(traffic: &PageTraffic) -> Option<i64> {
    let bytes = traffic.bytes_to_device.unwrap_or(0).saturating_add(traffic.bytes_to_host.unwrap_or(0));
    Some(bytes.saturating_mul(1_000_000_000_i64.checked_div(traffic.migration_time)?))
}

/// nsys's order among equal throughputs, which decides what the limit cuts off.
fn tie_rank(traffic: &PageTraffic) -> Option<usize> {
    [traffic.cpu_faults, traffic.gpu_faults, traffic.bytes_to_host, traffic.bytes_to_device]
        .iter()
        .position(Option::is_some)
}
