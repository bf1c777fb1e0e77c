//! Routes the program's launches to the running rotation plan, and asks the launcher for a plan at a checkpoint.

use gpuscope_cuda::{DriverCall, Operation};
use gpuscope_wire::counters::{CounterError, Request};
use gpuscope_wire::rotation::{Checkpoint, RotationPlan, WindowFailure};

use super::active_plan::ActivePlan;
use super::executor::breaks_window;
use super::{RotationExecutor, graphs};
use crate::counters::launch_context::LaunchContext;
use crate::counters::launch_lock::ExclusiveGuard;
use crate::counters::state::MeasurementState;
use crate::counters::work::LoadedKernel;
use crate::counters::{MeasureError, Profiler, Result, launcher};
use crate::cuda::TraceSession;

/// Handles a launch that the program is about to make, and counts it if the current plan wants it.
pub fn before(profiler: &'static Profiler, call: &DriverCall, operation: &Operation) -> Result<ExclusiveGuard> {
    let shared = &profiler.shared;
    let stream = match operation {
        _ if shared.is_capturing() => return Ok(None),
        Operation::Launch(launch, Some(_)) => launch.stream,
        Operation::LaunchGraph(_, stream) => *stream,
        _ => return Ok(None),
    };
    let needs_exclusive_lock = profiler.state().rotation.needs_exclusive_lock(shared, call, operation);
    let Some(launch_context) = needs_exclusive_lock.then(|| LaunchContext::new(shared, call, Some(stream))).flatten()
    else {
        return Ok(None);
    };
    let guard = profiler.lock_and_measure(|state| {
        let loop_state = shared.steady.confirmed_state(call);
        if state.rotation.has_ended(shared) {
            // Work that is still queued would be missing from the timeline.
            let _ = shared.idle.wait_for_queue(shared.driver, launch_context.target.context);
            state.rotation.finish(shared, &mut state.hardware);
        } else if !state.rotation.has_active_plan() && !loop_state.is_tuning {
            state.rotation.checked_stretch = loop_state.stretch;
            state.rotation.active_plan = make_checkpoint(&launch_context, state, loop_state.since)?;
        }
        let MeasurementState {
            rotation: RotationExecutor { active_plan: Some(active_plan), checkpoint_trigger, .. },
            hardware,
            empty_graphs,
            ..
        } = state
        else {
            return Ok(());
        };
        match operation {
            _ if active_plan.context != launch_context.target.context => Ok(()),
            Operation::Launch(launch, name) => {
                if name.is_some_and(|name| breaks_window(active_plan, name)) {
                    active_plan.abandon_window(shared, hardware, WindowFailure::LoopChanged);
                }
                let name = name.map(|name| name.to_string_lossy().into_owned());
                let loaded = LoadedKernel::new(shared, launch.clone(), name)?;
                active_plan.before(&launch_context, hardware, &loaded, checkpoint_trigger.is_in_scope(shared))
            }
            Operation::LaunchGraph(exec, _) => {
                let launch = graphs::GraphLaunch {
                    launch_context: &launch_context,
                    call,
                    exec: *exec,
                    stream,
                    active_plan,
                    hardware,
                };
                launch.follow(empty_graphs, checkpoint_trigger.is_in_scope(shared))
            }
            _ => Ok(()),
        }
    });
    guard.map(Some)
}

/// Makes a checkpoint: flushes all records so far to the launcher, and asks it for a plan.
fn make_checkpoint(
    LaunchContext { shared, target, .. }: &LaunchContext,
    state: &mut MeasurementState,
    since: u32,
) -> Result<Option<ActivePlan>> {
    let time = gpuscope_wire::now();
    let out_of_scope = state.rotation.checkpoint_trigger.take_out_of_scope();
    let session = TraceSession::current().ok_or(MeasureError::NoTimeline)?;
    shared.idle.wait_for_queue(shared.driver, target.context)?;
    crate::cuda::flush_to_launcher(session);
    let gpu = state.hardware.describe_with_free_memory(target.device)?;
    log::debug!("asking for a rotation plan for GPU {}", target.device);
    let checkpoint = Checkpoint { time, device: target.device, gpu, since, out_of_scope };
    let channel = launcher::send_request(shared.connection, &Request::Checkpoint(checkpoint))?;
    let Some(mut plan) = channel.receive::<Option<RotationPlan>>()? else { return Ok(None) };
    log::debug!(
        "got a rotation plan of {} windows; passes: {:?}",
        plan.windows.len(),
        plan.config.as_ref().map(|config| config.passes)
    );
    session.tracer.sync_with_control_after(|| ());
    if state.hardware.is_forbidden {
        plan.config = Err(CounterError::Forbidden);
    }
    Ok(Some(ActivePlan::new(channel, target.context, plan, state.flusher(shared, *target))))
}
