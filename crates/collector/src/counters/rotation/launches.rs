//! Routes the program's launches to the running rotation plan, and asks the launcher for a plan at a checkpoint.

use std::hash::BuildHasher;

use gpuscope_cuda::{DriverCall, Operation};
use gpuscope_wire::counters::{CounterError, Request};
use gpuscope_wire::rotation::{Checkpoint, RotationPlan};
use rustc_hash::FxBuildHasher;

use super::turn::{Turn, signature_of};
use super::{Rotor, graphs};
use crate::counters::bench::Bench;
use crate::counters::gate::Measuring;
use crate::counters::launch_context::Occasion;
use crate::counters::work::Subject;
use crate::counters::{MeasureError, Profiler, Result, launcher};
use crate::cuda::TraceSession;

/// Handles a launch that the program is about to make, and counts it if the current plan wants it.
pub fn before(profiler: &'static Profiler, call: &DriverCall, operation: &Operation) -> Result<Measuring> {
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
    let needs_gate = profiler.bench().rotor.needs_gate(shared, call, key, signature);
    let Some(occasion) = needs_gate.then(|| Occasion::new(shared, call, Some(stream))).flatten() else {
        return Ok(None);
    };
    let pass = profiler.take_gate(|bench| {
        if bench.rotor.has_ended() {
            // Work that is still queued would be missing from the timeline.
            let _ = shared.idle.wait_for_queue(shared.driver, occasion.site.context);
            bench.rotor.finish(shared, &mut bench.hardware);
        } else if !bench.rotor.is_turning() {
            bench.rotor.turn = check_in(&occasion, bench)?;
        }
        let Bench { rotor: Rotor { turn: Some(turn), repeats }, hardware, empty_graphs, .. } = bench else {
            return Ok(());
        };
        match operation {
            _ if turn.context != occasion.site.context => Ok(()),
            Operation::Launch(launch, name) => {
                let name = name.map(|name| name.to_string_lossy().into_owned());
                let subject = Subject::new(shared, launch.clone(), name)?;
                turn.before(&occasion, hardware, &subject, repeats.is_in_scope(shared))
            }
            Operation::LaunchGraph(exec, _) => {
                let launch = graphs::GraphLaunch { occasion: &occasion, call, exec: *exec, stream, turn, hardware };
                launch.follow(empty_graphs, repeats.is_in_scope(shared))
            }
            _ => Ok(()),
        }
    });
    pass.map(Some)
}

/// Makes a checkpoint: flushes all records so far to the launcher, and asks it for a plan.
fn check_in(Occasion { shared, site, .. }: &Occasion, bench: &mut Bench) -> Result<Option<Turn>> {
    let (time, out_of_scope) = (gpuscope_wire::now(), bench.rotor.repeats.take_out_of_scope());
    let session = TraceSession::current().ok_or(MeasureError::NoTimeline)?;
    shared.idle.wait_for_queue(shared.driver, site.context)?;
    crate::cuda::hand_over(session);
    let gpu = bench.hardware.describe_with_room(site.device)?;
    log::debug!("asking for a rotation plan for GPU {}", site.device);
    let checkpoint = Checkpoint { time, device: site.device, gpu, out_of_scope };
    let channel = launcher::ask(shared.link, &Request::Checkpoint(checkpoint))?;
    let Some(mut plan) = channel.receive::<Option<RotationPlan>>()? else { return Ok(None) };
    log::debug!(
        "got a rotation plan of {} windows; passes: {:?}",
        plan.windows.len(),
        plan.config.as_ref().map(|config| config.passes)
    );
    session.tracer.follow_control_after(|| ());
    if bench.hardware.is_forbidden {
        plan.config = Err(CounterError::Forbidden);
    }
    Ok(Some(Turn::new(channel, site.context, plan, bench.flusher(shared, *site))))
}
