//! Joins the kernels of a timeline to their counters, where one file has both.

use gpuscope_findings::Finding;
use gpuscope_kernel::rules::{Bound, Diagnosis, LaunchAdvice};
use gpuscope_model::durations_differ;
use gpuscope_model::tables::rotation;
use gpuscope_timeline::{KernelCounters, KernelSummary, TimelineBound};

/// Gives each kernel that was measured its verdict and findings from counters, weighted by its time in the run.
pub(crate) fn add_counters(kernels: &mut [KernelSummary], diagnoses: &[Diagnosis]) {
    for advised in diagnoses.iter().flat_map(|diagnosis| &diagnosis.launches) {
        let launch = advised.launch;
        let undisturbed = launch.metrics.number(rotation::UNDISTURBED);
        let expected = undisturbed.or(launch.duration()).unwrap_or(0.0) as i64;
        let is_same = |kernel: &&mut KernelSummary| {
            (kernel.mangled_name.as_ref(), Some(kernel.grid), Some(kernel.block))
                == (Some(&launch.row.mangled_name), launch.grid(), launch.block())
        };
        let nearest = kernels.iter_mut().filter(is_same).min_by_key(|kernel| kernel.duration_ns.abs_diff(expected));
        // Launches that were measured as two groups may be one group in the timeline.
        let is_better =
            |kernel: &&mut KernelSummary| kernel.counters.is_none() || !durations_differ(kernel.duration_ns, expected);
        nearest.filter(is_better).into_iter().for_each(|kernel| add_advice(kernel, advised));
    }
}

fn add_advice(kernel: &mut KernelSummary, LaunchAdvice { launch, advice }: &LaunchAdvice) {
    let rotation = launch.rotation();
    kernel.counters = Some(KernelCounters {
        launch: launch.row.launch,
        isolated_ns: launch.duration(),
        verdict: advice.verdict(),
        rotation,
    });
    if rotation.is_some_and(|rotation| rotation.work_varies) {
        return;
    }
    kernel.bound = match advice.bound {
        Bound::Memory => TimelineBound::Memory,
        Bound::Compute => TimelineBound::Compute,
        Bound::Latency => TimelineBound::Latency,
        Bound::Unknown => return,
    };
    // A timeline rule's finding stays only if the kernel rule of that id lacked the counters to run.
    kernel.findings.retain(|finding| advice.unchecked.values().flatten().any(|rule| *rule == finding.rule));
    kernel.findings.sort_by(|a, b| b.at_stake_ns.total_cmp(&a.at_stake_ns));
    let weighted = advice.findings.iter().map(|finding| Finding {
        speedup: (100.0 * finding.speedup).round() / 100.0,
        at_stake_ns: (finding.saving() * kernel.total_ns).round(),
        ..finding.clone()
    });
    kernel.findings.splice(..0, weighted);
}
