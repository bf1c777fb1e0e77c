//! One checkpoint of a process, and the pause that may follow it.

use std::io;
use std::sync::mpsc;

use gpuscope_wire::counters::{CounterError, GpuInfo};
use gpuscope_wire::rotation::{Checkpoint, MergedLaunches, RotationPlan, RotationUpdate};
use gpuscope_wire::{Channel, RunStage};

use super::survey::{Group, Survey};
use super::tally::Tally;
use super::windows::Planned;
use super::{Rotator, spread};
use crate::counters::desk::Complete;
use crate::counters::evaluator::Measured;
use crate::counters::server::Server;
use crate::counters::{Meter, Progress, lock};
use crate::recorder::{Message, Order};

struct Pause<'a, M> {
    rotator: &'a Rotator,
    server: &'a Server<'a, M>,
    channel: &'a Channel,
    pid: u32,
    gpu: GpuInfo,
}

impl Rotator {
    pub fn follow<M: Meter>(
        &self,
        server: &Server<M>,
        channel: &Channel,
        pid: u32,
        checkpoint: Checkpoint,
    ) -> io::Result<()> {
        let (done, drained) = mpsc::channel();
        let _ = server.recorder.send(Message::Order(Order::Drain(done)));
        let _ = drained.recv();
        lock(&self.observations).leave_out(pid, &checkpoint.out_of_scope);
        // Another process may be waiting for this one.
        if self.control.state().stage != RunStage::Recording {
            return channel.send(&None::<RotationPlan>);
        }
        let mut tally = lock(&self.tally);
        self.control.request_checkpoint(None);
        let (survey, planned) = self.plan(&mut tally, (pid, checkpoint.device));
        if planned.is_empty() {
            return channel.send(&None::<RotationPlan>);
        }

        self.control.set_stage(RunStage::Rotating);
        self.counters_in_use.await_release();
        let pause = Pause { rotator: self, server, channel, pid, gpu: checkpoint.gpu };
        let followed = pause.follow(&mut tally, &survey, &planned);
        // With no window to come, nothing newer will be seen, and what is left gets its turn from what is known.
        if !self.control.windows_used_up() {
            lock(&self.observations).note_pause();
        }
        self.control.set_stage(RunStage::Recording);
        let _ = server.recorder.send(Message::Paused(checkpoint.time, gpuscope_wire::now()));
        followed.and_then(|()| channel.send(&()))
    }
}

impl<M: Meter> Pause<'_, M> {
    fn follow(&self, tally: &mut Tally, survey: &Survey, planned: &[Planned]) -> io::Result<()> {
        let Self { rotator, server, channel, pid, gpu } = self;
        let setup = server.setup_for(gpu);
        let (passes, patched_passes) = setup.as_ref().map_or((0, 0), |setup| (setup.passes, setup.patched_passes));
        let clocks_locked = server.lock_clocks(gpu);
        channel.send(&Some(RotationPlan {
            config: setup,
            windows: planned.iter().map(|planned| planned.window.clone()).collect(),
        }))?;
        for Planned { groups, .. } in planned {
            let groups = Vec::from_iter(groups.iter().map(|group| &survey.groups[*group]));
            let name =
                gpuscope_cubin::KernelNames::from_symbol(lock(&rotator.observations).symbol(groups[0].signature.name))
                    .short;
            let measured = loop {
                match channel.receive()? {
                    RotationUpdate::Pass(pass) => server.tell(Progress::Measuring { name: name.clone(), pass, passes }),
                    // One launch can fail the pass for all, so they are tried again one by one.
                    RotationUpdate::Measured { counts: Err(CounterError::Failed(_)), .. } if groups.len() > 1 => {
                        break None;
                    }
                    RotationUpdate::Measured { counts, launches } => break Some((counts, launches)),
                    RotationUpdate::Failed => break None,
                    RotationUpdate::Done => return Ok(()),
                }
            };
            groups.iter().for_each(|group| tally.note(group, measured.is_some()));
            let Some((counts, launches)) = measured else { continue };
            let complete = |(merged, group): (MergedLaunches, &Group)| {
                let values = spread::values(&merged, if counts.is_ok() { patched_passes } else { 0 }, group.duration);
                Complete { pid: *pid, offer: merged.candidate, reading: Ok(merged.measurement), values }
            };
            let launches = launches.into_iter().zip(groups).map(complete).collect();
            let _ = server.evaluator.send(Measured { gpu: gpu.clone(), counts, launches, passes, clocks_locked });
        }
        channel.receive::<RotationUpdate>().map(drop)
    }
}
