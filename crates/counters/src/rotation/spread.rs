//! Measures how much the launches differed that gave one kernel its passes.

use gpuscope_model::tables::rotation;
use gpuscope_record::CounterValue;
use gpuscope_wire::rotation::MergedLaunches;

/// The work of launches varies if their durations differ by more than this share, and by more than `MAX_STEADY_NS`.
const MAX_STEADY_SPREAD: f64 = 0.2;
const MAX_STEADY_NS: u64 = 1_000;

/// Returns the metrics that describe the spread. `undisturbed` is the group's median duration in the timeline.
pub fn values(merged: &MergedLaunches, patched_passes: u32, undisturbed: i64) -> Vec<(String, CounterValue)> {
    let mut times = merged.nanoseconds.clone();
    times.sort_unstable();
    // Which passes ran a patched kernel is not known, but they are the slowest.
    times.truncate(times.len().saturating_sub(patched_passes as usize));
    let mut values = vec![
        (rotation::LAUNCHES, CounterValue::Integer(merged.launches.into())),
        (rotation::UNDISTURBED, CounterValue::Integer(undisturbed)),
    ];
    let mut varies = merged.has_changed_shape;
    if let Some((shortest, longest)) = times.first().zip(times.last()) {
        let spread = (longest - shortest) as f64 / times[times.len() / 2].max(1) as f64;
        varies |= spread > MAX_STEADY_SPREAD && longest - shortest > MAX_STEADY_NS;
        values.extend([
            (rotation::SHORTEST, CounterValue::Integer(*shortest as i64)),
            (rotation::LONGEST, CounterValue::Integer(*longest as i64)),
            (rotation::SPREAD, CounterValue::Real(100.0 * spread)),
        ]);
    }
    values.push((rotation::VARIES, CounterValue::Integer(varies.into())));
    values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
