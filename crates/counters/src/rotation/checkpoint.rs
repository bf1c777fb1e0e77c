//! Serves one checkpoint of a process, and the pause of the timeline in which its launches are then measured.

use std::io;

use gpuscope_record::lock;
use gpuscope_wire::counters::{CounterError, GpuInfo};
use gpuscope_wire::rotation::{
    Checkpoint, MAX_TRIGGER_LENGTH, MergedLaunches, RotationPlan, RotationUpdate, WindowFailure,
};
use gpuscope_wire::{Channel, RunStage};

use super::launch_groups::{LaunchGroup, LaunchGroups};
use super::outcomes::{Attempt, GroupOutcomes};
use super::planner::RotationPlanner;
use super::spread;
use super::windows::PlannedWindow;
use crate::CounterProgress;
use crate::evaluation::worker::MeasuredBatch;
use crate::server::launch_selector::CompletedLaunch;
use crate::server::requests::CounterServer;

/// A pause of the timeline, in which one process measures the planned windows.
struct Pause<'a, 'm> {
    planner: &'a RotationPlanner,
    server: &'a CounterServer<'a, 'm>,
    channel: &'a Channel,
    pid: u32,
    gpu: GpuInfo,
}

impl RotationPlanner {
    /// Plans windows from the work so far, and receives their results if there are any to measure.
    pub fn serve_checkpoint(
        &self,
        server: &CounterServer,
        channel: &Channel,
        pid: u32,
        checkpoint: Checkpoint,
    ) -> io::Result<()> {
        server.recorder.drain();
        lock(&self.recent_work).exclude(pid, &checkpoint.out_of_scope);
        // After the last capture window, the loop that counts is the one that was recorded.
        let since = if self.control.windows_used_up() { 0 } else { checkpoint.since };
        lock(&self.recent_work).note_steady(pid, since);
        // The checkpoint must not block during another's pause, as that process may be waiting for this one.
        let is_recording = self.control.state().stage == RunStage::Recording;
        let Some(_serving) = self.serving.try_lock().ok().filter(|_| is_recording) else {
            return channel.send(&None::<RotationPlan>);
        };
        let mut outcomes = lock(&self.outcomes);
        self.control.request_checkpoint(None);
        let (grouping, planned) = self.plan(&mut outcomes, (pid, checkpoint.device));
        log::debug!(
            "checkpoint of process {pid} on device {}: {} launches in {} groups, of which {} are planned in {} windows",
            checkpoint.device,
            grouping.launches.len(),
            grouping.groups.len(),
            planned.iter().map(|planned| planned.groups.len()).sum::<usize>(),
            planned.len()
        );
        if planned.is_empty() {
            if self.pacing.is_some() {
                server.recorder.add_pause(checkpoint.time, gpuscope_wire::now());
            }
            return channel.send(&None::<RotationPlan>);
        }

        self.control.set_stage(RunStage::Rotating);
        self.pm_sampling_lock.await_release();
        let pause = Pause { planner: self, server, channel, pid, gpu: checkpoint.gpu };
        let measured = pause.measure(&mut outcomes, &grouping, &planned);
        // With no capture window left, no newer work will be seen, so later pauses are planned from the work so far.
        if !self.control.windows_used_up() {
            lock(&self.recent_work).note_pause();
        }
        let mut groups = planned.iter().flat_map(|planned| &planned.groups);
        self.note_progress(
            groups.all(|group| outcomes.last_attempt(&grouping.groups[*group]) == Some(Attempt::Measured)),
        );
        self.control.set_stage(RunStage::Recording);
        server.recorder.add_pause(checkpoint.time, gpuscope_wire::now());
        measured.and_then(|()| channel.send(&()))
    }
}

impl Pause<'_, '_> {
    /// Sends the plan to the process, and passes the results of each window on to the evaluation thread.
    fn measure(
        &self,
        outcomes: &mut GroupOutcomes,
        grouping: &LaunchGroups,
        planned: &[PlannedWindow],
    ) -> io::Result<()> {
        let Self { planner, server, channel, pid, gpu } = self;
        let config = server.config_for(gpu);
        let (passes, patched_passes) = config.as_ref().map_or((0, 0), |config| (config.passes, config.patched_passes));
        let clocks_locked = server.lock_clocks(gpu);
        let recent = if grouping.is_up_to_date { &grouping.names[..] } else { &[] };
        channel.send(&Some(RotationPlan {
            config,
            windows: planned.iter().map(|planned| planned.window.clone()).collect(),
            history: recent[recent.len().saturating_sub(MAX_TRIGGER_LENGTH)..].to_vec(),
        }))?;
        for PlannedWindow { groups, .. } in planned {
            let groups = Vec::from_iter(groups.iter().map(|group| &grouping.groups[*group]));
            let name =
                gpuscope_cubin::KernelNames::from_symbol(lock(&planner.recent_work).symbol(groups[0].signature.name))
                    .short;
            let measured = loop {
                match channel.receive()? {
                    RotationUpdate::Pass(pass) => {
                        server.report_progress(CounterProgress::Measuring { name: name.clone(), pass, passes })
                    }
                    // One launch can fail the pass for all, so they are tried again one by one.
                    RotationUpdate::Measured { counts: Err(CounterError::Failed(_)), .. } if groups.len() > 1 => {
                        break Err((&groups[..], Attempt::CountersFailed));
                    }
                    RotationUpdate::Measured { counts, launches } => break Ok((counts, launches)),
                    RotationUpdate::Failed(WindowFailure::LoopChanged) => break Err((&groups, Attempt::LoopChanged)),
                    RotationUpdate::Failed(WindowFailure::Unmeasurable(launches, cause)) => {
                        break Err((groups.get(launches).unwrap_or(&groups), Attempt::Unmeasurable(cause)));
                    }
                    RotationUpdate::Done => return Ok(()),
                }
            };
            let (attempted, attempt) = measured.as_ref().err().copied().unwrap_or((&groups, Attempt::Measured));
            log::debug!("the window of {name}, with {} groups: {attempt:?}", groups.len());
            outcomes.note(attempted, attempt);
            let Ok((counts, launches)) = measured else { continue };
            let complete = |(merged, group): (MergedLaunches, &LaunchGroup)| {
                let values = spread::values(&merged, if counts.is_ok() { patched_passes } else { 0 }, group.duration);
                CompletedLaunch { pid: *pid, candidate: merged.candidate, measurement: Ok(merged.measurement), values }
            };
            let launches = launches.into_iter().zip(groups).map(complete).collect();
            let _ = server.evaluator.send(MeasuredBatch { gpu: gpu.clone(), counts, launches, passes, clocks_locked });
        }
        channel.receive::<RotationUpdate>().map(drop)
    }
}
