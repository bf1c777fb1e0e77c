//! Follows the program's NVTX ranges for the filters, and begins and ends the ranges that range replay measures.

use std::time::Duration;

use gpuscope_wire::counters::{OpenRange, Replay};

use super::scope::{Opener, Scope};
use super::{Profiler, launcher};
use crate::link::Link;

/// Ends the replay range, if `opener` began it.
pub(super) fn close_region(opener: Opener) {
    let scope = Scope::current();
    if scope.opener() == Some(opener) {
        scope.stop_awaiting_work();
        if let Some(profiler) = Profiler::current() {
            profiler.when_alone(Duration::MAX, |bench| bench.close_batch(&profiler.shared));
        }
        scope.clear_region();
    }
}

fn open_if_wanted(link: &Link, opener: Opener) {
    let scope = Scope::current();
    let by_nvtx = link.settings().counters.as_ref().is_some_and(|settings| settings.replay == Replay::NvtxRange);
    if by_nvtx && scope.opener().is_none() && launcher::holds(link, scope.open_ranges()) {
        scope.open_region(opener);
    }
}

pub fn push_range(link: &Link, domain: u32, range: OpenRange) {
    if let Some(opener) = Scope::push(link, domain, range) {
        open_if_wanted(link, opener);
    }
}

pub fn pop_range(link: &Link, domain: u32) {
    if let Some(opener) = Scope::pop(link, domain) {
        close_region(opener);
    }
}

pub fn start_range(link: &Link, range: OpenRange) {
    open_if_wanted(link, Scope::current().start(range));
}

pub fn end_range(id: u64) {
    close_region(Scope::current().end(id));
}
