//! Measuring a loop as the program runs it, a pass in each round. Nothing is saved, and nothing runs twice.

mod graphs;
mod repeats;
mod round;
mod turn;

use std::hash::BuildHasher;

use gpuscope_cuda::{Context, DriverCall, Launch, Operation};
use gpuscope_wire::counters::{CounterError, Request};
use gpuscope_wire::rotation::{Checkpoint, LaunchSignature, RotationPlan, hash_name};
use repeats::Repeats;
use rustc_hash::FxBuildHasher;
use turn::Turn;

use super::bench::Bench;
use super::hardware::Hardware;
use super::offers::{Measuring, Occasion};
use super::work::Subject;
use super::{Profiler, Result, launcher};

#[derive(Default)]
pub struct Rotor {
    repeats: Repeats,
    /// While a plan is being followed.
    turn: Option<Turn>,
}

fn signature_of(launch: &Launch, name: &[u8]) -> LaunchSignature {
    LaunchSignature { name: hash_name(name), grid: launch.grid, block: launch.block }
}

/// For each piece of work that the program is about to start.
pub fn before(profiler: &'static Profiler, call: &DriverCall, operation: &Operation) -> Result<Measuring> {
    let (stream, key, signature) = match operation {
        _ if profiler.is_capturing() => return Ok(None),
        Operation::Launch(launch, Some(name)) => {
            let signature = signature_of(launch, name.to_bytes());
            (launch.stream, FxBuildHasher.hash_one(signature), Some(signature))
        }
        Operation::LaunchGraph(exec, stream) => (*stream, FxBuildHasher.hash_one(exec), None),
        _ => return Ok(None),
    };
    let needs_gate = profiler.bench().rotor.needs_gate(profiler, call, key, signature);
    let Some(occasion) = needs_gate.then(|| Occasion::new(profiler, call, Some(stream))).flatten() else {
        return Ok(None);
    };
    let pass = profiler.take_gate(|bench| {
        if bench.rotor.has_ended() {
            // What is still queued would be missing from the timeline.
            let _ = profiler.idle.wait_for_queue(profiler.driver, occasion.site.context);
            bench.rotor.finish(profiler, &mut bench.hardware);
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
                let subject = Subject::new(profiler, launch.clone(), name)?;
                turn.before(&occasion, hardware, &subject, repeats.is_in_scope(profiler))
            }
            Operation::LaunchGraph(exec, _) => {
                let launch = graphs::GraphLaunch { occasion: &occasion, call, exec: *exec, stream, turn, hardware };
                launch.follow(empty_graphs, repeats.is_in_scope(profiler))
            }
            _ => Ok(()),
        }
    });
    pass.map(Some)
}

/// Hands over all launches so far, and asks what to measure.
fn check_in(Occasion { profiler, site, .. }: &Occasion, bench: &mut Bench) -> Result<Option<Turn>> {
    let (time, out_of_scope) = (gpuscope_wire::now(), bench.rotor.repeats.take_out_of_scope());
    let tracer = profiler.link.tracer.get().ok_or("there is no timeline")?;
    profiler.idle.wait_for_queue(profiler.driver, site.context)?;
    crate::cuda::hand_over(tracer);
    let gpu = bench.hardware.describe_with_room(site.device)?;
    let checkpoint = Checkpoint { time, device: site.device, gpu, out_of_scope };
    let channel = launcher::ask(profiler.link, &Request::Checkpoint(checkpoint))?;
    let Some(mut plan) = channel.receive::<Option<RotationPlan>>()? else { return Ok(None) };
    tracer.follow_control_after(|| ());
    if bench.hardware.is_forbidden {
        plan.config = Err(CounterError::Forbidden);
    }
    Ok(Some(Turn::new(channel, site.context, plan, bench.flusher(profiler, *site))))
}

impl Rotor {
    /// Most launches need no more than this.
    fn needs_gate(
        &mut self,
        profiler: &Profiler,
        call: &DriverCall,
        key: u64,
        kernel: Option<LaunchSignature>,
    ) -> bool {
        let Profiler { link, driver, settings, .. } = profiler;
        match &mut self.turn {
            Some(turn) if call.context() != Some(turn.context) => false,
            Some(turn) => turn.has_ended() || kernel.is_none_or(|kernel| !turn.lets_pass(kernel)),
            None if settings.seeks_loops => {
                link.control.state().is_capturing() && self.repeats.note(profiler, key, call.correlation())
            }
            None => link
                .control
                .requested_checkpoint(link.pid)
                .is_some_and(|wanted| driver.current_device().is_ok_and(|own| own == wanted)),
        }
    }

    pub fn is_turning(&self) -> bool {
        self.turn.is_some()
    }

    pub fn is_counting(&self) -> bool {
        self.turn.as_ref().is_some_and(Turn::is_in_pass)
    }

    /// Whether it is time to [`finish`](Self::finish).
    pub fn has_ended(&self) -> bool {
        self.turn.as_ref().is_some_and(Turn::has_ended)
    }

    pub fn after(&mut self, profiler: &Profiler, hardware: &mut Hardware, was_launched: bool) {
        self.turn.iter_mut().for_each(|turn| turn.after(profiler, hardware, was_launched));
    }

    /// Work that is not planned for has come.
    pub fn break_pass(&mut self, profiler: &Profiler, hardware: &mut Hardware) {
        self.turn.iter_mut().filter(|turn| turn.is_in_pass()).for_each(|turn| turn.give_up_window(profiler, hardware));
    }

    /// Gives the counters back, and lets the timeline go on.
    pub fn finish(&mut self, profiler: &Profiler, hardware: &mut Hardware) {
        if let Some(turn) = self.turn.take() {
            let _ = profiler.driver.in_context(turn.context, || turn.finish(profiler, hardware));
            self.repeats.start_afresh();
            profiler.link.tracer.get().into_iter().for_each(|tracer| tracer.follow_control_after(|| ()));
        }
    }

    pub fn forget(&mut self, profiler: &Profiler, hardware: &mut Hardware, context: Context) {
        if self.turn.as_ref().is_some_and(|turn| turn.context == context) {
            self.finish(profiler, hardware);
        }
    }
}
