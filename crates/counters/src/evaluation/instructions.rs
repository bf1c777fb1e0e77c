//! Turns the counts and PC samples of a launch's instructions into metrics, under ncu's names.

use gpuscope_model::tables::stall_reason;
use gpuscope_record::{CounterValue, InstanceValues};
use gpuscope_wire::counters::InstructionProfile;

/// Returns each metric's sum over all instructions.
pub fn totals(instructions: &InstructionProfile) -> Vec<(String, CounterValue)> {
    let mut totals: Vec<(&str, u64)> = Vec::new();
    for (metric, functions) in &instructions.values {
        totals.push((metric, functions.values().flat_map(|values| values.values()).sum()));
    }
    if let Some((cycles, dropped)) = instructions.sampling {
        let stalls = totals.iter().filter(|(metric, _)| stall_reason(metric).is_some());
        let samples = stalls.map(|(_, samples)| samples).sum();
        totals.extend([
            ("smsp__pcsamp_sample_count", samples),
            ("smsp__pcsamp_interval_cycles", cycles),
            ("smsp__pcsamp_samples_data_dropped", dropped),
        ]);
    }
    totals.into_iter().map(|(metric, total)| (metric.to_owned(), CounterValue::Integer(total as i64))).collect()
}

/// Returns each metric's value at each instruction. Functions that have no address are left out.
pub fn instances(instructions: &InstructionProfile, mut address_of: impl FnMut(&str) -> Option<i64>) -> InstanceValues {
    let mut instances = InstanceValues::new();
    for (metric, functions) in &instructions.values {
        let mut placed = Vec::new();
        for (function, values) in functions {
            let Some(start) = address_of(function) else { continue };
            placed.extend(values.iter().map(|(offset, value)| (start.wrapping_add(*offset as i64), *value)));
        }
        instances.push((metric.clone(), placed));
    }
    instances
}
