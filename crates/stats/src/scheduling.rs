//! The intervals in which threads ran on a CPU.

use gpuscope_model::ThreadId;
use gpuscope_model::tables::context_switch;
use rustc_hash::FxHashMap;

use crate::{RequiredData, Result, View};

pub const SWITCHES: RequiredData = RequiredData { what: "context switches", any_of: &[context_switch::TABLE] };

/// An interval in which one thread ran on one CPU, between two context switches.
#[derive(Clone, Copy, Debug)]
pub struct CpuInterval {
    pub start: i64,
    pub end: i64,
    pub thread: ThreadId,
    pub cpu: u32,
    /// Whether the interval ended although the thread was still runnable.
    pub was_preempted: bool,
    /// The position of the interval's first context switch among those of the view.
    pub row: u32,
}

/// The intervals, in the order of their ends. One whose start or end was not recorded is left out.
pub fn cpu_intervals(view: &View) -> Result<Vec<CpuInterval>> {
    let mut switches = Vec::from_iter(view.rows::<context_switch::Row>()?.into_iter().zip(0..));
    switches.sort_by_key(|(switch, _)| switch.start);
    let mut running = FxHashMap::default();
    let mut runs = Vec::new();
    for (context_switch::Row { start, cpu, is_in, thread, state }, row) in switches {
        if is_in != 0 {
            running.insert(thread, CpuInterval { start, end: start, thread, cpu, was_preempted: false, row });
        } else if let Some(run) = running.remove(&thread) {
            runs.push(CpuInterval { end: start, was_preempted: state == Some(1), ..run });
        }
    }
    Ok(runs)
}
