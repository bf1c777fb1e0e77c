//! Turns the timestamps of a finished submission into records.

use std::ffi::CStr;

use gpuscope_wire::host::{GraphicsWork, SubmissionRead, graphics_api};

use super::functions::{ResultReader, TimerFunctions};
use crate::events;
use crate::gpu_clock::GpuClock;
use crate::label_stack::{LabelStack, LabelText};

/// Something that a submission holds. A stamp is an index into its queries.
pub enum TimedEvent {
    /// A run of calls that do work, named after the first.
    Work {
        function: &'static CStr,
        first_stamp: usize,
        last_stamp: usize,
    },
    Push {
        text: LabelText,
        id: u32,
        stamp: Option<usize>,
    },
    Pop {
        stamp: Option<usize>,
    },
    /// Groups may have been pushed or popped outside a capture window.
    Gap,
}

/// The commands of a context from one flush to the next.
#[derive(Default)]
pub struct Submission {
    pub number: u32,
    pub tid: u32,
    /// When the first query was issued.
    pub begun: u64,
    pub queries: Vec<u32>,
    pub events: Vec<TimedEvent>,
}

/// The clock of a context, and its groups that have begun on the GPU.
pub struct ContextResults {
    context: u64,
    clock: GpuClock,
    groups: LabelStack,
}

impl ContextResults {
    pub fn new(context: usize, functions: &TimerFunctions) -> Self {
        let clock = GpuClock::new(1.0, functions.timestamp_bits);
        Self { context: context as u64, clock, groups: LabelStack::default() }
    }

    /// The submission's last query must be available.
    pub fn send(&mut self, functions: &TimerFunctions, reader: &ResultReader, submission: &Submission) {
        let ticks = Vec::from_iter(submission.queries.iter().map(|query| reader.ticks(*query)));
        if let (Some(first), Some(last)) = (ticks.first(), ticks.last()) {
            self.clock.calibrate(|| functions.current_ticks());
            self.clock.fit(*first, *last, submission.begun);
        }
        let time = |stamp: usize| self.clock.time(ticks[stamp]);
        let shared = GraphicsWork {
            uuid: functions.uuid,
            queue: self.context,
            tid: submission.tid,
            submission: submission.number,
            api: graphics_api::OPENGL,
            ..GraphicsWork::default()
        };
        for event in &submission.events {
            match event {
                TimedEvent::Work { function, first_stamp, last_stamp } => {
                    let work = GraphicsWork { start: time(*first_stamp), end: time(*last_stamp), ..shared };
                    events::send(&work, function.to_bytes());
                }
                TimedEvent::Push { text, id, stamp } => {
                    self.groups
                        .begin(text.clone(), stamp.map(|stamp| GraphicsWork { start: time(stamp), id: *id, ..shared }));
                }
                TimedEvent::Pop { stamp } => self.groups.end(stamp.map(time)),
                TimedEvent::Gap => self.groups.clear(),
            }
        }
        events::send(&SubmissionRead {}, b"");
    }
}
