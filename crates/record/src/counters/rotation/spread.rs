//! How alike the launches were that gave one kernel its passes.

use gpuscope_model::tables::rotation;
use gpuscope_wire::rotation::MergedLaunches;

use crate::counters::Value;

/// Their work varies if their durations are apart by more than this share, and this many nanoseconds.
const STEADY: (f64, u64) = (0.2, 1_000);

pub fn values(merged: &MergedLaunches, patched_passes: u32, undisturbed: i64) -> Vec<(String, Value)> {
    let mut times = merged.nanoseconds.clone();
    times.sort_unstable();
    // Which passes ran a patched kernel is not known, but they are the slowest.
    times.truncate(times.len().saturating_sub(patched_passes as usize));
    let mut values = vec![
        (rotation::LAUNCHES, Value::Integer(merged.launches.into())),
        (rotation::UNDISTURBED, Value::Integer(undisturbed)),
    ];
    let mut varies = merged.has_changed_shape;
    if let Some((shortest, longest)) = times.first().zip(times.last()) {
        let spread = (longest - shortest) as f64 / times[times.len() / 2].max(1) as f64;
        varies |= spread > STEADY.0 && longest - shortest > STEADY.1;
        values.extend([
            (rotation::SHORTEST, Value::Integer(*shortest as i64)),
            (rotation::LONGEST, Value::Integer(*longest as i64)),
            (rotation::SPREAD, Value::Real(100.0 * spread)),
        ]);
    }
    values.push((rotation::VARIES, Value::Integer(varies.into())));
    values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}
