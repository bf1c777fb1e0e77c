//! The report `um_total_sum`: Unified Memory Totals Summary.

use crate::unified_memory::{self, PageTraffic};
use crate::{Column, Report, ReportOptions, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "um_total_sum",
    title: "Unified Memory Totals Summary",
    help: "All migrations and page faults of unified memory in one row. Page faults are recorded only with \
           --cuda-um-cpu-page-faults and --cuda-um-gpu-page-faults. The range of addresses is given when there are \
           migrations in both directions and faults on both sides.",
    options: &[],
    columns: &[&[
        Column::new("Total HtoD Migration Size", Unit::Bytes, "Moved from the host to a GPU"),
        Column::new("Total DtoH Migration Size", Unit::Bytes, "Moved from a GPU to the host"),
        Column::new("Total CPU Page Faults", Unit::Count, "The recorded faults of the CPU"),
        Column::new("Total GPU PageFaults", Unit::Count, "The recorded faults of the GPUs"),
        Column::new("Minimum Virtual Address", Unit::Address, "The lowest address involved").with_detail(1),
        Column::new("Maximum Virtual Address", Unit::Address, "The highest address involved").with_detail(1),
    ]],
    needs: &[unified_memory::ACTIVITY],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let pages = unified_memory::by_address(view)?;
    let PageTraffic { bytes_to_device, bytes_to_host, cpu_faults, gpu_faults, .. } =
        pages.values().copied().fold(PageTraffic::default(), PageTraffic::plus);
    let has_range = [bytes_to_device, bytes_to_host, cpu_faults, gpu_faults].iter().all(Option::is_some);
    let addresses = || pages.keys().flatten().copied().filter(|_| has_range);
    let row = cells![
        bytes_to_device,
        bytes_to_host,
        cpu_faults.unwrap_or(0),
        gpu_faults,
        addresses().min(),
        addresses().max()
    ];
    Ok(Rows::from_iter([row]))
}
