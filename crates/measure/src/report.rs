//! Turns a function's samples and counts into the launches of a report.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use gpuscope_counters::{CodeOptions, InProcessBatch, InProcessEvaluator, InProcessLaunch};
use gpuscope_cuda::sys;
use gpuscope_hardware::counters::gpu_info;
use gpuscope_record::{CounterValue, Problem, encode_report};
use gpuscope_wire::counters::{
    CounterError, GpuInfo, InstructionProfile, KernelActivity, KernelProperties, LaunchCandidate, LaunchMeasurement,
    LaunchOrigin, Workload,
};
use tempfile::TempDir;

use crate::caller::Caller;
use crate::code::{KernelCode, profile_of};
use crate::counting::Counts;
use crate::error::Result;
use crate::measurement::{Measurement, WorkTime};
use crate::options::Cache;
use crate::samples::{Samples, WorkSamples};
use crate::times::Times;

const NOT_REPEATABLE: &str = "their times change from call to call, so the passes may have counted different work. \
    Restore the function's inputs in a `setup`";

/// All that was collected of one function besides its times.
pub struct FunctionCounters {
    /// The counted GPU, as its plan knows it.
    pub gpu: Option<GpuInfo>,
    pub counts: Counts,
    /// The range of the first kernel in the counts.
    pub first_range: usize,
    /// For each kernel, whether it did the same work in all calls. It is empty if there are no counts.
    pub is_repeatable: Vec<bool>,
    pub instructions: Option<InstructionProfile>,
    /// The folder of the cubins, and the code of each kernel.
    pub code: Option<(TempDir, Vec<Option<KernelCode>>)>,
    pub warnings: Vec<String>,
}

impl FunctionCounters {
    pub fn nothing(cause: CounterError) -> Self {
        Self {
            gpu: None,
            counts: Err(cause),
            first_range: 0,
            is_repeatable: Vec::new(),
            instructions: None,
            code: None,
            warnings: Vec::new(),
        }
    }
}

/// Makes the measurement of one function.
pub struct ReportBuilder<'a> {
    pub caller: &'a Caller,
    pub samples: &'a Samples,
    pub evaluator: &'a InProcessEvaluator<'static>,
    pub code_options: CodeOptions,
}

