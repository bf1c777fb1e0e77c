//! Finding a CUPTI, claiming it, and answering its callbacks.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gpuscope_cuda::{CallbackEvent, Cupti, CuptiSearch, Driver, Error, Subscription};
use gpuscope_wire::CaptureTrigger;
use gpuscope_wire::records::{CudaFinished, CudaStarted, VisibleDevices, problem};

use crate::code_location::Mappings;
use crate::counters::{self, Profiler};
use crate::cuda::{self, Tracer};
use crate::link::Link;
use crate::{exit, guarded, rivals, threads};

struct Failure {
    problem: u8,
    details: String,
}

pub fn start(link: &'static Link) {
    let wanted = link.settings().cuda || link.settings().trigger == CaptureTrigger::ProfilerApi;
    if wanted && link.tracer.get().is_none() && link.profiler.get().is_none() && !link.control.state().finished {
        if link.settings().counters.is_some() {
            // The profiler leaves again when the driver has started.
            link.tool_threads.enter_tool();
        }
        try_start(link).unwrap_or_else(|failure| link.report(failure.problem, &failure.details));
    }
}

fn try_start(link: &'static Link) -> Result<(), Failure> {
    let failed = |cause: &dyn std::fmt::Display| Failure { problem: problem::FAILED, details: cause.to_string() };
    if let Some(devices) = std::env::var_os("CUDA_VISIBLE_DEVICES") {
        link.send(&VisibleDevices {}, devices.as_bytes());
    }
    let driver: &Driver = Box::leak(Box::new(Driver::load().map_err(|error| failed(&error))?));
    let driver_version = driver.version().map_err(|error| failed(&error))?;
    let candidates = match &link.settings().cupti {
        Some(chosen) => vec![chosen.clone()],
        None => CuptiSearch::for_this_process().candidates(driver_version),
    };

    let mut refusals = Vec::new();
    for path in &candidates {
        let (cupti, subscription) = match claim(path) {
            Ok(claimed) => claimed,
            Err(error @ Error::OtherSubscriber(_)) => {
                return Err(Failure { problem: problem::OTHER_SUBSCRIBER, details: error.to_string() });
            }
            Err(error) => {
                refusals.push(format!("{}: {error}", path.display()));
                continue;
            }
        };
        let version = cupti.version().map_err(|error| failed(&error))?;
        let description = format!("CUPTI {version} at {}, with a driver for CUDA {driver_version}", path.display());
        let unprepared = |error| failed(&format_args!("{error} ({description})"));
        let profiler = link.settings().counters.as_ref().map(|settings| {
            let profiler = link.profiler.get_or_init(|| Profiler::new(link, settings, driver, cupti));
            profiler.prepare(&subscription).map(|()| profiler)
        });
        let worker: Box<dyn FnOnce() + Send> = match profiler.transpose().map_err(unprepared)? {
            Some(profiler) if !link.settings().has_timeline() => {
                link.send(&CudaStarted {}, description.as_bytes());
                // It holds no records back: the launcher knows of each launch that it has yet to get.
                link.send(&CudaFinished {}, b"");
                Box::new(|| counters::run_worker(profiler))
            }
            _ => {
                let tracer = link.tracer.get_or_init(|| Tracer::new(link, driver, cupti, subscription));
                tracer.prepare().map_err(unprepared)?;
                link.send(&CudaStarted {}, description.as_bytes());
                tracer.follow_control_after(|| ());
                Box::new(|| cuda::run_worker(tracer))
            }
        };
        threads::spawn_without_signals(|| guarded(worker)).map_err(|error| failed(&error))?;
        exit::hand_over_before_exit(link);
        // A guest would see the launches that measure, or read our CUPTI's records with the layouts of its own.
        let can_share = link.profiler.get().is_none() && Mappings::read().count_files("libcupti") == 1;
        if can_share {
            cuda::admit_guest()
        } else {
            rivals::watch(cupti)
        }
        return Ok(());
    }
    let details = match refusals.is_empty() {
        true => format!("none was found that a driver for CUDA {driver_version} can run"),
        false => format!("{} (the driver is for CUDA {driver_version})", refusals.join("; ")),
    };
    Err(Failure { problem: problem::NO_CUPTI, details })
}

fn claim(path: &Path) -> gpuscope_cuda::Result<(&'static Cupti, Subscription)> {
    let cupti = Box::leak(Box::new(Cupti::load(path)?));
    Ok((cupti, Subscription::new(cupti, c"gpuscope", |event| guarded(|| handle(event)).unwrap_or_default())?))
}

fn handle(event: CallbackEvent) -> Option<()> {
    let link = Link::current()?;
    link.profiler.get().into_iter().for_each(|profiler| profiler.handle(&event));
    link.tracer.get().filter(|_| !Profiler::is_own_call(&event))?.handle(&event);
    Some(())
}
