//! Converts the records of the preloaded libraries: OS runtime calls, MPI, OpenMP, OpenACC, graphics and video.

use gpuscope_model::codes::event_class;
use gpuscope_model::tables::{mpi_call, mpi_rank, os_call};
use gpuscope_model::{LossKind, ThreadId};
use gpuscope_wire::host::{MpiCall, NO_VALUE, OsCall, Record};
use gpuscope_wire::{QueueConsumer, QueueEntry};

use super::graphics::GraphicsConverter;
use super::recording::Recording;
use super::values::lossy;
use super::{openacc, openmp};

/// The queue that the preloaded libraries of all processes share, and the state that converting it needs.
pub struct HostCallConverter {
    queue: QueueConsumer,
    openmp: openmp::OpenMpConverter,
    openacc: openacc::OpenAccConverter,
    graphics: GraphicsConverter,
    /// The names of processes that have had no event since their `exec`. Each gets its row with its first event.
    started: rustc_hash::FxHashMap<u32, String>,
}

impl HostCallConverter {
    pub fn new(queue: QueueConsumer) -> Self {
        Self {
            queue,
            openmp: Default::default(),
            openacc: Default::default(),
            graphics: Default::default(),
            started: Default::default(),
        }
    }

    pub fn drain(&mut self, recording: &mut Recording) {
        let lost = self.queue.drain(|QueueEntry { pid, tid, record, text }| {
            if let Record::Loaded(_) = record {
                self.graphics.restart_process(pid);
                return drop(self.started.insert(pid, lossy(text)));
            }
            if recording.names.own_threads.contains(&tid) {
                return;
            }
            let thread = recording.register_thread(pid, tid);
            if let Some(name) = self.started.remove(&pid) {
                recording.name_process(pid, Some(&name));
            }
            match record {
                Record::Loaded(_) => {}
                Record::OsCall(call) => add_os_call(call, text, thread, recording),
                Record::MpiRank(own) => {
                    recording.pending.mpi_rank.push(mpi_rank::Row { thread, rank: own.rank.into() })
                }
                Record::MpiCall(call) => add_mpi_call(call, text, thread, recording),
                Record::OpenMp(event) => self.openmp.convert(event, thread, recording),
                Record::OpenAccFile(_) => self.openacc.locate(text, thread, recording),
                Record::OpenAcc(event) => self.openacc.convert(event, text, thread, recording),
                Record::TextPart(_)
                | Record::GraphicsCall(_)
                | Record::DebugLabel(_)
                | Record::GraphicsDevice(_)
                | Record::GraphicsWork(_)
                | Record::SubmissionRead(_)
                | Record::GraphicsProblem(_) => self.graphics.convert(record, text, thread, recording),
            }
        });
        if lost > 0 {
            recording.count_loss(LossKind::DroppedRecords, lost, None);
        }
    }

    /// Ends the regions that are still open, as their ends will not be in this file.
    pub fn close(&mut self, recording: &mut Recording) {
        std::mem::take(&mut self.openmp).close(recording);
        self.openacc = Default::default();
        self.graphics.close(recording);
    }
}

fn add_os_call(call: OsCall, function: &[u8], thread: ThreadId, recording: &mut Recording) {
    let (start, duration) = recording.clock.clamped_span(call.start, call.end);
    let name = recording.strings.intern(&String::from_utf8_lossy(function));
    let row = os_call::Row {
        start,
        duration,
        thread,
        name,
        event_class: event_class::OS_CALL,
        return_value: call.result,
        ..Default::default()
    };
    recording.pending.os_call.push(row);
    recording.summary.counts.os_calls += 1;
}

fn add_mpi_call(call: MpiCall, function: &[u8], thread: ThreadId, recording: &mut Recording) {
    let (start, duration) = recording.clock.clamped_span(call.start, call.end);
    let known = |value: i64| (value != NO_VALUE).then_some(value);
    let is_collective = call.family == gpuscope_wire::host::mpi_family::COLLECTIVE;
    recording.pending.mpi_call.push(mpi_call::Row {
        start,
        duration: Some(duration),
        thread,
        name: Some(recording.strings.intern(&String::from_utf8_lossy(function))),
        family: call.family.into(),
        communicator: known(call.communicator),
        tag: known(call.tag),
        peer_rank: known(call.rank).filter(|_| !is_collective),
        root_rank: known(call.rank).filter(|_| is_collective),
        size: known(call.size),
        receive_size: known(call.receive_size),
        request: known(call.request),
    });
    recording.summary.counts.mpi_calls += 1;
}
