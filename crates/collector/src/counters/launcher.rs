//! Our side of the talk with the launcher. If it is gone, nothing more is measured.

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

use crate::link::{Link, lock};

/// Forgetting names only costs their being offered again.
const MOST_NAMES: usize = 1 << 14;

pub fn ask(link: &Link, request: &Request) -> io::Result<Channel> {
    let channel = Channel::connect(&link.session)?;
    channel.send(request).map(|()| channel)
}

pub fn holds(link: &Link, ranges: Vec<OpenRange>) -> bool {
    ask(link, &Request::MatchRanges(ranges)).and_then(|channel| channel.receive()).unwrap_or(false)
}

pub fn setup(link: &Link, gpu: GpuInfo) -> Option<CounterConfig> {
    ask(link, &Request::Config(gpu)).and_then(|channel| channel.receive()).unwrap_or(None)
}

/// Waits for this process's turn at a GPU's counters, and calls `step_back` first if another has it.
pub fn begin(
    link: &Link,
    ticket: MeasurementId,
    gpu: GpuInfo,
    mut step_back: impl FnMut(),
) -> io::Result<(Channel, MeasurementSpec)> {
    let channel = ask(link, &Request::Begin(ticket, gpu))?;
    loop {
        match channel.receive()? {
            LeaseReply::Wait => step_back(),
            LeaseReply::Granted(order) => return Ok((channel, order)),
        }
    }
}

/// Asks, during a turn, for an order that does without a replay.
pub fn run_once(channel: &Channel, hazard: ReplayHazard) -> io::Result<MeasurementSpec> {
    channel.send(&MeasurementUpdate::RunOnce(hazard))?;
    channel.receive()
}

/// Gives back a launch that cannot be measured after all.
pub fn decline(link: &Link, ticket: MeasurementId, cause: &str) -> super::Result<()> {
    Ok(ask(link, &Request::Decline(ticket, cause.to_owned()))?.receive()?)
}

/// What the launcher has turned down for good.
#[derive(Default)]
pub struct Wishes {
    wants_nothing: AtomicBool,
    unwanted: Mutex<FxHashSet<CString>>,
}

impl Wishes {
    pub fn wants_nothing(&self) -> bool {
        self.wants_nothing.load(Ordering::Relaxed)
    }

    pub fn may_want(&self, kernel: &CStr) -> bool {
        !self.wants_nothing() && !lock(&self.unwanted).contains(kernel)
    }

    pub fn offer(&self, link: &Link, offer: LaunchCandidate) -> Option<MeasurementId> {
        let request = Request::Select(offer);
        match (ask(link, &request).and_then(|channel| channel.receive()), request) {
            (Ok(LaunchDecision::Measure(ticket)), _) => return Some(ticket),
            (
                Ok(LaunchDecision::SkipKernel),
                Request::Select(LaunchCandidate { workload: Workload::Kernel { name, .. }, .. }),
            ) => {
                let mut unwanted = lock(&self.unwanted);
                if unwanted.len() == MOST_NAMES {
                    unwanted.clear();
                }
                unwanted.extend(CString::new(name));
            }
            (Ok(LaunchDecision::Skip | LaunchDecision::SkipKernel), _) => {}
            (Ok(LaunchDecision::SkipAll) | Err(_), _) => self.wants_nothing.store(true, Ordering::Relaxed),
        }
        None
    }
}
