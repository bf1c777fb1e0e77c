//! The program's processes as the kernel reports them, which turns snapshots into samples.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::events::{Event, What};
use super::remainders::Remainders;
use super::space::{Files, Space};
use super::{Frame, Owner, Sample, Samples, Switch};

#[derive(Default)]
struct Process {
    space: Space,
    /// The name of each that is running.
    threads: FxHashMap<u32, Arc<str>>,
}

impl Process {
    fn owner(&self, pid: u32, tid: u32) -> Owner {
        let [thread_name, process_name] = [tid, pid].map(|id| self.threads.get(&id).cloned());
        Owner { pid, tid, thread_name, process_name }
    }
}

pub struct Tree {
    /// Helpers that we start later are sampled too, and are not among these.
    processes: FxHashMap<u32, Process>,
    files: Files,
    /// That of the regular samples.
    period: Duration,
    pub remainders: Remainders,
}

impl Tree {
    pub fn new(root: u32, period: Duration, remainders: Remainders) -> Self {
        Self {
            processes: FxHashMap::from_iter([(root, Process::default())]),
            files: Files::default(),
            period,
            remainders,
        }
    }

    /// Events must come in the order of their times.
    pub fn follow(&mut self, Event { time, pid, tid, what }: Event, out: &mut Samples) {
        match (what, self.processes.get_mut(&pid)) {
            (What::Lost(count), _) => out.lost += count,
            (What::Started { parent }, _) => self.start(pid, tid, parent),
            (_, None) => {}
            (What::Mapped { start, length, file_offset, path }, Some(own)) => {
                own.space.map(start, length, file_offset, &path)
            }
            (What::Named { name, is_exec }, Some(own)) => {
                if is_exec {
                    *own = Process::default();
                }
                own.threads.insert(tid, name.into());
            }
            (What::Ended, Some(own)) => {
                out.samples.extend(self.remainders.thread_ended(tid));
                if own.threads.remove(&tid).is_some() && own.threads.is_empty() {
                    self.processes.remove(&pid);
                }
            }
            (What::Sample(snapshot), Some(own)) => {
                let mut unwind = || {
                    let kernel =
                        snapshot.is_in_kernel.then(|| Frame { address: 0, module: "[kernel]".into(), function: None });
                    let frames = kernel.into_iter().chain(own.space.unwind(&snapshot, &mut self.files)).collect();
                    (own.owner(pid, tid), Sample { time, cpu: snapshot.cpu, frames })
                };
                if Duration::from_nanos(snapshot.period_ns) == self.period {
                    self.remainders.regular_sample(tid, snapshot.cpu);
                    out.samples.push(unwind());
                } else {
                    self.remainders.fast_sample(tid, snapshot.cpu, unwind);
                }
            }
            (What::Switched { cpu, is_in, is_preempted }, Some(own)) => {
                out.switches.push((own.owner(pid, tid), Switch { time, cpu, is_in, is_preempted }));
            }
        }
    }

    fn start(&mut self, pid: u32, tid: u32, parent: u32) {
        let Some(from) = self.processes.get(&parent) else { return };
        let name = from.threads.get(&parent).cloned().unwrap_or_default();
        if pid != parent {
            self.processes.insert(pid, Process { space: from.space.clone(), ..Process::default() });
        }
        self.processes.entry(pid).or_default().threads.insert(tid, name);
    }
}
