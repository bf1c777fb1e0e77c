//! Tracks the program's processes from perf records, and unwinds their samples.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, BinaryCache};
use super::events::{PerfEvent, PerfEventKind};
use super::short_threads::ShortThreadSampler;
use crate::sources::data::{ContextSwitch, CpuSample, CpuSampleBatch, SampledFrame, SampledThread};

#[derive(Default)]
struct SampledProcess {
    address_space: AddressSpace,
    /// The name of each running thread.
    threads: FxHashMap<u32, Arc<str>>,
}

impl SampledProcess {
    fn thread(&self, pid: u32, tid: u32) -> SampledThread {
        let [thread_name, process_name] = [tid, pid].map(|id| self.threads.get(&id).cloned());
        SampledThread { pid, tid, thread_name, process_name }
    }
}

/// The address spaces and thread names of the program's processes.
pub struct ProcessTree {
    /// The program's processes, by pid. Helpers that the launcher starts later are sampled too, but are not in this
    /// map.
    processes: FxHashMap<u32, SampledProcess>,
    files: BinaryCache,
    /// The period of the regular samples.
    period: Duration,
    pub short_threads: ShortThreadSampler,
}

impl ProcessTree {
    pub fn new(root: u32, period: Duration) -> Self {
        Self {
            processes: FxHashMap::from_iter([(root, SampledProcess::default())]),
            files: BinaryCache::default(),
            period,
            short_threads: ShortThreadSampler::new(period),
        }
    }

    /// Applies one record. Records must come in the order of their times.
    pub fn apply(&mut self, PerfEvent { time, pid, tid, event_kind }: PerfEvent, out: &mut CpuSampleBatch) {
        match (event_kind, self.processes.get_mut(&pid)) {
            (PerfEventKind::Lost(count), _) => out.lost += count,
            (PerfEventKind::Started { parent }, _) => self.start(pid, tid, parent),
            (_, None) => {}
            (PerfEventKind::Mapped { start, length, file_offset, path }, Some(process)) => {
                process.address_space.map(start, length, file_offset, &path)
            }
            (PerfEventKind::Named { name, is_exec }, Some(process)) => {
                if is_exec {
                    *process = SampledProcess::default();
                }
                process.threads.insert(tid, name.into());
            }
            (PerfEventKind::Ended, Some(process)) => {
                out.samples.extend(self.short_threads.thread_ended(tid));
                if process.threads.remove(&tid).is_some() && process.threads.is_empty() {
                    self.processes.remove(&pid);
                }
            }
            (PerfEventKind::Sample(snapshot), Some(process)) => {
                let mut unwind = || {
                    let kernel = snapshot.is_in_kernel.then(|| SampledFrame {
                        address: 0,
                        module: "[kernel]".into(),
                        function: None,
                    });
                    let frames =
                        kernel.into_iter().chain(process.address_space.unwind(&snapshot, &mut self.files)).collect();
                    (process.thread(pid, tid), CpuSample { time, cpu: snapshot.cpu, frames })
                };
                if Duration::from_nanos(snapshot.period_ns) == self.period {
                    self.short_threads.regular_sample(tid, snapshot.cpu);
                    out.samples.push(unwind());
                } else {
                    self.short_threads.fast_sample(tid, snapshot.cpu, unwind);
                }
            }
            (PerfEventKind::Switched { cpu, is_in, is_preempted }, Some(process)) => {
                out.switches.push((process.thread(pid, tid), ContextSwitch { time, cpu, is_in, is_preempted }));
            }
        }
    }

    fn start(&mut self, pid: u32, tid: u32, parent: u32) {
        let Some(from) = self.processes.get(&parent) else { return };
        let name = from.threads.get(&parent).cloned().unwrap_or_default();
        if pid != parent {
            self.processes
                .insert(pid, SampledProcess { address_space: from.address_space.clone(), ..SampledProcess::default() });
        }
        self.processes.entry(pid).or_default().threads.insert(tid, name);
    }
}
