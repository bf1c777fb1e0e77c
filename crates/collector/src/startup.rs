//! Finds a CUPTI, subscribes to it, and dispatches its callbacks to the tracer and the counter profiler.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use gpuscope_cuda::{CallbackEvent, Cupti, CuptiSearch, Driver, Error, Subscription, cupti_advice};
use gpuscope_wire::CaptureTrigger;
use gpuscope_wire::records::{CudaFinished, CudaStarted, Rank, VisibleDevices, problem};

use crate::code_location::Mappings;
use crate::connection::Connection;
use crate::counters::{self, Profiler, ToolThreads};
use crate::cuda::{self, TraceSession};
use crate::guard::guarded;
use crate::leak_workaround::LeakWorkaround;
use crate::memory::DriverRecorder;
use crate::monitor::CallMonitor;
use crate::{exit, subscriber_conflict, threads};

struct StartupFailure {
    problem: u8,
    details: String,
}

/// Starts what the launcher's settings ask for, once in each process. A failure is reported to the launcher.
pub fn start(connection: &'static Connection) {
    let wanted = connection.settings().cuda || connection.settings().trigger == CaptureTrigger::ProfilerApi;
    if wanted
        && TraceSession::current().is_none()
        && Profiler::current().is_none()
        && !connection.control.state().finished
    {
        if connection.settings().counters.is_some() {
            // The matching `leave_tool` comes in the callback for the end of `cuInit`.
            ToolThreads::current().enter_tool();
        }
        try_start(connection).unwrap_or_else(|failure| connection.report(failure.problem, &failure.details));
    }
}

fn try_start(connection: &'static Connection) -> Result<(), StartupFailure> {
    let failed =
        |cause: &dyn std::fmt::Display| StartupFailure { problem: problem::FAILED, details: cause.to_string() };
    if let Some(devices) = std::env::var_os("CUDA_VISIBLE_DEVICES") {
        connection.send(&VisibleDevices {}, devices.as_bytes());
    }
    let rank_in = |variable| std::env::var(variable).ok()?.trim().parse().ok();
    if let Some(rank) = connection.settings().rank_variables.iter().find_map(rank_in) {
        connection.send(&Rank { rank }, b"");
    }
    let driver: &Driver = Box::leak(Box::new(Driver::load().map_err(|error| failed(&error))?));
    let driver_version = driver.version().map_err(|error| failed(&error))?;
    let candidates = match &connection.settings().cupti {
        Some(chosen) => vec![chosen.clone()],
        None => CuptiSearch::for_this_process().candidates(driver_version),
    };

    log::debug!("the driver is for CUDA {driver_version}; CUPTI candidates, best first: {candidates:?}");
    let mut rejections = Vec::new();
    for path in &candidates {
        let (cupti, subscription) = match subscribe(path) {
            Ok(claimed) => claimed,
            Err(error @ Error::OtherSubscriber(_)) => {
                return Err(StartupFailure { problem: problem::OTHER_SUBSCRIBER, details: error.to_string() });
            }
            Err(error) => {
                log::debug!("cannot use the CUPTI at {}: {error}", path.display());
                rejections.push(format!("{}: {error}", path.display()));
                continue;
            }
        };
        let version = cupti.version().map_err(|error| failed(&error))?;
        let description = format!("CUPTI {version} at {}, with a driver for CUDA {driver_version}", path.display());
        log::debug!("using {description}");
        LeakWorkaround::init(connection, cupti, &subscription);
        let unprepared = |error| failed(&format_args!("{error} ({description})"));
        let profiler = connection.settings().counters.as_ref().map(|settings| {
            let profiler = Profiler::init(connection, settings, driver, cupti);
            log::debug!("collecting counters, with the replay mode {:?}", settings.replay);
            profiler.prepare(&subscription).map(|()| profiler)
        });
        let worker: Box<dyn FnOnce() + Send> = match profiler.transpose().map_err(unprepared)? {
            Some(profiler) if !connection.settings().has_timeline() => {
                connection.send(&CudaStarted {}, description.as_bytes());
                // No records are buffered in this mode: the launcher knows of each launch whose results it has yet to
                // get.
                connection.send(&CudaFinished {}, b"");
                Box::new(|| counters::run_worker(profiler))
            }
            _ => {
                let session = TraceSession::init(connection, driver, cupti, subscription);
                session.prepare().map_err(unprepared)?;
                if Profiler::current().is_some() {
                    counters::watch_traced_functions(session.tracer);
                }
                if connection.settings().cuda && connection.settings().memory {
                    DriverRecorder::init(session.tracer);
                }
                if connection.settings().monitor {
                    CallMonitor::init(session.tracer);
                }
                connection.send(&CudaStarted {}, description.as_bytes());
                session.tracer.sync_with_control_after(|| ());
                Box::new(|| cuda::run_worker(session))
            }
        };
        threads::spawn_without_signals(|| guarded(worker)).map_err(|error| failed(&error))?;
        exit::wait_for_worker_at_exit();
        // An in-process profiler would see the replayed launches, or read our CUPTI's records with its own CUPTI's
        // layouts.
        let can_share = Profiler::current().is_none() && Mappings::read().count_files("libcupti") == 1;
        if can_share {
            log::debug!("sharing CUPTI with any in-process profiler");
            cuda::install_in_process_hooks()
        } else {
            log::debug!("not sharing CUPTI, as counters are collected or the process has not exactly one CUPTI");
            subscriber_conflict::watch(cupti)
        }
        return Ok(());
    }
    let details = match rejections.is_empty() {
        true => format!("none was found that a driver for CUDA {driver_version} can run"),
        false => format!("{} (the driver is for CUDA {driver_version})", rejections.join("; ")),
    };
    let details = format!("{details}. To get one, {}", cupti_advice(driver_version));
    Err(StartupFailure { problem: problem::NO_CUPTI, details })
}

fn subscribe(path: &Path) -> gpuscope_cuda::Result<(&'static Cupti, Subscription)> {
    let cupti = Box::leak(Box::new(Cupti::load(path)?));
    Ok((cupti, Subscription::new(cupti, c"gpuscope", |event| guarded(|| handle(event)).unwrap_or_default())?))
}

fn handle(event: CallbackEvent) -> Option<()> {
    LeakWorkaround::current().into_iter().for_each(|workaround| workaround.handle(&event));
    Profiler::current().into_iter().for_each(|profiler| profiler.handle(&event));
    CallMonitor::current().into_iter().for_each(|monitor| monitor.handle(&event));
    DriverRecorder::current().into_iter().for_each(|recorder| recorder.handle(&event));
    TraceSession::current().filter(|_| !counters::is_own_call(&event))?.handle(&event);
    Some(())
}
