//! Joins the kernels of a timeline to their counters, where one file has both.

use gpuscope_findings::Finding;
use gpuscope_kernel::rules::{Bound, Diagnosis, LaunchAdvice};
use gpuscope_model::durations_differ;
use gpuscope_model::tables::rotation;
use gpuscope_timeline::{KernelCounters, KernelSummary, TimelineBound};

/// Counters lengthen a launch by about this many nanoseconds.
const MEASURING_NS: i64 = 2_000;

/// Gives each kernel that was measured its verdict and findings from counters, weighted by its time in the run.
pub(crate) fn add_counters(kernels: &mut [KernelSummary], diagnoses: &[Diagnosis]) {
    for advised in diagnoses.iter().flat_map(|diagnosis| &diagnosis.launches) {
        let launch = advised.launch;
        let measured = launch.duration().map(|time| time as i64);
        let planned = launch.metrics.number(rotation::UNDISTURBED).map(|time| time as i64);
        let is_other_work = launch.rotation().is_some() && planned.zip(measured).is_some_and(met_other_work);
        let expected = planned.filter(|_| !is_other_work).or(measured).unwrap_or(0);
        let is_same = |kernel: &&mut KernelSummary| {
            (kernel.mangled_name.as_ref(), Some(kernel.grid), Some(kernel.block))
                == (Some(&launch.row.mangled_name), launch.grid(), launch.block())
        };
        let nearest = kernels.iter_mut().filter(is_same).min_by_key(|kernel| kernel.duration_ns.abs_diff(expected));
        // Launches that were measured as two groups may be one group in the timeline.
        let is_better = |kernel: &&mut KernelSummary| {
            (kernel.counters.is_none() && !is_other_work) || !durations_differ(kernel.duration_ns, expected)
        };
        nearest.filter(is_better).into_iter().for_each(|kernel| add_advice(kernel, advised));
    }
}

/// A persistent kernel has one grid for all shapes, so rotation can meet other launches than it was planned for.
fn met_other_work((planned, measured): (i64, i64)) -> bool {
    durations_differ(planned, measured) && durations_differ(planned.saturating_add(MEASURING_NS), measured)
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
    // A timeline rule's finding gives way to the kernel rule of that id, if that had the counters to run.
    kernel.findings.retain(|finding| !advice.checked.contains(&finding.rule));
    kernel.findings.sort_by(|a, b| b.at_stake_ns.total_cmp(&a.at_stake_ns));
    // The narrow loads of a misaligned product are its symptom, so the finding about the cause stands for them.
    let is_misaligned = kernel.findings.first().is_some_and(|finding| finding.rule == "misaligned-gemm");
    let own = advice.findings.iter().filter(|finding| !(is_misaligned && finding.rule == "uncoalesced-global"));
    let weighted = own.map(|finding| Finding {
        speedup: (100.0 * finding.speedup).round() / 100.0,
        at_stake_ns: (finding.saving() * kernel.total_ns).round(),
        ..finding.clone()
    });
    let first = usize::from(is_misaligned);
    kernel.findings.splice(first..first, weighted);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cost_of_measuring_is_not_taken_for_other_work() {
        // These are from an H200: a product of another shape, and then two kernels that did the planned work.
        assert_eq!([(50_656, 768_576), (1_216, 3_360), (51_744, 41_760)].map(met_other_work), [true, false, false]);
    }
}
