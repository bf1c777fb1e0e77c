//! Findings about the kernels themselves, as far as a timeline shows them.

use gpuscope_stats::gpu_metrics::Metric;
use gpuscope_stats::readable::{count, shorten, time};

use super::{Finding, Stake, ranked};
use crate::timeline::Scene;
use crate::timeline::tally::{Amount, Tally};
use crate::timeline::usage::State;
use crate::timeline::work::{Kind, SHORT_KERNEL};

const NAME_WIDTH: usize = 60;
const USE_TENSOR_CORES: &str = "Allow TF32, with torch.set_float32_matmul_precision(\"high\") or \
                                CUBLAS_TF32_TENSOR_OP_MATH, or compute in BF16 or FP16.";
const USE_MORE_BLOCKS: &str = "Split the work over more blocks, use a larger batch, or run such kernels side by side \
                               on several streams.";

/// The share of its time that a kernel of this mean duration would save.
type Saving = fn(&Kind, f64, &Scene) -> Option<f64>;

/// A third of the time stays, as in the rule for counters.
fn tensor_saving(kind: &Kind, mean: f64, scene: &Scene) -> Option<f64> {
    let has_tensor_cores = scene.gpu(kind.device).and_then(|gpu| gpu.compute_major).is_none_or(|major| major >= 7);
    (kind.family.is_off_tensor_cores && has_tensor_cores && mean > SHORT_KERNEL as f64).then_some(2.0 / 3.0)
}

/// The same work spreads over all SMs, down to the time of a short kernel.
fn grid_saving(kind: &Kind, mean: f64, scene: &Scene) -> Option<f64> {
    let used = kind.blocks()? / scene.gpu(kind.device)?.sm_count.filter(|sms| *sms > 0)? as f64;
    let left = used.max(SHORT_KERNEL as f64 / mean);
    (used < 0.5 && left < 1.0 && kind.state() == State::Compute).then_some(1.0 - left)
}

/// The time saved in all, the launches that save it, and the kernel that saves the most.
fn savers<'s>(tally: &Tally<'s>, saving: Saving) -> Option<(f64, Amount, &'s Kind<'s>)> {
    let savers = tally.kinds().filter_map(|(kind, amount)| {
        Some((amount.time * saving(kind, amount.time / amount.count, tally.scene)?, amount, kind))
    });
    let savers = Vec::from_iter(savers);
    let (.., worst) = savers.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    // Kernels that ran side by side save their time only once.
    let alone = (tally.times.compute() / tally.kernels().time.max(1.0)).min(1.0);
    Some((alone * savers.iter().map(|saver| saver.0).sum::<f64>(), savers.iter().map(|saver| saver.1).sum(), worst))
}

fn evidence(tally: &Tally, kernels: Amount) -> Vec<(&'static str, f64)> {
    vec![("kernels", tally.each(kernels.count)), ("kernel_ns", tally.each(kernels.time).round())]
}

pub fn off_tensor_cores(tally: &Tally) -> Option<Stake> {
    let (saved, kernels, worst) = savers(tally, tensor_saving)?;
    let (taken, worst) = (time(tally.each(kernels.time)), shorten(&worst.name, NAME_WIDTH));
    let message = format!("Matrix products take {taken} without the tensor cores, most of all {worst}.");
    Some(Stake { time: saved, message, fix: USE_TENSOR_CORES, evidence: evidence(tally, kernels) })
}

pub fn small_grids(tally: &Tally) -> Option<Stake> {
    let (saved, kernels, worst) = savers(tally, grid_saving)?;
    let (taken, name) = (time(tally.each(kernels.time)), shorten(&worst.name, NAME_WIDTH));
    let blocks = count(worst.blocks()?);
    let message =
        format!("Kernels that leave most SMs empty take {taken}, most of all {name}, whose grid is {blocks}.");
    Some(Stake { time: saved, message, fix: USE_MORE_BLOCKS, evidence: evidence(tally, kernels) })
}

/// Each such kernel loses its launch, and half of its time, as its data no longer goes through memory.
pub fn fusion(tally: &Tally) -> Option<Stake> {
    let (fusible, all) = (tally.fusible, tally.amount(|_| true).count);
    (fusible.count > 0.0).then(|| Stake {
        time: (fusible.time / 2.0).min(tally.times.compute()) + tally.times[State::Launch] * fusible.count / all,
        message: format!(
            "{} of {} launches are short elementwise, norm, copy or reduction kernels that follow another such.",
            count(tally.each(fusible.count)),
            count(tally.each(all))
        ),
        fix: "Fuse them: torch.compile, jax.jit, or one Triton or CUDA kernel for each chain.",
        evidence: evidence(tally, fusible),
    })
}

/// Compute speeds up with the clock. An idle GPU slows down for no fault, so only a busy one is judged.
pub fn throttled_clocks(tally: &Tally) -> Option<Stake> {
    let (clock, peak) = (tally.means.get(Metric::Clock)?, tally.peak_clock);
    let reasons = [(Metric::PowerThrottling, "The power limit"), (Metric::ThermalThrottling, "Heat")];
    let reasons = reasons.into_iter().filter_map(|(metric, cause)| {
        let share = tally.means.get(metric).filter(|share| *share >= 5.0)?;
        Some(format!(" {cause} holds them down for {share:.0}% of the time."))
    });
    (tally.share(tally.times.compute()) > 0.8 && clock < 0.9 * peak).then(|| Stake {
        time: tally.times.compute() * (1.0 - clock / peak),
        message: format!("The SMs run at {clock:.0} MHz, and can run at {peak:.0}.{}", String::from_iter(reasons)),
        fix: "See nvidia-smi -q -d PERFORMANCE for the reason: the power limit, cooling, or clocks that were set.",
        evidence: vec![("clock_mhz", clock.round()), ("peak_mhz", peak.round())],
    })
}

/// For the launches of one kernel and shape.
pub fn of_kernel(kind: &Kind, launches: Amount, scene: &Scene) -> Vec<Finding> {
    let small = format!("Its grid of {} leaves most SMs empty.", count(kind.blocks().unwrap_or(0.0)));
    let rules: [(_, Saving, _, _); 2] = [
        (
            "no-tensor-cores",
            tensor_saving,
            "Its name says that it leaves the tensor cores idle.".into(),
            USE_TENSOR_CORES,
        ),
        ("small-grid", grid_saving, small, USE_MORE_BLOCKS),
    ];
    ranked(rules.into_iter().filter_map(|(rule, saving, message, fix)| {
        let time = launches.time * saving(kind, launches.time / launches.count, scene)?;
        let evidence = kind.blocks().map(|blocks| ("blocks", blocks)).into_iter().collect();
        Stake { time, message, fix, evidence }.finding(rule, launches.time, 1)
    }))
}
