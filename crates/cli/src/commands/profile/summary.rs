//! Prints the summary at the end of a recording.

use gpuscope_engine::RunSummary;
use gpuscope_engine::stats::{Cell, Unit};

use crate::launching::shell_word;
use crate::message;
use crate::reporting::loss::describe_loss;
use crate::table::format_cell;

/// Prints what a report holds and lacks, and suggests `next_command` for it.
pub fn print(summary: &RunSummary, next_command: &str) {
    let Some(path) = &summary.path else { return };
    let readable = |value: u64, unit| format_cell(&Cell::Int(value as i64), unit, None).trim_end().to_owned();
    let counts = summary.counts;
    let counted = [
        (counts.processes, "process", "processes", true),
        (counts.kernels, "kernel", "kernels", counts.graphics_calls == 0),
        (counts.graph_runs, "graph launch", "graph launches", false),
        (counts.copies, "copy", "copies", false),
        (counts.memsets, "memset", "memsets", false),
        (counts.api_calls, "API call", "API calls", false),
        (counts.nvtx_events, "NVTX event", "NVTX events", false),
        (counts.operators, "operator call", "operator calls", false),
        (counts.os_calls, "OS runtime call", "OS runtime calls", false),
        (counts.system_calls, "system call", "system calls", false),
        (counts.mpi_calls, "MPI event", "MPI events", false),
        (counts.openmp_events, "OpenMP event", "OpenMP events", false),
        (counts.openacc_events, "OpenACC event", "OpenACC events", false),
        (counts.graphics_calls, "graphics call", "graphics calls", false),
        (counts.graphics_ranges, "graphics range on a GPU", "graphics ranges on a GPU", false),
        (counts.video_calls, "video call", "video calls", false),
        (counts.cpu_samples, "CPU sample", "CPU samples", false),
        (counts.python_samples, "Python sample", "Python samples", false),
        (counts.context_switches, "context switch", "context switches", false),
        (counts.gpu_samples, "sample of GPU metrics", "samples of GPU metrics", false),
        (counts.profiled_launches, "kernel's counters", "kernels' counters", false),
    ];
    let counted = counted.iter().filter(|(count, .., always)| *count > 0 || *always);
    let counted: Vec<String> = counted
        .map(|(count, one, many, _)| {
            format!("{} {}", readable(*count, Unit::Count), if *count == 1 { one } else { many })
        })
        .collect();
    let duration = readable(summary.duration.as_nanos() as u64, Unit::Duration);
    message::note(format_args!("recorded {} in {duration}", counted.join(", ")));

    let losses = describe_loss(&summary.loss);
    losses.iter().for_each(message::warning);
    let whole = match (losses.is_empty() && counts.processes > 0, summary.may_lack_processes) {
        (true, false) => ", nothing lost",
        (true, true) => ", no known loss; a child that ran for only milliseconds may have gone unseen",
        (false, _) => "",
    };
    message::note(format_args!("wrote {} ({}{whole})", path.display(), readable(summary.bytes, Unit::Bytes)));
    if counts.processes > 0 {
        message::note(format_args!("next: gpuscope {next_command} {}", shell_word(&path.to_string_lossy())));
    }
}
