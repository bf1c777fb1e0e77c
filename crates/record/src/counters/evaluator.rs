//! Turns counts into values, beside the program, which is already measuring its next kernel.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender};

use gpuscope_model::tables::missing;
use gpuscope_wire::counters::{CounterError, GpuInfo, KernelProperties};

use super::code::Gatherer;
use super::desk::Complete;
use super::single_runs::SingleRuns;
use super::{LEFT_OUT_WITHOUT_REPLAY, Meter, Progress, Value, instructions, lock, name_of, short_name_of};
use crate::Problem;
use crate::convert::ProfiledLaunch;
use crate::recorder::Message;

const NOT_REPLAYED: &str = "PC samples and counts for each instruction, which take our own kernel replay";

pub struct Measured {
    pub gpu: GpuInfo,
    pub counts: Result<Vec<u8>, CounterError>,
    pub launches: Vec<Complete>,
    pub passes: u32,
    pub clocks_locked: bool,
}

/// The reason that goes into each missing value, and what the user is told once.
fn explain(refusal: &CounterError) -> (&'static str, Option<Problem>) {
    match refusal {
        CounterError::NotRequested => ("not collected", None),
        CounterError::Forbidden => ("counters forbidden", Some(Problem::CountersForbidden)),
        CounterError::Busy => ("counters busy", Some(Problem::CountersBusy)),
        CounterError::Failed(cause) => ("counters failed", Some(Problem::CountersFailed(cause.clone()))),
    }
}

/// Runs until the other end of `inbox` is dropped. Nobody listens once the file has failed, which is told elsewhere.
pub fn run(
    inbox: Receiver<Measured>,
    meter: &Mutex<impl Meter>,
    mut gatherer: Option<Gatherer>,
    wants_instructions: bool,
    recorder: Sender<Message>,
) {
    let report = |problem| _ = recorder.send(Message::Problem(problem));
    let mut single_runs = SingleRuns::default();
    for Measured { gpu, counts, launches, passes, clocks_locked } in inbox {
        let counts = counts.as_deref().map_err(|refusal| {
            let (reason, problem) = explain(refusal);
            problem.map(report);
            reason
        });
        let mut profiled = Vec::new();
        for Complete { pid, offer, reading, mut values } in launches {
            let name = short_name_of(&offer.workload);
            let reading = match reading {
                Ok(reading) => reading,
                Err(cause) => {
                    report(Problem::NotMeasured { what: name, cause });
                    continue;
                }
            };
            if reading.kept_caches {
                report(Problem::CachesKept(name.clone()));
            }
            let gather = |(code, facts): (&mut Gatherer, KernelProperties)| {
                code.gather(pid, facts.cubin, name_of(&offer.workload), report)
            };
            let mut code = gatherer.as_mut().zip(reading.properties).map(gather).unwrap_or_default();
            let mut instances = Vec::new();
            if let Some(found) = &reading.instructions {
                found.gaps.iter().for_each(|gap| report(Problem::CodeLeftOut(gap.clone())));
                values.extend(instructions::totals(found));
                instances = instructions::instances(found, |name| gatherer.as_mut()?.address_of(pid, name, &mut code));
            } else if wants_instructions && reading.properties.is_some() && counts.is_ok() {
                report(Problem::CodeLeftOut(NOT_REPLAYED.into()));
            }
            let mut meter = lock(meter);
            values.extend(meter.values(&gpu, &offer.workload, &reading, counts));
            let lacks =
                |cause| values.iter().any(|(_, value)| matches!(value, Value::Missing(reason) if reason == cause));
            if lacks(missing::GPU_FULL) {
                report(Problem::NoRoomForPatches);
            }
            if let Some(hazard) = reading.limited_by.filter(|_| lacks(LEFT_OUT_WITHOUT_REPLAY)) {
                single_runs.add(hazard, &name);
            }
            profiled.push(ProfiledLaunch {
                pid,
                offer,
                values,
                instances,
                sections: meter.sections(),
                clocks_locked,
                code,
            });
            let _ = recorder
                .send(Message::Progress(Progress::Finished { name, passes: if counts.is_ok() { passes } else { 0 } }));
        }
        let _ = recorder.send(Message::Profiled(profiled));
    }
    single_runs.problems().for_each(report);
}
