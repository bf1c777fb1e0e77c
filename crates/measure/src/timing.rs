//! Times functions in rounds, in each of which every function is called once.

use std::time::Instant;

use gpuscope_cubin::is_collective;
use gpuscope_cuda::Cupti;
use gpuscope_hardware::memory::helper_kernels::HelperCache;

use crate::caller::{Callable, Caller};
use crate::error::{MeasureError, Result};
use crate::options::{Cache, TimingOptions};
use crate::samples::Samples;
use crate::tracer::{TracedWork, Tracer};

const MIN_ROUNDS: usize = 5;
const MAX_INVALID_ROUNDS: usize = 50;
/// The rounds of a function that communicates, which every rank must call equally often.
const COLLECTIVE_ROUNDS: usize = 20;

/// Returns the samples of each function. All have the same number of calls, which is at least one.
pub fn time(
    cupti: &'static Cupti,
    caller: &mut Caller,
    helpers: &mut HelperCache,
    functions: &[&dyn Callable],
    options: &TimingOptions,
) -> Result<Vec<Samples>> {
    let mut tracer = Tracer::start(cupti)?;
    // This call is not timed, as CUPTI instruments a kernel when it first sees it. It shows which GPUs are used.
    let mut work = Vec::new();
    for function in functions {
        work.extend(caller.trace(*function, &mut tracer)?.records);
    }
    for record in &work {
        let target = caller.contexts.with_id(record.identity.context).or(caller.contexts.on_device(record.device));
        target.map(|target| caller.control_caches_of(target, helpers)).transpose()?;
    }
    // Setting a flush up may launch a kernel.
    caller.contexts.synchronize()?;
    tracer.drain()?;

    let communicates = work.iter().any(|record| is_collective(&record.identity.symbol));
    let fixed_rounds = options.calls.map(usize::from).or(communicates.then_some(COLLECTIVE_ROUNDS));
    let [warm_up, duration] =
        [options.warm_up, options.duration].map(|each| each.saturating_mul(functions.len() as u32));
    let start = Instant::now();
    while fixed_rounds.is_none() && start.elapsed() < warm_up {
        run_round(caller, &mut tracer, functions, 0)?;
    }

    let mut samples = Vec::from_iter(functions.iter().map(|_| Samples::default()));
    let (mut valid, mut invalid) = (0, 0);
    let start = Instant::now();
    while match fixed_rounds {
        Some(rounds) => valid + invalid < rounds,
        None => invalid < MAX_INVALID_ROUNDS && (valid < MIN_ROUNDS || start.elapsed() < duration),
    } {
        let calls = run_round(caller, &mut tracer, functions, valid)?;
        if calls.iter().all(|call| call.is_valid) {
            samples
                .iter_mut()
                .zip(calls)
                .for_each(|(samples, call)| samples.add_call(call.records, tracer.ns_per_tick));
            valid += 1;
        } else {
            invalid += 1;
        }
    }
    log::debug!("timed {valid} rounds and discarded {invalid}, with {} ns in a tick", tracer.ns_per_tick);
    match valid {
        0 => Err(MeasureError::NoValidTimes),
        _ if samples.iter().any(|samples| samples.work.is_empty()) => Err(MeasureError::NoGpuWork),
        _ => Ok(samples),
    }
}

/// Returns a call of each function. Odd rounds run backwards, so that no function is always the later one.
fn run_round(
    caller: &Caller,
    tracer: &mut Tracer,
    functions: &[&dyn Callable],
    round: usize,
) -> Result<Vec<TracedWork>> {
    let take_turn = |function: &&dyn Callable| {
        if caller.cache == Cache::Warm && functions.len() > 1 {
            // The other functions have evicted this one's data.
            caller.trace(*function, tracer)?;
        }
        caller.trace(*function, tracer)
    };
    if round.is_multiple_of(2) {
        return functions.iter().map(take_turn).collect();
    }
    let backwards: Vec<TracedWork> = functions.iter().rev().map(take_turn).collect::<Result<_>>()?;
    Ok(backwards.into_iter().rev().collect())
}
