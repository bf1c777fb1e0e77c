//! Chooses the steps over which the times of operators are averaged.

use super::{Attribution, OpRange};
use crate::cuda::GpuLanes;

/// A step counts for the operators if the share of its time that lacks shapes is within this of the best step's.
const SHAPELESS_TOLERANCE: f64 = 0.02;

/// Drops the steps that inherited fewer shapes than others, as their FLOPs would be missing from the means. It keeps all
/// if that would be most of them, as the rest would not be typical.
pub fn keep_steps_with_shapes<Step: Clone>(
    steps: &mut Vec<Step>,
    lanes: &GpuLanes,
    attribution: &Attribution,
    ops_of: impl Fn(&Step) -> OpRange,
) {
    let is_shapeless =
        Vec::from_iter(attribution.calls.iter().map(|call| attribution.signature(call).inputs.is_empty()));
    let shapeless_share = |(lane, ops): OpRange| {
        let (mut shapeless, mut all) = (0.0, 1.0);
        for at in ops {
            let time = lanes.lanes[lane].ops.at(at).duration() as f64;
            let call = attribution.of(lane, at).filter(|_| attribution.is_inherited(lane, at));
            shapeless += if call.is_some_and(|call| is_shapeless[call as usize]) { time } else { 0.0 };
            all += time;
        }
        shapeless / all
    };
    let shares = Vec::from_iter(steps.iter().map(ops_of).map(shapeless_share));
    let limit = shares.iter().copied().fold(1.0, f64::min) + SHAPELESS_TOLERANCE;
    let kept =
        Vec::from_iter(steps.iter().zip(shares).filter(|(_, share)| *share <= limit).map(|(step, _)| step.clone()));
    if 4 * kept.len() >= steps.len() {
        *steps = kept;
    }
}
