//! Gives each measured launch the values that its sections and metrics ask for.

use std::collections::HashMap;

use gpuscope_cuda::MetricConfig;
use gpuscope_kernel::{Content, MetricChoice};
use gpuscope_model::tables::missing;
use gpuscope_record::counters::{
    CounterConfig, GpuInfo, LEFT_OUT_WITHOUT_REPLAY, LaunchMeasurement, Meter, Target, Value, Workload,
};

use crate::chips::is_launch_fact;
use crate::{Chips, Plan, launch_facts};

const DURATION: &str = "gpu__time_duration.sum";
const PASSES: &str = "profiler__replayer_passes";
/// These take counts for each instruction, unless the kernel has no spill at all.
const SPILLS: [&str; 2] = ["derived__local_spilling_requests", "derived__local_spilling_requests_pct"];

pub struct SectionMeter<'a> {
    chips: &'a Chips,
    content: &'a Content<'a>,
    /// All that the sections read.
    shown: Vec<&'a str>,
    plans: HashMap<Target, (Plan, Option<MetricConfig<'a>>)>,
}

impl<'a> SectionMeter<'a> {
    pub fn new(chips: &'a Chips, content: &'a Content<'a>) -> Self {
        Self {
            chips,
            content,
            shown: content.library.all_metrics(&content.sections).into_iter().collect(),
            plans: HashMap::new(),
        }
    }
}

impl Meter for SectionMeter<'_> {
    fn sections(&self) -> String {
        self.content.section_ids().join(",")
    }

    fn wants_launch_facts(&self) -> bool {
        let named = |choice: &MetricChoice| is_launch_fact(&choice.to_string());
        self.shown.iter().copied().any(is_launch_fact) || self.content.metrics.iter().any(named)
    }

    fn prepare(&self) {
        // A failure comes up again in the setup.
        let _ = self.chips.host();
    }

    fn setup(&mut self, target: &Target) -> Result<Option<CounterConfig>, String> {
        let (plan, configuration) = self
            .chips
            .configure(&target.chip, self.content, !target.is_nearly_full, target.pass_limit)
            .map_err(|cause| cause.to_string())?;
        let setup = configuration.as_ref().map(|configuration| CounterConfig {
            configuration: configuration.image.clone(),
            metrics: plan.counters.iter().cloned().collect(),
            passes: plan.passes as u32,
            patched_passes: plan.patched_passes as u32,
        });
        self.plans.insert(target.clone(), (plan, configuration));
        Ok(setup)
    }

    fn values(
        &mut self,
        gpu: &GpuInfo,
        workload: &Workload,
        reading: &LaunchMeasurement,
        counts: Result<&[u8], &str>,
    ) -> Vec<(String, Value)> {
        let mut values = launch_facts::of(gpu, workload, reading);
        let mut passes = 0;
        if let Some((plan, configuration)) =
            Target::of(gpu, reading.limited_by).ok().and_then(|target| self.plans.get_mut(&target))
        {
            let numbers = match (counts, configuration) {
                (Ok(counts), Some(configuration)) => {
                    configuration.evaluate(counts, reading.range as usize).map_err(|cause| cause.to_string())
                }
                (counts, _) => Err(counts.err().unwrap_or(missing::NO_DATA).to_owned()),
            };
            passes = numbers.as_ref().map_or(0, |_| plan.passes);
            values.extend(plan.counters.iter().enumerate().map(|(index, name)| {
                (
                    name.clone(),
                    numbers
                        .as_ref()
                        .map_or_else(|reason| Value::Missing(reason.clone()), |numbers| typed(name, numbers[index])),
                )
            }));
            values.extend(
                plan.breakdowns.iter().map(|(name, parts)| (format!("breakdown:{name}"), Value::Text(parts.join(",")))),
            );
            for (names, reason) in [
                (&plan.unavailable, missing::UNAVAILABLE),
                (&plan.left_out, missing::GPU_FULL),
                (&plan.beyond_one_pass, LEFT_OUT_WITHOUT_REPLAY),
            ] {
                values.extend(names.iter().map(|name| (name.clone(), Value::Missing(reason.into()))));
            }
        }
        if reading.properties.is_some_and(|facts| facts.never_spills) {
            values.extend(
                SPILLS
                    .into_iter()
                    .filter(|name| self.shown.contains(name))
                    .map(|name| (name.into(), Value::Integer(0))),
            );
        }
        let lacks_duration =
            passes == 0 || reading.limited_by.is_some() && !matches!(values.get(DURATION), Some(Value::Integer(_)));
        if let Some(trace) = reading.activity.filter(|_| lacks_duration) {
            values.insert(DURATION.into(), Value::Integer(trace.nanoseconds as i64));
        }
        values.insert(PASSES.into(), Value::Integer(passes as i64));
        values.into_iter().collect()
    }
}

/// CUPTI gives every value as a float, also plain counts.
fn typed(name: &str, number: f64) -> Value {
    let is_count = [".sum", ".min", ".max"].iter().any(|suffix| name.ends_with(suffix));
    match number {
        _ if !number.is_finite() => Value::Missing(missing::NO_DATA.into()),
        _ if is_count && number == (number as i64) as f64 => Value::Integer(number as i64),
        _ => Value::Real(number),
    }
}
