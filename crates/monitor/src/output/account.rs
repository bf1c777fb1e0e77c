//! The sentences and the step times that come with dumps and with the summary.

use gpuscope_model::ProcessId;
use gpuscope_model::tables::step_time;
use gpuscope_record::MemorySample;
use gpuscope_stats::readable::{binary_size, count, factor, percent};
use gpuscope_wire::monitor::Detail;

use crate::hang::HangDiagnosis;
use crate::overhead::governor::Governor;
use crate::process::{FailedAllocation, MonitoredProcess};
use crate::steps::cause::{SlowCause, describe_place};
use crate::steps::step::Step;
use crate::time::{MILLISECOND, readable};

/// A hang's account has this many suspects and groups of processes. `analyze` shows all.
const MAX_LISTED: usize = 4;
/// An older Python sample says nothing about a failed allocation.
const MAX_SAMPLE_AGE: u64 = 100 * MILLISECOND;

pub fn slow_step(process: &MonitoredProcess, step: &Step, median: u64, cause: &SlowCause) -> Vec<String> {
    let (name, time, usual) = (process.name(), readable(step.duration()), step.count * median);
    let steps = match step.count {
        1 => format!("step {}", count(step.number as f64)),
        steps => format!("{steps} steps from step {}", count(step.number as f64)),
    };
    let headline = format!(
        "{name}: {steps} took {time}, {} the usual {}.",
        factor(step.duration() as f64 / usual as f64),
        readable(usual)
    );
    [headline].into_iter().chain(cause.sentences.iter().cloned()).collect()
}

/// `gpus` has the first and the latest sample of each GPU's memory.
pub fn out_of_memory<'a>(
    process: &MonitoredProcess,
    failed: &FailedAllocation,
    gpus: impl Iterator<Item = &'a [MemorySample; 2]>,
) -> Vec<String> {
    let place = failed.origin.as_ref().map(|origin| format!(", at {}", describe_place(origin)));
    let mut lines = vec![format!(
        "{} could not allocate {}{}",
        process.name(),
        binary_size(failed.bytes as i64),
        place.unwrap_or(".".to_owned())
    )];
    // The thread of a backward pass has no Python stack of its own.
    let sample = process.steps.last_sample_in(failed.time.saturating_sub(MAX_SAMPLE_AGE)..failed.time);
    let sample = sample.filter(|_| failed.origin.is_none());
    lines
        .extend(sample.map(|frame| format!("In the last sample before that, Python was at {}", describe_place(frame))));
    lines.extend(gpus.map(|[first, last]| {
        let [used, free, before] = [last.used, last.free, first.used].map(|bytes| binary_size(bytes as i64));
        format!(
            "GPU {} had {used} in use and {free} free, and {before} in use {} before.",
            last.device,
            readable(last.end - first.end)
        )
    }));
    lines.push("To see who holds the memory, run the program under `gpuscope profile --memory`.".to_owned());
    lines
}

pub fn crash(process: &MonitoredProcess) -> Vec<String> {
    let headline = format!("{} ended without running its exit handlers.", process.name());
    [headline].into_iter().chain(last_launch(process)).collect()
}

/// What a process that has ended did last.
pub fn last_launch(process: &MonitoredProcess) -> Option<String> {
    Some(format!("{}: its last recorded launch was {}.", process.name(), process.last_launched.as_ref()?.readable()))
}

pub fn hang(diagnosis: &HangDiagnosis) -> Vec<String> {
    let suspects = diagnosis.suspects.iter().take(MAX_LISTED).map(|suspect| suspect.message.clone());
    let groups = diagnosis.groups().into_iter().take(MAX_LISTED);
    suspects.chain(groups.map(|(name, sentences, _)| format!("{name}: {}", sentences.join(" ")))).collect()
}

/// A sentence for each loop that has a hundredth of a process's time.
pub fn loops(process: &MonitoredProcess) -> Vec<String> {
    let all = process.steps.loops.iter().map(|record| record.summary.total()).sum::<u64>();
    let mut loops = Vec::from_iter(process.steps.loops.iter().filter(|record| record.summary.total() > all / 100));
    loops.sort_by_key(|record| record.number);
    let label = |number| if loops.len() > 1 { format!(", loop {number}") } else { String::new() };
    loops
        .iter()
        .map(|record| format!("{}{}: {}", process.name(), label(record.number), record.summary.describe()))
        .collect()
}

pub fn step_times(process: &MonitoredProcess) -> impl Iterator<Item = step_time::Row> {
    let id = ProcessId::local(process.pid);
    process.steps.loops.iter().flat_map(move |record| {
        record.summary.rows().map(move |row| step_time::Row { process: id, loop_number: record.number, ..row.clone() })
    })
}

/// What monitoring has cost, and what it has recorded for that.
pub fn overhead(governor: &Governor) -> Option<String> {
    let [calls, kernels] = [Detail::Calls, Detail::Kernels].map(|detail| governor.share_with(detail));
    let recorded = match governor.budget_for_kernels() {
        _ if governor.share_with(Detail::Steps) == 0.0 => return None,
        Some(budget) => format!(
            "It recorded every launch in {} of the time, and no kernels; those need --overhead {:.0}.",
            percent(calls),
            (120.0 * budget).ceil().min(25.0)
        ),
        None => format!("It traced kernels in {} of the time.", percent(kernels)),
    };
    Some(format!("Monitoring has cost an estimated {:.2}%. {recorded}", 100.0 * governor.overhead()))
}
