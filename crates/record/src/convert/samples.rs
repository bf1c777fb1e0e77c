//! Converts what the launcher observes from outside the program: samples, context switches and system calls.

use gpuscope_model::codes::event_class;
use gpuscope_model::tables::{context_switch, cpu_sample, python_sample, stack_frame, system_call};
use gpuscope_model::{LossKind, ProcessId, ThreadId};
use syscalls::Sysno;

use super::recording::Recording;
use super::stacks::NO_NAME;
use crate::sources::data::{CpuSampleBatch, PythonSample, SampledThread, SystemCall};
use crate::system::procfs::TaskStat;

impl Recording {
    pub fn add_samples(&mut self, CpuSampleBatch { samples, switches, lost }: CpuSampleBatch) {
        if lost > 0 {
            self.count_loss(LossKind::DroppedRecords, lost, None);
        }
        for (sampled, sample) in samples {
            let thread = self.register_sampled_thread(&sampled);
            self.summary.counts.cpu_samples += 1;
            let id = self.summary.counts.cpu_samples as i64;
            let start = self.clock.report_time(sample.time);
            for (depth, frame) in (0..).zip(&sample.frames) {
                let symbol = self.strings.intern(frame.function.as_deref().unwrap_or(NO_NAME));
                let module = self.strings.intern(&frame.module);
                let unresolved = Some(frame.function.is_none().into());
                let address = Some(frame.address as i64);
                self.pending.stack_frame.push(stack_frame::Row {
                    sample: id,
                    symbol,
                    module,
                    unresolved,
                    address,
                    depth,
                });
            }
            self.pending.cpu_sample.push(cpu_sample::Row { id, start, cpu: Some(sample.cpu), thread, cycles: 1 });
        }
        for (sampled, switch) in switches {
            let thread = self.register_sampled_thread(&sampled);
            self.pending.context_switch.push(context_switch::Row {
                start: self.clock.report_time(switch.time),
                cpu: switch.cpu,
                is_in: switch.is_in.into(),
                thread,
                state: Some(switch.is_preempted.into()),
            });
            self.summary.counts.context_switches += u64::from(switch.is_in);
        }
    }

    fn register_sampled_thread(&mut self, sampled: &SampledThread) -> ThreadId {
        let thread = ProcessId::local(sampled.pid).thread(sampled.tid);
        self.name_process(sampled.pid, sampled.process_name.as_deref());
        self.name_thread(thread, sampled.thread_name.as_deref().unwrap_or_default(), None);
        thread
    }

    pub fn add_python_sample(&mut self, PythonSample { time, pid, tid, frames, is_compiling }: PythonSample) {
        let start = self.clock.report_time(time);
        let thread = self.register_thread(pid, tid);
        let stack = self.stack(frames);
        self.follow_compilations(thread, start, is_compiling.then_some(stack));
        self.pending.python_sample.push(python_sample::Row { start, thread, stack });
        self.summary.counts.python_samples += 1;
    }

    pub fn add_system_call(&mut self, SystemCall { pid, tid, number, start, end }: SystemCall) {
        if self.names.own_threads.contains(&tid) {
            return;
        }
        let name = match Sysno::new(number as usize) {
            Some(known) => self.strings.intern(known.name()),
            None => self.strings.intern(&format!("syscall_{number}")),
        };
        if number == Sysno::execve.id() as u64 {
            self.name_process(pid, TaskStat::process(pid).map(|task| task.name).as_deref());
        }
        let (start, duration) = self.clock.clamped_span(start, end);
        let thread = self.register_thread(pid, tid);
        let event_class = event_class::SYSTEM_CALL;
        self.pending.system_call.push(system_call::Row { start, duration, thread, name, event_class, callchain: 0 });
        self.summary.counts.system_calls += 1;
    }
}
