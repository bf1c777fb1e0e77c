//! Plans the metrics that the chosen sections need, and evaluates them for each measured launch.

use std::collections::HashMap;

use gpuscope_cuda::MetricConfig;
use gpuscope_kernel::{MetricChoice, MetricSelection};
use gpuscope_model::tables::missing;
use gpuscope_record::CounterValue;
use gpuscope_wire::counters::{CounterConfig, GpuInfo, LaunchMeasurement, Workload};

use super::chips::{Chips, MetricPlan, is_launch_metric};
use super::launch_metrics;
use super::target::MetricTarget;

const DURATION: &str = "gpu__time_duration.sum";
const PASSES: &str = "profiler__replayer_passes";
/// These metrics need counts for each instruction, unless the kernel has no spill at all.
const SPILLS: [&str; 2] = ["derived__local_spilling_requests", "derived__local_spilling_requests_pct"];

/// Turns sections and metrics into counter configurations, and raw counts into values.
pub struct MetricEvaluator<'a> {
    chips: &'a Chips,
    content: &'a MetricSelection<'a>,
    /// All metrics that the sections read.
    shown: Vec<&'a str>,
    plans: HashMap<MetricTarget, (MetricPlan, Option<MetricConfig<'a>>)>,
}

impl<'a> MetricEvaluator<'a> {
    /// Creates an evaluator for the sections and metrics of `content`.
    pub fn new(chips: &'a Chips, content: &'a MetricSelection<'a>) -> Self {
        Self {
            chips,
            content,
            shown: content.library.all_metrics(&content.sections).into_iter().collect(),
            plans: HashMap::new(),
        }
    }

    /// Returns the ids of the sections, separated by commas.
    pub(crate) fn sections(&self) -> String {
        self.content.section_ids().join(",")
    }

    /// Returns whether launch metrics are wanted, some of which need the kernel's activity record.
    pub(crate) fn wants_launch_metrics(&self) -> bool {
        let named = |choice: &MetricChoice| is_launch_metric(&choice.to_string());
        self.shown.iter().copied().any(is_launch_metric) || self.content.metrics.iter().any(named)
    }

    /// Does the slow part of [`configure`](Self::configure) that is the same for every chip.
    pub(crate) fn prepare(&self) {
        // A failure occurs again in `configure`, which reports it.
        let _ = self.chips.host();
    }

    /// Plans the metrics for a target. Returns `None` if none of them needs the hardware counters.
    pub(crate) fn configure(&mut self, target: &MetricTarget) -> Result<Option<CounterConfig>, String> {
        let (plan, configuration) = self
            .chips
            .configure(&target.chip, self.content, !target.is_nearly_full, target.pass_limit)
            .map_err(|cause| cause.to_string())?;
        let config = configuration.as_ref().map(|configuration| CounterConfig {
            configuration: configuration.image.clone(),
            metrics: plan.counters.iter().cloned().collect(),
            passes: plan.passes as u32,
            patched_passes: plan.patched_passes as u32,
        });
        log::debug!("{target:?}: {} counters in {} passes", plan.counters.len(), plan.passes);
        log::debug!("unavailable: {:?}; left out: {:?}", plan.unavailable, (&plan.left_out, &plan.beyond_one_pass));
        self.plans.insert(target.clone(), (plan, configuration));
        Ok(config)
    }

    /// Returns the values of a launch. `counts` is the range profiler's counter data, or a short reason why there is
    /// none.
    pub(crate) fn values(
        &mut self,
        gpu: &GpuInfo,
        workload: &Workload,
        measurement: &LaunchMeasurement,
        counts: Result<&[u8], &str>,
    ) -> Vec<(String, CounterValue)> {
        let mut values = launch_metrics::of(gpu, workload, measurement);
        let mut passes = 0;
        if let Some((plan, configuration)) =
            MetricTarget::of(gpu, measurement.limited_by).ok().and_then(|target| self.plans.get_mut(&target))
        {
            let numbers = match (counts, configuration) {
                (Ok(counts), Some(configuration)) => {
                    configuration.evaluate(counts, measurement.range as usize).map_err(|cause| cause.to_string())
                }
                (counts, _) => Err(counts.err().unwrap_or(missing::NO_DATA).to_owned()),
            };
            passes = numbers.as_ref().map_or(0, |_| plan.passes);
            values.extend(plan.counters.iter().enumerate().map(|(index, name)| {
                (
                    name.clone(),
                    numbers.as_ref().map_or_else(
                        |reason| CounterValue::Missing(reason.clone()),
                        |numbers| typed(name, numbers[index]),
                    ),
                )
            }));
            values.extend(
                plan.breakdowns
                    .iter()
                    .map(|(name, parts)| (format!("breakdown:{name}"), CounterValue::Text(parts.join(",")))),
            );
            for (names, reason) in [
                (&plan.unavailable, missing::UNAVAILABLE),
                (&plan.left_out, missing::GPU_FULL),
                (&plan.beyond_one_pass, missing::NOT_REPLAYED),
            ] {
                values.extend(names.iter().map(|name| (name.clone(), CounterValue::Missing(reason.into()))));
            }
        }
        if measurement.properties.is_some_and(|properties| properties.never_spills) {
            values.extend(
                SPILLS
                    .into_iter()
                    .filter(|name| self.shown.contains(name))
                    .map(|name| (name.into(), CounterValue::Integer(0))),
            );
        }
        let lacks_duration = passes == 0
            || measurement.limited_by.is_some() && !matches!(values.get(DURATION), Some(CounterValue::Integer(_)));
        if let Some(activity) = measurement.activity.filter(|_| lacks_duration) {
            values.insert(DURATION.into(), CounterValue::Integer(activity.nanoseconds as i64));
        }
        values.insert(PASSES.into(), CounterValue::Integer(passes as i64));
        values.into_iter().collect()
    }
}

/// Makes an integer of a plain count, as CUPTI gives every value as a float.
fn typed(name: &str, number: f64) -> CounterValue {
    let is_count = [".sum", ".min", ".max"].iter().any(|suffix| name.ends_with(suffix));
    match number {
        _ if !number.is_finite() => CounterValue::Missing(missing::NO_DATA.into()),
        _ if is_count && number == (number as i64) as f64 => CounterValue::Integer(number as i64),
        _ => CounterValue::Real(number),
    }
}
