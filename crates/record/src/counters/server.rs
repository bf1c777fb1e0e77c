//! Answers the collectors during one run of the program.

use std::io;
use std::sync::mpsc::{Sender, SyncSender};
use std::sync::{Arc, Mutex, Weak};

use gpuscope_wire::counters::{
    CounterConfig, CounterError, GpuInfo, LeaseReply, MeasurementId, MeasurementSpec, MeasurementUpdate, Request,
};
use gpuscope_wire::rotation::RotationPlan;
use gpuscope_wire::{Channel, ChannelListener};
use rustc_hash::FxHashMap;

use super::clocks::Keeper;
use super::desk::Desk;
use super::evaluator::Measured;
use super::rotation::Rotator;
use super::turns::Turns;
use super::{Meter, PassLimit, Progress, Target, lock};
use crate::recorder::Message;
use crate::{Problem, nvml};

pub struct Server<'a, M> {
    pub desk: Mutex<Desk>,
    pub meter: &'a Mutex<M>,
    pub wants_trace: bool,
    pub setups: Mutex<FxHashMap<Target, Result<CounterConfig, CounterError>>>,
    pub turns: Turns,
    pub rotator: Option<Rotator>,
    pub keeper: Option<Mutex<Keeper>>,
    pub evaluator: SyncSender<Measured>,
    pub recorder: Sender<Message>,
}

impl<M: Meter> Server<'_, M> {
    /// Serves until this process knocks, and then ends the talks that are left.
    pub fn serve(&self, listener: &ChannelListener) {
        let mut open: Vec<Weak<Channel>> = Vec::new();
        std::thread::scope(|scope| {
            scope.spawn(|| self.plan_ahead());
            loop {
                let (channel, pid) = match listener.accept() {
                    Ok((_, pid)) if pid == std::process::id() => break,
                    Ok(accepted) => accepted,
                    Err(cause) => {
                        self.report(Problem::ConnectionFailed(cause.to_string()));
                        std::thread::sleep(crate::program::TICK);
                        continue;
                    }
                };
                // A talk that breaks off leaves its launch at the desk, which reports it.
                let mut keep = |channel| {
                    let channel = Arc::new(channel);
                    open.retain(|channel| channel.strong_count() > 0);
                    open.push(Arc::downgrade(&channel));
                    channel
                };
                match (channel.receive(), &self.rotator) {
                    (Ok(Request::Select(offer)), rotator) => {
                        let refusal = rotator.as_ref().and_then(|rotator| lock(&rotator.shortlist).turn_down(&offer));
                        let _ = channel.send(&refusal.unwrap_or_else(|| lock(&self.desk).judge(pid, offer)));
                    }
                    (Ok(Request::Decline(ticket, cause)), _) => {
                        let name = lock(&self.desk).decline(ticket);
                        name.into_iter()
                            .for_each(|what| self.report(Problem::NotMeasured { what, cause: cause.clone() }));
                        let _ = channel.send(&());
                    }
                    (Ok(Request::MatchRanges(ranges)), _) => _ = channel.send(&lock(&self.desk).holds(&ranges)),
                    (Ok(Request::Config(gpu)), _) => _ = channel.send(&self.setup_for(&gpu).ok()),
                    (Ok(Request::Begin(ticket, gpu)), _) => {
                        let channel = keep(channel);
                        scope.spawn(move || self.follow(&channel, pid, ticket, gpu));
                    }
                    (Ok(Request::Checkpoint(checkpoint)), Some(rotator)) if lock(&self.desk).admits_process(pid) => {
                        let channel = keep(channel);
                        scope.spawn(move || rotator.follow(self, &channel, pid, checkpoint));
                    }
                    (Ok(Request::Checkpoint(_)), _) => _ = channel.send(&None::<RotationPlan>),
                    (Err(_), _) => {}
                }
            }
            open.iter().filter_map(Weak::upgrade).for_each(|channel| channel.stop_receiving());
        });
    }

    /// One turn of a process at a GPU's counters.
    fn follow(&self, channel: &Channel, pid: u32, ticket: MeasurementId, gpu: GpuInfo) -> io::Result<()> {
        let setup = self.setup_for(&gpu);
        let passes_of = |setup: &Result<CounterConfig, CounterError>| setup.as_ref().map_or(0, |setup| setup.passes);
        let mut passes = passes_of(&setup);
        let _turn = self.turns.take(gpu.uuid, pid, || _ = channel.send(&LeaseReply::Wait));
        let Some((name, resume)) = lock(&self.desk).begin(ticket) else { return Ok(()) };
        let clocks_locked = self.lock_clocks(&gpu);
        let tell = |pass, passes| self.tell(Progress::Measuring { name: name.clone(), pass, passes });
        tell(resume.as_ref().map_or(0, |resume| resume.pass), passes);
        channel.send(&LeaseReply::Granted(MeasurementSpec {
            config: setup,
            limited_by: None,
            wants_activity: self.wants_trace,
            resume,
        }))?;
        let results = loop {
            match channel.receive()? {
                MeasurementUpdate::Pass(pass) => tell(pass, passes),
                MeasurementUpdate::RunOnce(hazard) => {
                    let limited_by = Some(hazard).filter(|hazard| passes > 1 || hazard.may_wait());
                    let setup = Target::of(&gpu, limited_by).and_then(|target| self.setup(target));
                    passes = passes_of(&setup);
                    channel.send(&MeasurementSpec {
                        config: setup,
                        limited_by,
                        wants_activity: self.wants_trace,
                        resume: None,
                    })?;
                }
                MeasurementUpdate::End(results) => break results,
            }
        };
        let launches = lock(&self.desk).end(results.launches, results.counts.as_deref().ok(), passes);
        let _ = self.evaluator.send(Measured { gpu, counts: results.counts, launches, passes, clocks_locked });
        Ok(())
    }

    /// Returns whether they are locked.
    pub fn lock_clocks(&self, gpu: &GpuInfo) -> bool {
        let failed = |cause| self.report(Problem::ClocksNotLocked { gpu: gpu.name.clone(), cause });
        self.keeper.as_ref().is_some_and(|keeper| lock(keeper).lock(gpu.uuid).map_err(failed).is_ok())
    }

    pub fn tell(&self, progress: Progress) {
        let _ = self.recorder.send(Message::Progress(progress));
    }

    /// Planning takes about as long as the program needs to start CUDA.
    fn plan_ahead(&self) {
        if lock(&self.setups).is_empty() {
            let chip = std::thread::scope(|scope| {
                scope.spawn(|| lock(self.meter).prepare());
                nvml::likely_chip()
            });
            chip.map(|chip| {
                self.setup(Target { chip: chip.to_owned(), is_nearly_full: false, pass_limit: PassLimit::None })
            });
        }
    }

    pub fn setup_for(&self, gpu: &GpuInfo) -> Result<CounterConfig, CounterError> {
        Target::of(gpu, None).and_then(|target| self.setup(target))
    }

    fn setup(&self, target: Target) -> Result<CounterConfig, CounterError> {
        let plan = |target: &Target| {
            lock(self.meter).setup(target).map_err(CounterError::Failed)?.ok_or(CounterError::NotRequested)
        };
        lock(&self.setups).entry(target).or_insert_with_key(plan).clone()
    }

    fn report(&self, problem: Problem) {
        let _ = self.recorder.send(Message::Problem(problem));
    }
}
