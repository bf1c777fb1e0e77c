//! Runs the program from launch to end.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gpuscope_wire::SessionListener;

use crate::convert::Recording;
use crate::counters::Progress;
use crate::program::TICK;
use crate::run::Run;
use crate::{Error, Options, Problem, Program, Result, Summary, Wait};

/// Something that the user should hear at once.
#[derive(Debug)]
pub enum Update<'a> {
    Problem(&'a Problem),
    /// The program has ended, and these processes of its are waited for.
    WaitingFor(&'a [(u32, String)]),
    Progress(&'a Progress),
    /// The program runs unrecorded, and takes requests under this name.
    Idle {
        session: &'a str,
    },
    /// The new report has replaced an earlier one of this name.
    Replaced {
        report: &'a Path,
        /// The files that the program was given, with links resolved.
        inputs: &'a [PathBuf],
    },
    /// A report has its final place.
    Written(&'a Path),
    /// A file is whole, and the program runs on.
    Finished(&'a Summary),
}

/// Runs a program under the collector. Returns when the last file is whole; the program may then still be ending.
/// The summary has no path if no file was being written by then, or if whoever asked for the shutdown has got it.
///
/// This takes over the signals of the calling process and reaps its children.
pub fn record(options: &Options, mut update: impl FnMut(Update)) -> Result<(Summary, Program)> {
    let listener = SessionListener::new(options.collector.clone()).map_err(Error::Setup)?;
    let mut run = Run::start(options, listener, Recording::start(options), &mut update)?;
    let shuts_down = supervise(options, &mut run, &mut update, |is_due| is_due);
    Ok(run.finish(shuts_down, &mut update))
}

/// Looks after the program until it ends, or until `is_over` says to shut it down. Returns whether it did say so.
/// `is_over` is told whether the schedule would.
pub(crate) fn supervise(
    options: &Options,
    Run { program, session, schedule, .. }: &mut Run,
    update: &mut impl FnMut(Update),
    mut is_over: impl FnMut(bool) -> bool,
) -> bool {
    let mut leftovers = Leftovers::default();
    loop {
        session.serve(update);
        let was_running = !program.has_ended();
        let interrupted = program.poll();
        if program.has_ended() {
            let waits = options.wait == Wait::All && (was_running || !interrupted);
            if !waits || leftovers.are_gone(program, update) {
                return false;
            }
        }
        if is_over(schedule.advance(session, program.pid(), update)) {
            return true;
        }
        std::thread::sleep(TICK);
    }
}

/// The processes that outlive the one that we launched.
#[derive(Default)]
struct Leftovers {
    since: Option<Instant>,
    announced: bool,
}

impl Leftovers {
    fn are_gone(&mut self, program: &Program, update: &mut impl FnMut(Update)) -> bool {
        let left = program.processes();
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        if !left.is_empty() && waited > Duration::from_secs(1) {
            if !std::mem::replace(&mut self.announced, true) {
                update(Update::WaitingFor(&left));
            }
            std::thread::sleep(20 * TICK);
        }
        left.is_empty()
    }
}