impl ReportBuilder<'_> {
    pub fn build(self, collected: FunctionCounters, baseline: &Times) -> Result<Measurement> {
        let samples = self.samples;
        let kernels = Vec::from_iter(samples.kernels());
        let symbols = Vec::from_iter(kernels.iter().map(|kernel| kernel.record.identity.symbol.as_str()));
        let mut gpus = BTreeMap::new();
        for kernel in &kernels {
            if let Entry::Vacant(entry) = gpus.entry(kernel.record.device) {
                let unplanned = || gpu_info(self.caller.driver, kernel.record.device, Err(CounterError::NotRequested));
                entry.insert(collected.gpu.clone().map_or_else(unplanned, Ok)?);
            }
        }
        let time = Times::of(samples.busy_ns.clone());
        let launch_of = |index: usize| {
            let kernel = kernels[index];
            let code = collected.code.as_ref().and_then(|(_, code)| code[index]);
            self.kernel_launch(kernel, &gpus[&kernel.record.device], code)
        };

        // The launches with counts come first, as they share one counter data image.
        let is_whole = samples.has_graph();
        let all_repeat = collected.is_repeatable.iter().all(|is_repeatable| *is_repeatable);
        let (counted, uncounted): (Vec<usize>, Vec<usize>) =
            (0..kernels.len()).partition(|index| !is_whole && collected.is_repeatable.get(*index) == Some(&true));
        let mut counted_launches = Vec::from_iter(counted.iter().map(|&index| {
            let mut launch = launch_of(index);
            launch.measurement.range = (collected.first_range + index) as u32;
            launch.measurement.instructions =
                collected.instructions.as_ref().map(|call| profile_of(call, symbols[index], &symbols));
            launch
        }));
        let has_call_launch = is_whole && collected.counts.is_ok() && all_repeat;
        if has_call_launch {
            counted_launches.push(self.call_launch(launch_of(0).candidate.origin, &time));
        }
        let cause = match &collected.counts {
            Err(cause) => cause.clone(),
            Ok(_) if all_repeat => CounterError::NotRequested,
            Ok(_) => CounterError::Failed(NOT_REPEATABLE.into()),
        };
        let first_uncounted = counted_launches.len();
        let mut launch_indices = vec![0; kernels.len()];
        for (launch, index) in (0..).zip(&counted).chain((first_uncounted..).zip(&uncounted)) {
            launch_indices[*index] = launch;
        }
        let uncounted_batches = Vec::from_iter(uncounted.iter().map(|&index| InProcessBatch {
            gpu: gpus[&kernels[index].record.device].clone(),
            counts: Err(cause.clone()),
            launches: vec![launch_of(index)],
        }));
        let FunctionCounters { gpu, counts, code, warnings, .. } = collected;
        let counted_batch = gpu.map(|gpu| InProcessBatch { gpu, counts, launches: counted_launches });

        let report = encode_report(self.caller.driver, &Vec::from_iter(gpus), |recorder| {
            warnings.into_iter().for_each(|warning| recorder.report(Problem::External(warning)));
            let code = code.as_ref().map(|(folder, _)| (folder.path(), self.code_options));
            self.evaluator.evaluate(counted_batch.into_iter().chain(uncounted_batches).collect(), code, recorder);
        })?;
        let mut launch_indices = launch_indices.into_iter();
        let work_time =
            |work: &WorkSamples| WorkTime::new(work, work.record.kernel.and_then(|_| launch_indices.next()));
        Ok(Measurement {
            speedup: time.speedup_over(baseline),
            time,
            work: samples.work.iter().map(work_time).collect(),
            call_launch: has_call_launch.then_some(0),
            warnings: report.problems.iter().map(Problem::to_string).collect(),
            report: report.bytes,
        })
    }

    fn kernel_launch(&self, kernel: &WorkSamples, gpu: &GpuInfo, code: Option<KernelCode>) -> InProcessLaunch {
        let record = &kernel.record;
        let activity = record.kernel.unwrap_or_default();
        let identity = &record.identity;
        let driver = self.caller.driver;
        let limit = |limit| {
            let target = self.caller.contexts.with_id(identity.context)?;
            driver.in_context(target.context, || driver.context_limit(limit)).ok()?.ok()
        };
        let times = Times::of(kernel.durations_ns.clone());
        let properties = KernelProperties {
            registers: activity.registersPerThread.into(),
            static_shared_memory: activity.staticSharedMemory,
            barriers: code.map(|code| code.info.barriers),
            never_spills: code.is_some_and(|code| code.info.never_spills),
            cubin: code.and_then(|code| code.cubin),
            stack_size: limit(sys::CU_LIMIT_STACK_SIZE),
            persisting_l2: limit(sys::CU_LIMIT_PERSISTING_L2_CACHE_SIZE),
            cluster: [activity.clusterX, activity.clusterY, activity.clusterZ],
            balances_clusters: activity.clusterSchedulingPolicy == sys::CU_CLUSTER_SCHEDULING_POLICY_LOAD_BALANCING,
            ..KernelProperties::default()
        };
        let workload = Workload::Kernel {
            name: identity.symbol.clone(),
            grid: identity.grid,
            block: identity.block,
            dynamic_shared_memory: identity.dynamic_shared_memory,
        };
        let origin = LaunchOrigin {
            tid: std::process::id(),
            correlation: record.correlation,
            device: record.device,
            gpu: gpu.uuid,
            context: Some(identity.context),
            stream: Some(record.stream),
        };
        let activity = KernelActivity {
            nanoseconds: times.median_ns.round() as u64,
            registers: activity.registersPerThread.into(),
            shared_memory_per_sm: activity.sharedMemoryExecuted,
            cache_preference: activity.cacheConfig & 0xf,
        };
        let measurement = LaunchMeasurement {
            properties: Some(properties),
            activity: Some(activity),
            ..LaunchMeasurement::default()
        };
        self.launch(workload, origin, measurement, &times)
    }

    fn call_launch(&self, origin: LaunchOrigin, times: &Times) -> InProcessLaunch {
        self.launch(Workload::Range, LaunchOrigin { stream: None, ..origin }, LaunchMeasurement::default(), times)
    }

    /// Makes a launch that has its times as metrics too, so that a saved report keeps the spread.
    fn launch(
        &self,
        workload: Workload,
        origin: LaunchOrigin,
        measurement: LaunchMeasurement,
        times: &Times,
    ) -> InProcessLaunch {
        let Times { min_ns, q1_ns, median_ns, q3_ns, max_ns, .. } = *times;
        let durations = [("min", min_ns), ("q1", q1_ns), ("median", median_ns), ("q3", q3_ns), ("max", max_ns)];
        let mut values = Vec::from_iter(
            durations.map(|(name, ns)| (format!("measure__time_duration.{name}"), CounterValue::Real(ns))),
        );
        let cache = if self.caller.cache == Cache::Cold { "cold" } else { "warm" };
        values.push(("measure__cache".into(), CounterValue::Text(cache.into())));
        values.push(("measure__calls".into(), CounterValue::Integer(times.samples_ns.len() as i64)));
        let candidate =
            LaunchCandidate { workload, origin, ranges: Vec::new(), skip_reason: None, triton_configuration: None };
        InProcessLaunch { candidate, measurement, values }
    }
}
