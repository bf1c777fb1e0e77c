//! Pairs the starts and ends that an OpenMP runtime reports. Names and counts match those of nsys.
//!
//! When a thread switches to another task, the regions of the task that it leaves end. They start again when that task
//! resumes.

use gpuscope_model::ThreadId;
use gpuscope_model::codes::openmp_construct as construct;
use gpuscope_model::tables::openmp_event::Row;
use gpuscope_wire::host::{OpenMp, ompt};
use rustc_hash::FxHashMap;

use super::recording::Recording;
use super::values::nonzero;

const INITIAL_TASK: u32 = 1;
const IMPLICIT_TASK: u32 = 2;
const EXPLICIT_TASK: u32 = 4;
const CRITICAL: u32 = 5;
const TASK_YIELDS: u32 = 2;
const TASK_SWITCHES: u32 = 7;
/// The task statuses complete, cancel and detach. Any other status does not change the running task.
const TASK_ENDS: [u32; 3] = [1, 3, 4];

fn work_name(kind: u32) -> &'static str {
    match kind {
        2 => "Sections Region",
        3 => "Single Region (Executor)",
        4 => "Single Region (Waiting)",
        5 => "Workshare Region",
        6 => "Distribute Region",
        7 => "Task Loop Region",
        8 => "Scope Region",
        _ => "Loop Region",
    }
}

fn sync_name(kind: u32) -> &'static str {
    match kind {
        2 | 8 | 9 => "Implicit Barrier",
        3 => "Explicit Barrier",
        4 => "Implementation Barrier",
        5 => "Taskwait",
        6 => "Taskgroup",
        7 => "Reduction",
        _ => "Barrier",
    }
}

fn wait_name(kind: u32) -> &'static str {
    match kind {
        2 | 4 => "Testing Lock",
        3 => "Waiting for Nested Lock",
        CRITICAL => "Waiting to enter Critical Region",
        6 => "Waiting to enter Atomic Region",
        7 => "Waiting to enter Ordered Region",
        _ => "Waiting for Lock",
    }
}

#[derive(Default)]
struct ThreadRegions {
    /// The open regions, from the outermost.
    open: Vec<Row>,
    task: Option<i64>,
    /// The wait for a lock. A failed test of a lock reports no end, so the next wait replaces it.
    wait: Option<Row>,
}

/// The open OpenMP regions of all threads and tasks.
#[derive(Default)]
pub struct OpenMpConverter {
    threads: FxHashMap<ThreadId, ThreadRegions>,
    /// The regions of suspended tasks, by process and task.
    suspended: FxHashMap<(u32, i64), Vec<Row>>,
}

fn end(rows: impl IntoIterator<Item = Row>, time: i64, recording: &mut Recording) {
    for row in rows {
        recording.pending.openmp_event.push(Row { duration: (time - row.start).max(0), ..row });
        recording.summary.counts.openmp_events += 1;
    }
}

impl OpenMpConverter {
    pub fn convert(&mut self, event: OpenMp, thread: ThreadId, recording: &mut Recording) {
        let state = self.threads.entry(thread).or_default();
        let time = recording.clock.report_time(event.time);
        let kind = event.kind;
        let other = nonzero(event.other as i64);
        let task = nonzero(event.task as i64).or(state.task);
        let (construct, name, kind) = match event.callback {
            ompt::IMPLICIT_TASK if kind & INITIAL_TASK != 0 => return,
            ompt::IMPLICIT_TASK => (construct::TASK, "Implicit Task", IMPLICIT_TASK),
            ompt::TASK_SCHEDULE => (construct::TASK, "Explicit Task", EXPLICIT_TASK),
            ompt::TASK_CREATE => (construct::TASK_CREATE, "Explicit Task Creation", 0),
            ompt::PARALLEL => (construct::PARALLEL, "Parallel Region", 0),
            ompt::WORK => (construct::WORKSHARE, work_name(kind), kind),
            ompt::SYNC_REGION => (construct::SYNC_REGION, sync_name(kind), kind),
            ompt::REDUCTION => (construct::REDUCTION, "Reduction", 0),
            ompt::MASKED => (construct::MASTER, "Master Region", 0),
            ompt::MUTEX_ACQUIRE => (construct::MUTEX_WAIT, wait_name(kind), kind),
            ompt::MUTEX_ACQUIRED | ompt::MUTEX_RELEASED => (construct::CRITICAL_SECTION, "Critical Region", kind),
            ompt::FLUSH => (construct::FLUSH, "Flush", 0),
            ompt::CANCEL => (construct::CANCEL, "Cancel", 0),
            _ => return,
        };
        let name = recording.strings.intern(name);
        let parallel_region = nonzero(event.region as i64);
        let row = Row {
            start: time,
            thread,
            name,
            construct,
            kind: nonzero(kind.into()),
            parallel_region,
            task,
            ..Row::default()
        };
        match event.callback {
            ompt::TASK_SCHEDULE => self.switch(event.kind, task, Row { task: other, ..row }, recording),
            ompt::TASK_CREATE | ompt::FLUSH | ompt::CANCEL => end([Row { next_task: other, ..row }], time, recording),
            ompt::MUTEX_ACQUIRE => state.wait = Some(Row { wait_id: other, ..row }),
            ompt::MUTEX_ACQUIRED => {
                end(state.wait.take(), time, recording);
                state.open.extend((kind == CRITICAL).then_some(Row { wait_id: other, ..row }));
            }
            _ if event.is_end != 0 || event.callback == ompt::MUTEX_RELEASED => {
                // Code built for GCC's runtime reports no end of a `single`, which then ends with the enclosing region.
                let at = state.open.iter().rposition(|open| (open.construct, open.kind) == (row.construct, row.kind));
                end(state.open.split_off(at.unwrap_or(state.open.len())), time, recording);
                state.task = state.open.last().and_then(|around| around.task);
            }
            _ => {
                state.task = task;
                state.open.push(Row { count: other, ..row });
            }
        }
    }

    fn switch(&mut self, status: u32, prior: Option<i64>, next: Row, recording: &mut Recording) {
        let resumes_later = matches!(status, TASK_YIELDS | TASK_SWITCHES);
        if !resumes_later && !TASK_ENDS.contains(&status) {
            return;
        }
        let state = self.threads.entry(next.thread).or_default();
        let pid = next.thread.pid();
        let left = state.open.split_off(state.open.iter().rposition(|open| open.task != prior).map_or(0, |at| at + 1));
        end(left.clone(), next.start, recording);
        self.suspended.extend(prior.filter(|_| resumes_later).map(|prior| ((pid, prior), left)));
        state.task = next.task;
        match next.task.and_then(|task| self.suspended.remove(&(pid, task))) {
            Some(rows) => {
                state.open.extend(rows.into_iter().map(|row| Row { start: next.start, thread: next.thread, ..row }))
            }
            None => state.open.extend(resumes_later.then_some(next)),
        }
    }

    pub fn close(self, recording: &mut Recording) {
        let time = recording.clock.tick();
        end(self.threads.into_values().flat_map(|thread| thread.open), time, recording);
    }
}
