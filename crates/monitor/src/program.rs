//! All processes of the program, what is kept of those that have ended, and the memory of their GPUs.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use gpuscope_model::MemoryTrace;
use gpuscope_model::tables::step_time;
use gpuscope_record::MemorySample;
use gpuscope_wire::now;

use crate::output::account;
use crate::process::{MonitoredProcess, traced_spans};
use crate::time::SECOND;

/// The number of ended processes whose steps are kept, and whose last launches are.
const MAX_ENDED: usize = 64;
const MAX_LAST_LAUNCHES: usize = 8;
/// The last dump follows the end of a process within this time. If that process was traced, the time is no pause.
const END_MARGIN: u64 = 2 * SECOND;

/// What the summary keeps of a process that has ended.
struct EndedProcess {
    sentences: Vec<String>,
    step_times: Vec<step_time::Row>,
}

/// The state of the whole program.
#[derive(Default)]
pub struct ProgramState {
    /// The running processes, by pid.
    pub processes: BTreeMap<u32, MonitoredProcess>,
    /// The first and the latest sample of each GPU's memory.
    pub memory: BTreeMap<u32, [MemorySample; 2]>,
    /// A sentence for each of the processes that have ended last.
    pub last_launches: VecDeque<String>,
    ended: VecDeque<EndedProcess>,
    /// The spans in which the kernels of ended processes were traced.
    traced: Vec<Range<u64>>,
}

impl ProgramState {
    pub fn add_memory(&mut self, sample: MemorySample) {
        self.memory.entry(sample.device).or_insert_with(|| [sample.clone(), sample.clone()])[1] = sample.clone();
    }

    /// Moves a process to those that have ended, and returns it. `keep` is how much of the timeline a dump has.
    pub fn end(&mut self, pid: u32, keep: u64) -> Option<MonitoredProcess> {
        let (process, now) = (self.processes.remove(&pid)?, now());
        self.traced.extend(process.traced.iter().map(|span| span.start..span.end.min(now + END_MARGIN)));
        self.traced.retain(|span| span.end > now.saturating_sub(2 * keep));
        self.last_launches.extend(account::last_launch(&process));
        if self.last_launches.len() > MAX_LAST_LAUNCHES {
            self.last_launches.pop_front();
        }
        let sentences = account::loops(&process);
        if !sentences.is_empty() {
            self.ended.push_back(EndedProcess { sentences, step_times: account::step_times(&process).collect() });
        }
        if self.ended.len() > MAX_ENDED {
            self.ended.pop_front();
        }
        Some(process)
    }

    /// The spans in which no process had its kernels traced.
    pub fn untraced(&self) -> Vec<Range<u64>> {
        let running = self.processes.values().flat_map(|process| process.traced.iter());
        traced_spans::gaps(running.chain(self.traced.iter().cloned()))
    }

    /// A sentence for each loop of each process.
    pub fn describe_loops(&self) -> impl Iterator<Item = String> {
        let ended = self.ended.iter().flat_map(|process| process.sentences.iter().cloned());
        ended.chain(self.processes.values().flat_map(account::loops))
    }

    pub fn add_step_times(&self, tables: &mut MemoryTrace) {
        self.ended.iter().for_each(|process| tables.push_rows(&process.step_times));
        self.processes.values().for_each(|process| tables.push_rows(&Vec::from_iter(account::step_times(process))));
    }
}
