//! What a recording does at the end of a segment of its history, so that its own state stays bounded over days.

use std::io::Write;

use gpuscope_format::{Result, Writer};
use gpuscope_model::tables::nvtx;

use super::pending::PendingRows;
use super::recording::Recording;
use crate::system::procfs::TaskStat;

/// With more rows of threads than this, those of the threads that have ended are dropped.
const MAX_THREADS: usize = 1 << 14;

impl Recording {
    /// The time on the clock of the records that is this recording's time zero, and the current time of the recording.
    pub fn zero_and_now(&mut self) -> (u64, i64) {
        (self.clock.zero(), self.clock.tick())
    }

    pub fn utc_epoch(&self) -> Option<i64> {
        self.session.utc_epoch
    }

    /// Makes the next segment independent of the stacks of this one, whose rows must all have been written.
    pub fn end_segment(&mut self) {
        self.stacks.clear();
        self.descriptions.call_frame.clear();
        if self.descriptions.thread.len() > MAX_THREADS {
            self.names.retain_threads(|thread| TaskStat::thread(thread.pid(), thread.tid()).is_some());
            self.descriptions.thread = self.names.thread_rows().collect();
        }
    }

    /// Writes all rows that name things, and the ranges that are still open as if they ended at this time.
    pub fn write_names<'a>(
        &mut self,
        writer: &mut Writer<impl Write>,
        open: impl Iterator<Item = &'a nvtx::Row>,
        end: i64,
    ) -> Result<()> {
        self.strings.mark_all_unwritten();
        writer.write_rows(&self.strings.take_new_rows())?;
        let mut names = PendingRows::default();
        self.descriptions.copy_descriptions(&mut names, 0);
        names.nvtx.extend(open.map(|range| nvtx::Row { duration: Some(end - range.start), ..range.clone() }));
        names.write(Some(writer), 1)
    }
}
