//! Follows the program's NVTX ranges for the filters, and begins and ends the ranges that range replay measures.

use std::time::Duration;

use gpuscope_wire::counters::{OpenRange, Replay};

use super::ranges::{RangeOpener, RangeTracker};
use super::{Profiler, launcher};
use crate::connection::Connection;

/// Ends the replay range, if `opener` began it.
pub(super) fn end_replay_range(opener: RangeOpener) {
    let range_tracker = RangeTracker::current();
    if range_tracker.opener() == Some(opener) {
        range_tracker.stop_awaiting_work();
        if let Some(profiler) = Profiler::current() {
            profiler.with_exclusive_lock(Duration::MAX, |state| state.close_batch(&profiler.shared));
        }
        range_tracker.clear_replay_range();
    }
}

fn begin_if_selected(connection: &Connection, opener: RangeOpener) {
    let range_tracker = RangeTracker::current();
    let by_nvtx = connection.settings().counters.as_ref().is_some_and(|settings| settings.replay == Replay::NvtxRange);
    if by_nvtx && range_tracker.opener().is_none() && launcher::match_ranges(connection, range_tracker.open_ranges()) {
        range_tracker.begin_replay_range(opener);
    }
}

pub fn push_range(connection: &Connection, domain: u32, range: OpenRange) {
    if let Some(opener) = RangeTracker::push(connection, domain, range) {
        begin_if_selected(connection, opener);
    }
}

pub fn pop_range(connection: &Connection, domain: u32) {
    if let Some(opener) = RangeTracker::pop(connection, domain) {
        end_replay_range(opener);
    }
}

pub fn start_range(connection: &Connection, range: OpenRange) {
    begin_if_selected(connection, RangeTracker::current().start(range));
}

pub fn end_range(id: u64) {
    end_replay_range(RangeTracker::current().end(id));
}
