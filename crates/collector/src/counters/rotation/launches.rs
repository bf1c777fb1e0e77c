//! Routes the program's launches to the running rotation plan, and asks the launcher for a plan at a checkpoint.

use std::hash::BuildHasher;

use gpuscope_cuda::{DriverCall, Operation};
use gpuscope_wire::counters::{CounterError, Request};
use gpuscope_wire::rotation::{Checkpoint, RotationPlan};
use rustc_hash::FxBuildHasher;

use super::active_plan::{ActivePlan, signature_of};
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
    let (stream, key, signature) = match operation {
        _ if shared.is_capturing() => return Ok(None),
        Operation::Launch(launch, Some(name)) => {
            let signature = signature_of(launch, name.to_bytes());
            (launch.stream, FxBuildHasher.hash_one(signature), Some(signature))
        }
        Operation::LaunchGraph(exec, stream) => (*stream, FxBuildHasher.hash_one(exec), None),
        _ => return Ok(None),
    };
    let needs_exclusive_lock = profiler.state().rotation.needs_exclusive_lock(shared, call, key, signature);
    let Some(launch_context) = needs_exclusive_lock.then(|| LaunchContext::new(shared, call, Some(stream))).flatten()
    else {
        return Ok(None);
    };
    let guard = profiler.lock_and_measure(|state| {
        if state.rotation.has_ended() {
            // Work that is still queued would be missing from the timeline.
            let _ = shared.idle.wait_for_queue(shared.driver, launch_context.target.context);
            state.rotation.finish(shared, &mut state.hardware);
        } else if !state.rotation.has_active_plan() {
            state.rotation.active_plan = make_checkpoint(&launch_context, state)?;
        }
        let MeasurementState {
            rotation: RotationExecutor { active_plan: Some(active_plan), loop_detector },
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
                let name = name.map(|name| name.to_string_lossy().into_owned());
                let loaded = LoadedKernel::new(shared, launch.clone(), name)?;
                active_plan.before(&launch_context, hardware, &loaded, loop_detector.is_in_scope(shared))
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
                launch.follow(empty_graphs, loop_detector.is_in_scope(shared))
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
) -> Result<Option<ActivePlan>> {
    let time = gpuscope_wire::now();
    let out_of_scope = state.rotation.loop_detector.take_out_of_scope();
    let session = TraceSession::current().ok_or(MeasureError::NoTimeline)?;
    shared.idle.wait_for_queue(shared.driver, target.context)?;
    crate::cuda::flush_to_launcher(session);
    let gpu = state.hardware.describe_with_free_memory(target.device)?;
    log::debug!("asking for a rotation plan for GPU {}", target.device);
    let checkpoint = Checkpoint { time, device: target.device, gpu, out_of_scope };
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
