//! Puts timestamp queries around the work and the debug groups of one context.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::time::{Duration, Instant};

use gpuscope_wire::host::GraphicsDevice;
use gpuscope_wire::now;

use super::functions::TimerFunctions;
use super::results::{ContextResults, Submission, TimedEvent};
use crate::events;
use crate::label_stack::LabelText;

/// Calls that are closer together than this share their timestamps.
pub const BURST_GAP_NS: u64 = 50_000;
/// A program that never flushes has its submissions ended at this many queries, so that they can be read and reused.
const MAX_SUBMISSION_QUERIES: usize = 1024;
const QUERIES_AT_A_TIME: usize = 256;
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// The timing of a context. Its methods need that context to be current.
pub struct ContextTimer {
    functions: TimerFunctions,
    /// Between `glBegin` and `glEnd` a query is an error, and in a display list it would become a part of the list.
    pub is_in_primitive: bool,
    pub is_in_list: bool,
    free_queries: Vec<u32>,
    current: Submission,
    /// The function and the first stamp of the work that has no last stamp yet.
    open_work: Option<(&'static CStr, usize)>,
    /// When the last stamp was issued, if the next work may start with it.
    last_stamp_time: Option<u64>,
    /// When the last call that does work returned.
    last_work_time: u64,
    has_gap: bool,
    pending: VecDeque<Submission>,
    results: ContextResults,
}

impl ContextTimer {
    pub fn new(context: usize, functions: TimerFunctions) -> Self {
        events::send(&GraphicsDevice { uuid: functions.uuid }, &functions.renderer);
        Self {
            results: ContextResults::new(context, &functions),
            functions,
            is_in_primitive: false,
            is_in_list: false,
            free_queries: Vec::new(),
            current: Submission::default(),
            open_work: None,
            last_stamp_time: None,
            last_work_time: 0,
            has_gap: false,
            pending: VecDeque::new(),
        }
    }

    fn allows_queries(&self) -> bool {
        !self.is_in_primitive && !self.is_in_list
    }

    fn stamp(&mut self) -> Option<usize> {
        self.allows_queries().then_some(())?;
        if self.free_queries.is_empty() {
            self.free_queries = self.functions.new_queries(QUERIES_AT_A_TIME);
        }
        let (query, time) = (self.free_queries.pop()?, now());
        if self.current.queries.is_empty() {
            self.current.begun = time;
        }
        self.functions.write_timestamp(query);
        self.current.queries.push(query);
        self.last_stamp_time = Some(time);
        Some(self.current.queries.len() - 1)
    }

    /// Writes a stamp, which also ends the open work.
    fn boundary(&mut self) -> Option<usize> {
        let last_stamp = self.stamp()?;
        if let Some((function, first_stamp)) = self.open_work.take() {
            self.current.events.push(TimedEvent::Work { function, first_stamp, last_stamp });
        }
        Some(last_stamp)
    }

    /// Call this before a call that does work.
    pub fn begin_work(&mut self, function: &'static CStr) {
        if self.open_work.is_none() && self.allows_queries() && events::is_capturing() {
            let is_fresh = self.last_stamp_time.is_some_and(|time| now() - time < BURST_GAP_NS);
            let stamp = if is_fresh { Some(self.current.queries.len() - 1) } else { self.stamp() };
            self.open_work = stamp.map(|stamp| (function, stamp));
        }
    }

    /// Call this after such a call. A call that stands alone is timed alone, as the GPU may be idle after it.
    pub fn after_work(&mut self, returned: u64) {
        if returned - std::mem::replace(&mut self.last_work_time, returned) > BURST_GAP_NS {
            self.end_work();
        }
    }

    pub fn end_work(&mut self) {
        if self.open_work.is_some() {
            self.boundary();
        }
    }

    /// Notes the push of a group with its text and id, or with `None` its pop.
    pub fn mark_group(&mut self, pushed: Option<(LabelText, u32)>) {
        if !events::is_capturing() {
            return self.has_gap = true;
        }
        if std::mem::take(&mut self.has_gap) {
            self.current.events.push(TimedEvent::Gap);
        }
        let stamp = self.boundary();
        self.current.events.push(pushed.map_or(TimedEvent::Pop { stamp }, |(text, id)| TimedEvent::Push {
            text,
            id,
            stamp,
        }));
    }

    pub fn is_full(&self) -> bool {
        self.current.queries.len() >= MAX_SUBMISSION_QUERIES
    }

    /// Ends the submission, and returns its number for the call that flushes it. That is zero if it holds nothing.
    pub fn end_submission(&mut self) -> u32 {
        self.end_work();
        if self.current.queries.is_empty() || self.open_work.is_some() {
            return 0;
        }
        let (number, tid) = (events::next_submission(), events::thread_id());
        self.pending.push_back(Submission { number, tid, ..std::mem::take(&mut self.current) });
        self.last_stamp_time = None;
        number
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Sends the times of the submissions that finish within `timeout`.
    pub fn collect(&mut self, timeout: Duration) {
        if !self.has_pending() || !self.allows_queries() {
            return;
        }
        let Self { functions, pending, results, free_queries, .. } = self;
        let deadline = Instant::now() + timeout;
        functions.with_reader(|reader| {
            while let Some(oldest) = pending.front() {
                if oldest.queries.last().is_none_or(|last| reader.is_available(*last)) {
                    results.send(functions, reader, oldest);
                    free_queries.extend(pending.pop_front().into_iter().flat_map(|read| read.queries));
                } else if Instant::now() < deadline {
                    std::thread::sleep(POLL_INTERVAL);
                } else {
                    break;
                }
            }
        });
    }
}
