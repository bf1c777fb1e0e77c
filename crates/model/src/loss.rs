//! The data that a trace is known to have lost.

use crate::tables::loss;
use crate::{Result, Trace};

/// The state of the file that holds a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Integrity {
    /// Whether the writer closed the file. It is false during recording, and after the recorder was killed.
    pub closed: bool,
    /// Frames that are known to have been written and cannot be read.
    pub damaged_frames: u64,
    /// Bytes that belong to no intact frame.
    pub unreadable_bytes: u64,
}

impl Integrity {
    pub const WHOLE: Self = Self { closed: true, damaged_frames: 0, unreadable_bytes: 0 };
}

/// The `kind` of a row of the `loss` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Records that CUPTI or the collector had no room for.
    DroppedRecords,
    /// Processes that ended without flushing their last records.
    UnfinishedProcesses,
    /// Processes that used CUDA and could not be traced.
    UntracedProcesses,
    /// Processes that ended before gpuscope could tell whether they were recorded.
    UninspectedProcesses,
    /// Damaged frames of the file that this one was converted from, as its [`Integrity`] counted them.
    DamagedFrames,
    /// The file that this one was converted from was not closed.
    UnclosedSource,
    /// Unreadable bytes of the file that this one was converted from.
    UnreadableBytes,
    /// Values in a foreign file that do not fit the type of their column, and read as null.
    UnreadableValues,
    /// Events of a foreign file that break its format. What could be read of them is kept.
    BrokenEvents,
    /// Events of a foreign file that may be a device's, and that gpuscope does not understand.
    UnknownEvents,
    /// GPUs whose clock disagreed with the host's in a foreign file. A `notice` says what was done about each.
    WrongClocks,
}

impl LossKind {
    pub const ALL: [Self; 11] = [
        Self::DroppedRecords,
        Self::UnfinishedProcesses,
        Self::UntracedProcesses,
        Self::UninspectedProcesses,
        Self::DamagedFrames,
        Self::UnclosedSource,
        Self::UnreadableBytes,
        Self::UnreadableValues,
        Self::BrokenEvents,
        Self::UnknownEvents,
        Self::WrongClocks,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::DroppedRecords => "dropped_records",
            Self::UnfinishedProcesses => "unfinished_processes",
            Self::UntracedProcesses => "untraced_processes",
            Self::UninspectedProcesses => "uninspected_processes",
            Self::DamagedFrames => "damaged_frames",
            Self::UnclosedSource => "unclosed_source",
            Self::UnreadableBytes => "unreadable_bytes",
            Self::UnreadableValues => "unreadable_values",
            Self::BrokenEvents => "broken_events",
            Self::UnknownEvents => "unknown_events",
            Self::WrongClocks => "wrong_clocks",
        }
    }
}

/// Everything that is known to be missing from a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Loss {
    pub unclosed: bool,
    pub damaged_frames: u64,
    pub unreadable_bytes: u64,
    pub unreadable_values: u64,
    pub dropped_records: u64,
    pub unfinished_processes: u64,
    pub untraced_processes: u64,
    #[serde(default)]
    pub uninspected_processes: u64,
    #[serde(default)]
    pub broken_events: u64,
    #[serde(default)]
    pub unknown_events: u64,
    #[serde(default)]
    pub wrong_clocks: u64,
    /// Events whose times are impossible. They stay in their tables, so whoever reads those counts them.
    pub invalid_times: u64,
}

impl Loss {
    /// Reads every count except `invalid_times`, which only a scan of the events can find.
    pub fn load(trace: &dyn Trace) -> Result<Self> {
        let Integrity { closed, damaged_frames, unreadable_bytes } = trace.integrity();
        let mut total = Self { unclosed: !closed, damaged_frames, unreadable_bytes, ..Self::default() };
        for row in trace.rows::<loss::Row>()? {
            if let Some(kind) = LossKind::ALL.into_iter().find(|kind| kind.name() == row.kind) {
                total.add(kind, row.count.max(0) as u64);
            }
        }
        Ok(total)
    }

    pub fn add(&mut self, kind: LossKind, count: u64) {
        let total = match kind {
            LossKind::DroppedRecords => &mut self.dropped_records,
            LossKind::UnfinishedProcesses => &mut self.unfinished_processes,
            LossKind::UntracedProcesses => &mut self.untraced_processes,
            LossKind::UninspectedProcesses => &mut self.uninspected_processes,
            LossKind::DamagedFrames => &mut self.damaged_frames,
            LossKind::UnreadableBytes => &mut self.unreadable_bytes,
            LossKind::UnreadableValues => &mut self.unreadable_values,
            LossKind::BrokenEvents => &mut self.broken_events,
            LossKind::UnknownEvents => &mut self.unknown_events,
            LossKind::WrongClocks => &mut self.wrong_clocks,
            LossKind::UnclosedSource => return self.unclosed |= count > 0,
        };
        *total = total.saturating_add(count);
    }

    /// The combined loss of two traces.
    pub fn with(&self, other: &Self) -> Self {
        let both = |count: fn(&Self) -> u64| count(self).saturating_add(count(other));
        Self {
            unclosed: self.unclosed || other.unclosed,
            damaged_frames: both(|own| own.damaged_frames),
            unreadable_bytes: both(|own| own.unreadable_bytes),
            unreadable_values: both(|own| own.unreadable_values),
            dropped_records: both(|own| own.dropped_records),
            unfinished_processes: both(|own| own.unfinished_processes),
            untraced_processes: both(|own| own.untraced_processes),
            uninspected_processes: both(|own| own.uninspected_processes),
            broken_events: both(|own| own.broken_events),
            unknown_events: both(|own| own.unknown_events),
            wrong_clocks: both(|own| own.wrong_clocks),
            invalid_times: both(|own| own.invalid_times),
        }
    }

    pub fn is_complete(&self) -> bool {
        *self == Self::default()
    }
}
