//! The collector's requests to the launcher. If the launcher is gone, nothing more is measured.

use std::ffi::{CStr, CString};
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use gpuscope_wire::Channel;
use gpuscope_wire::counters::{
    CounterConfig, GpuInfo, LaunchCandidate, LaunchDecision, LeaseReply, MeasurementId, MeasurementSpec,
    MeasurementUpdate, OpenRange, ReplayHazard, Request, Workload,
};
use rustc_hash::FxHashSet;

use super::MeasureError;
use crate::connection::Connection;
use crate::locking::lock;

/// Past this many names the cache is cleared, which only costs asking the launcher about them again.
const MAX_NAMES: usize = 1 << 14;

/// Opens a channel to the launcher, and sends a request on it.
pub fn send_request(connection: &Connection, request: &Request) -> io::Result<Channel> {
    let channel = Channel::connect(&connection.session)?;
    channel.send(request).map(|()| channel)
}

/// Whether these open NVTX ranges pass the user's range filters.
pub fn match_ranges(connection: &Connection, ranges: Vec<OpenRange>) -> bool {
    send_request(connection, &Request::MatchRanges(ranges)).and_then(|channel| channel.receive()).unwrap_or(false)
}

/// The counter configuration for a GPU, if the launcher has one.
pub fn config(connection: &Connection, gpu: GpuInfo) -> Option<CounterConfig> {
    send_request(connection, &Request::Config(gpu)).and_then(|channel| channel.receive()).unwrap_or(None)
}

/// Waits for the lease on a GPU's counters. Calls `release_counters` first if another process is ahead.
pub fn begin(
    connection: &Connection,
    id: MeasurementId,
    gpu: GpuInfo,
    mut release_counters: impl FnMut(),
) -> io::Result<(Channel, MeasurementSpec)> {
    let channel = send_request(connection, &Request::Begin(id, gpu))?;
    loop {
        match channel.receive()? {
            LeaseReply::Wait => {
                log::debug!("measurement {id} waits for another process to release the counters");
                release_counters();
            }
            LeaseReply::Granted(spec) => return Ok((channel, spec)),
        }
    }
}

/// Asks, while the lease is held, for a measurement that needs only one pass.
pub fn run_once(channel: &Channel, hazard: ReplayHazard) -> io::Result<MeasurementSpec> {
    channel.send(&MeasurementUpdate::RunOnce(hazard))?;
    channel.receive()
}

/// Tells the launcher that a selected launch cannot be measured after all.
pub fn decline(connection: &Connection, id: MeasurementId, cause: &MeasureError) -> super::Result<()> {
    log::debug!("measurement {id} is declined: {cause}");
    Ok(send_request(connection, &Request::Decline(id, cause.to_string()))?.receive()?)
}

/// The launcher's permanent rejections, which save a round trip for each later launch of those kernels.
#[derive(Default)]
pub struct FilterCache {
    wants_nothing: AtomicBool,
    unwanted: Mutex<FxHashSet<CString>>,
}

impl FilterCache {
    pub fn wants_nothing(&self) -> bool {
        self.wants_nothing.load(Ordering::Relaxed)
    }

    pub fn may_want(&self, kernel: &CStr) -> bool {
        !self.wants_nothing() && !lock(&self.unwanted).contains(kernel)
    }

    /// Asks the launcher whether to measure a launch. Returns its measurement id if so.
    pub fn select(&self, connection: &Connection, candidate: LaunchCandidate) -> Option<MeasurementId> {
        let request = Request::Select(candidate);
        match (send_request(connection, &request).and_then(|channel| channel.receive()), request) {
            (Ok(LaunchDecision::Measure(id)), Request::Select(candidate)) => {
                log::debug!("measurement {id} is of {:?}", candidate.workload);
                return Some(id);
            }
            (
                Ok(LaunchDecision::SkipKernel),
                Request::Select(LaunchCandidate { workload: Workload::Kernel { name, .. }, .. }),
            ) => {
                let mut unwanted = lock(&self.unwanted);
                if unwanted.len() == MAX_NAMES {
                    unwanted.clear();
                }
                unwanted.extend(CString::new(name));
            }

            (Ok(LaunchDecision::SkipAll) | Err(_), _) => self.wants_nothing.store(true, Ordering::Relaxed),
            (Ok(_), _) => {}
        }
        None
    }
}
