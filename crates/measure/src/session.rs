//! The order of the calls of a measurement.

use std::num::NonZeroUsize;

use gpuscope_counters::{CodeOptions, InProcessEvaluator};
use gpuscope_cubin::Disassembler;
use gpuscope_cuda::Cupti;
use gpuscope_hardware::counters::{BUSY_TIMEOUT, CounterHardware};
use gpuscope_hardware::memory::helper_kernels::HelperCache;
use gpuscope_hardware::target::LaunchTarget;
use gpuscope_wire::counters::{CounterError, InstructionProfile};

use crate::caller::{Callable, Caller};
use crate::code::CodeCalls;
use crate::counting::{self, Passes};
use crate::error::{MeasureError, Result};
use crate::measurement::Measurement;
use crate::options::{CounterRequest, TimingOptions};
use crate::process_state::ProcessState;
use crate::report::{FunctionCounters, ReportBuilder};
use crate::samples::Samples;
use crate::selection::Selection;
use crate::times::Times;
use crate::timing;

/// The calls that are timed after the passes, to check that the work has stayed the same.
const CHECKING_CALLS: Option<NonZeroUsize> = NonZeroUsize::new(5);

/// Returns the GPU time of a function's calls, and makes no report.
pub fn time(function: &dyn Callable, options: &TimingOptions) -> Result<Times> {
    call_first(&[function])?;
    ProcessState::with(|ProcessState { driver, cupti, helpers, .. }, contexts| {
        let mut caller = Caller::new(driver, contexts, options.cache);
        let mut samples = timing::time(cupti, &mut caller, helpers, &[function], options)?;
        Ok(Times::of(samples.remove(0).busy_ns))
    })
}

/// Times the functions in turns, and then collects the counters of each. `disassembler` is called if code is stored.
pub fn measure(
    functions: &[&dyn Callable],
    options: &TimingOptions,
    request: &CounterRequest,
    disassembler: impl FnOnce() -> Disassembler,
) -> Result<Vec<Measurement>> {
    if functions.is_empty() {
        return Ok(Vec::new());
    }
    if *request != CounterRequest::default() {
        // Any failure but that of CUDA not having started occurs again below.
        let _ = enable_sampler(request);
    }
    call_first(functions).inspect_err(|_| _ = ProcessState::with(|_, _| Ok(())))?;
    ProcessState::with(|ProcessState { driver, cupti, hardware, helpers, selections, .. }, contexts| {
        let Selection { evaluator, wants_counters, profiles_instructions } = selections.of(request)?;
        let caller = Caller::new(driver, contexts, options.cache);
        let mut session = Session { cupti, hardware, helpers, evaluator, caller, options };
        // This comes first, as the range profiler may keep CUPTI from placing a kernel's samples afterwards.
        let sample = |function: &&dyn Callable| profiles_instructions.then(|| session.sample(*function)).transpose();
        let sampled: Vec<_> = functions.iter().map(sample).collect::<Result<_>>()?;
        let all_samples = timing::time(cupti, &mut session.caller, session.helpers, functions, options)?;

        let baseline = Times::of(all_samples[0].busy_ns.clone());
        let disassembler = if *profiles_instructions { disassembler() } else { Disassembler::default() };
        let mut measurements = Vec::new();
        for ((function, samples), instructions) in functions.iter().zip(&all_samples).zip(sampled) {
            let collected = match wants_counters {
                true => session.collect(*function, samples, instructions)?,
                false => FunctionCounters::nothing(CounterError::NotRequested),
            };
            let code_options = CodeOptions { disassembler: disassembler.clone(), with_source: request.source };
            let builder =
                ReportBuilder { caller: &session.caller, samples, evaluator: session.evaluator, code_options };
            measurements.push(builder.build(collected, &baseline)?);
        }
        Ok(measurements)
    })
}

/// Leaves the PC sampler enabled, if the request needs it. Once a sampler has run in a process, CUPTI places the samples
/// only of kernels whose first launch came under one.
fn enable_sampler(request: &CounterRequest) -> Result<()> {
    ProcessState::keeping_counters(|ProcessState { hardware, selections, .. }, contexts| {
        let Selection { evaluator, profiles_instructions: true, .. } = selections.of(request)? else { return Ok(()) };
        if let Some(&(_, LaunchTarget { context, device })) = contexts.list.first()
            && let Ok(config) = evaluator.config(&hardware.describe(device)?)
            && hardware.reserve(context, &config, BUSY_TIMEOUT).is_ok()
        {
            hardware.enable_sampler(context);
        }
        Ok(())
    })
}

