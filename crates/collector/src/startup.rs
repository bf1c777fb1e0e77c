//! Finds a CUPTI, subscribes to it, and dispatches its callbacks to the tracer and the counter profiler.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gpuscope_cuda::{CallbackEvent, Cupti, CuptiSearch, Driver, Error, Subscription};
use gpuscope_wire::CaptureTrigger;
use gpuscope_wire::records::{CudaFinished, CudaStarted, VisibleDevices, problem};

use crate::code_location::Mappings;
use crate::counters::{self, Profiler, ToolThreads};
use crate::cuda::{self, TraceSession};
use crate::guard::guarded;
use crate::link::Link;
use crate::{exit, rivals, threads};

struct Failure {
    problem: u8,
    details: String,
}

/// Starts what the launcher's settings ask for, once in each process. A failure is reported to the launcher.
pub fn start(link: &'static Link) {
    let wanted = link.settings().cuda || link.settings().trigger == CaptureTrigger::ProfilerApi;
    if wanted && TraceSession::current().is_none() && Profiler::current().is_none() && !link.control.state().finished {
        if link.settings().counters.is_some() {
            // The matching `leave_tool` comes in the callback for the end of `cuInit`.
            ToolThreads::current().enter_tool();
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

    log::debug!("the driver is for CUDA {driver_version}; CUPTI candidates, best first: {candidates:?}");
    let mut refusals = Vec::new();
    for path in &candidates {
        let (cupti, subscription) = match claim(path) {
            Ok(claimed) => claimed,
            Err(error @ Error::OtherSubscriber(_)) => {
                return Err(Failure { problem: problem::OTHER_SUBSCRIBER, details: error.to_string() });
            }
            Err(error) => {
                log::debug!("cannot use the CUPTI at {}: {error}", path.display());
                refusals.push(format!("{}: {error}", path.display()));
                continue;
            }
        };
        let version = cupti.version().map_err(|error| failed(&error))?;
        let description = format!("CUPTI {version} at {}, with a driver for CUDA {driver_version}", path.display());
        log::debug!("using {description}");
        let unprepared = |error| failed(&format_args!("{error} ({description})"));
        let profiler = link.settings().counters.as_ref().map(|settings| {
            let profiler = Profiler::init(link, settings, driver, cupti);
            log::debug!("collecting counters, with the replay mode {:?}", settings.replay);
            profiler.prepare(&subscription).map(|()| profiler)
        });
        let worker: Box<dyn FnOnce() + Send> = match profiler.transpose().map_err(unprepared)? {
            Some(profiler) if !link.settings().has_timeline() => {
                link.send(&CudaStarted {}, description.as_bytes());
                // No records are buffered in this mode: the launcher knows of each launch whose results it has yet to
                // get.
                link.send(&CudaFinished {}, b"");
                Box::new(|| counters::run_worker(profiler))
            }
            _ => {
                let session = TraceSession::init(link, driver, cupti, subscription);
                session.prepare().map_err(unprepared)?;
                link.send(&CudaStarted {}, description.as_bytes());
                session.tracer.follow_control_after(|| ());
                Box::new(|| cuda::run_worker(session))
            }
        };
        threads::spawn_without_signals(|| guarded(worker)).map_err(|error| failed(&error))?;
        exit::hand_over_before_exit();
        // An in-process profiler would see the replayed launches, or read our CUPTI's records with its own CUPTI's
        // layouts.
        let can_share = Profiler::current().is_none() && Mappings::read().count_files("libcupti") == 1;
        if can_share {
            log::debug!("sharing CUPTI with any in-process profiler");
            cuda::admit_guest()
        } else {
            log::debug!("not sharing CUPTI, as counters are collected or the process has not exactly one CUPTI");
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
    Profiler::current().into_iter().for_each(|profiler| profiler.handle(&event));
    TraceSession::current().filter(|_| !counters::is_own_call(&event))?.handle(&event);
    Some(())
}