/// The first call may start CUDA, compile, and autotune with measurements of its own. So the process state is free.
fn call_first(functions: &[&dyn Callable]) -> Result<()> {
    functions
        .iter()
        .try_for_each(|function| function.set_up().and_then(|_| function.call()))
        .map_err(MeasureError::Call)
}

/// The collection of counters in one measurement.
struct Session<'a> {
    cupti: &'static Cupti,
    hardware: &'a mut CounterHardware,
    helpers: &'a mut HelperCache,
    evaluator: &'a mut InProcessEvaluator<'static>,
    caller: Caller,
    options: &'a TimingOptions,
}

/// The PC samples of a call, and the context in which they were taken. There are none without the counters.
type SampledCall = Option<(LaunchTarget, InstructionProfile)>;

impl Session<'_> {
    /// Samples in the thread's own context, as no record has yet shown which one the function uses.
    fn sample(&mut self, function: &dyn Callable) -> Result<SampledCall> {
        let Some(&(_, target)) = self.caller.contexts.list.first() else { return Ok(None) };
        let Ok(config) = self.evaluator.config(&self.hardware.describe(target.device)?) else { return Ok(None) };
        self.caller.control_caches_of(target, self.helpers)?;
        let found = CodeCalls { caller: &self.caller, function, target }.sample(self.hardware, &config)?;
        Ok(found.map(|found| (target, found)))
    }

    /// `sampled` is `None` unless per-instruction data is wanted.
    fn collect(
        &mut self,
        function: &dyn Callable,
        samples: &Samples,
        sampled: Option<SampledCall>,
    ) -> Result<FunctionCounters> {
        let target = match counting::target_of(samples, &self.caller) {
            Ok(target) => target,
            Err(cause) => return Ok(FunctionCounters::nothing(cause)),
        };
        let Self { cupti, ref caller, .. } = *self;
        let gpu =
            caller.driver.in_context(target.context, || self.hardware.describe_with_free_memory(target.device))??;
        let counts = match self.evaluator.config(&gpu) {
            Ok(config) => Passes { caller, function, samples, target }.run(self.hardware, &config)?,
            Err(cause) => Err(cause),
        };
        let first_range = caller.flush_kernels(target.context);
        let mut collected = FunctionCounters {
            gpu: Some(gpu),
            counts,
            first_range,
            ..FunctionCounters::nothing(CounterError::NotRequested)
        };
        if let Some(sampled) = sampled.filter(|_| collected.counts.is_ok()) {
            self.collect_code(function, samples, target, sampled, &mut collected)?;
        }
        self.hardware.release();
        if collected.counts.is_ok() {
            let options = TimingOptions { calls: CHECKING_CALLS, ..*self.options };
            let later = timing::time(cupti, &mut self.caller, self.helpers, &[function], &options)?.remove(0);
            match counting::repeatable_kernels(samples, &later) {
                Ok(is_repeatable) => collected.is_repeatable = is_repeatable,
                Err(cause) => collected.counts = Err(cause),
            }
        }
        Ok(collected)
    }

    fn collect_code(
        &mut self,
        function: &dyn Callable,
        samples: &Samples,
        target: LaunchTarget,
        sampled: SampledCall,
        collected: &mut FunctionCounters,
    ) -> Result<()> {
        if samples.has_graph() {
            collected.warnings.push("the report lacks source lines, as the function launches a graph".into());
            return Ok(());
        }
        let calls = CodeCalls { caller: &self.caller, function, target };
        let mut found = match sampled {
            Some((sampled_target, found)) if sampled_target.context == target.context => found,
            _ => {
                let gap = "the PC samples, as the function's GPU is not the current one, or its counters were busy";
                InstructionProfile { gaps: vec![gap.into()], ..InstructionProfile::default() }
            }
        };
        calls.count(self.hardware, &mut found)?;
        collected.instructions = Some(found);
        let folder = tempfile::tempdir()?;
        let kernels = Vec::from_iter(samples.kernels().map(|kernel| kernel.record.identity.symbol.as_str()));
        match calls.store_cubins(self.cupti, &kernels, folder.path())? {
            Ok(code) => collected.code = Some((folder, code)),
            Err(cause) => collected.warnings.push(format!(
                "the report lacks the kernels' code and source lines, as {cause}. torch.profiler stays subscribed once \
                 it has run, unless TEARDOWN_CUPTI=1 is set"
            )),
        }
        Ok(())
    }
}
