//! Converts the events of GPU memory, and NVML's samples of it.
//!
//! Outside capture windows only what is still held is kept, and it is written when the next window opens.

use gpuscope_model::ProcessId;
use gpuscope_model::codes::{memory_action, memory_event_kind};
use gpuscope_model::tables::{memory_event, memory_sample};
use gpuscope_wire::memory::UNKNOWN_BYTES;
use gpuscope_wire::records::{self as wire, ABSENT};
use rustc_hash::FxHashMap;

use super::cuda::CudaConverter;
use super::operators::OperatorConverter;
use super::recording::Recording;
use crate::sources::data::MemorySample;

/// An allocation that has not been released.
struct LiveAllocation {
    /// When it was made, on the collector's clock.
    time: u64,
    row: memory_event::Row,
    /// Its role, with the bytes that this needs.
    role: Option<(u32, i64)>,
    /// Whether the current file has it.
    is_written: bool,
}

/// The state that converting the memory events of one process needs.
pub struct MemoryConverter {
    process: ProcessId,
    /// What the process holds, by kind and address.
    held: FxHashMap<(u32, i64), LiveAllocation>,
    has_unwritten: bool,
    /// The file's id for each of the process's ids of modules.
    modules: FxHashMap<u32, Option<i64>>,
}

impl MemoryConverter {
    pub fn new(process: ProcessId) -> Self {
        Self { process, held: FxHashMap::default(), has_unwritten: false, modules: FxHashMap::default() }
    }

    pub fn event(
        &mut self,
        record: wire::MemoryEvent,
        cuda: &CudaConverter,
        operators: &mut OperatorConverter,
        recording: &mut Recording,
    ) {
        let known = |bytes: u64| (bytes != UNKNOWN_BYTES).then_some(bytes as i64);
        let mut row = memory_event::Row {
            start: recording.clock.report_time(record.time),
            thread: self.process.thread(record.tid),
            device: cuda.device_of(record.device),
            action: record.action.into(),
            kind: record.kind.into(),
            address: record.address as i64,
            bytes: record.bytes as i64,
            role: (record.role != 0).then_some(record.role.into()),
            allocated: known(record.allocated),
            reserved: known(record.reserved),
            free: known(record.free),
            call_time: (record.call_time != 0).then_some(record.call_time as i64),
            stack: (record.stack != ABSENT).then(|| cuda.stack_id(record.stack)).flatten(),
            module: *self
                .modules
                .entry(record.module)
                .or_insert_with(|| operators.known_module(record.module, recording)),
        };
        let is_in_window = record.is_in_window != 0;
        if is_in_window || (row.action == memory_action::FAIL && row.kind != memory_event_kind::SEGMENT) {
            self.write_held(recording);
        }
        let is_wanted = match row.action {
            memory_action::ALLOCATE => {
                let held = LiveAllocation { time: record.time, row: row.clone(), role: None, is_written: is_in_window };
                self.held.insert((row.kind, row.address), held);
                self.has_unwritten |= !is_in_window;
                is_in_window
            }
            memory_action::RELEASE => self.held.remove(&(row.kind, row.address)).is_none_or(|held| held.is_written),
            memory_action::IDENTIFY => self.identify(&mut row).unwrap_or(false),
            _ => !self.has_unwritten,
        };
        if is_wanted {
            let row = if self.has_unwritten { without_totals(row) } else { row };
            recording.pending.memory_event.push(row);
        }
    }

    /// Completes the row of a role from its block, and returns whether it is news to the file.
    fn identify(&mut self, row: &mut memory_event::Row) -> Option<bool> {
        let kinds = [memory_event_kind::BLOCK, memory_event_kind::POOL_BLOCK, memory_event_kind::DIRECT];
        let key = kinds.map(|kind| (kind, row.address)).into_iter().find(|key| self.held.contains_key(key))?;
        let held = self.held.get_mut(&key).filter(|held| held.role.is_none())?;
        held.role = row.role.zip(Some(row.bytes));
        (row.kind, row.device) = (held.row.kind, held.row.device);
        Some(held.is_written)
    }

    /// Writes what is held and the file lacks, in the order in which it was allocated.
    fn write_held(&mut self, recording: &mut Recording) {
        if !std::mem::take(&mut self.has_unwritten) {
            return;
        }
        let mut unwritten = Vec::from_iter(self.held.values_mut().filter(|held| !held.is_written));
        unwritten.sort_by_key(|held| held.time);
        for held in unwritten {
            held.is_written = true;
            let row = memory_event::Row { start: recording.clock.report_time(held.time), ..held.row.clone() };
            let row = without_totals(row);
            let role = held.role.map(|(role, bytes)| memory_event::Row {
                action: memory_action::IDENTIFY,
                role: Some(role),
                bytes,
                ..row.clone()
            });
            recording.pending.memory_event.extend([row].into_iter().chain(role));
        }
    }

    /// Ends the process's part in the current file. The next file starts with all that is held.
    pub fn close(&mut self, recording: &mut Recording) {
        self.write_held(recording);
        self.held.values_mut().for_each(|held| held.is_written = false);
        self.has_unwritten = true;
    }
}

/// PyTorch's totals of a moment outside the windows count blocks that the file lacks.
fn without_totals(row: memory_event::Row) -> memory_event::Row {
    memory_event::Row { allocated: None, reserved: None, ..row }
}

impl Recording {
    pub fn add_memory_sample(&mut self, MemorySample { device, start, end, used, free, processes }: MemorySample) {
        // A time of zero means that the sample was taken before this file started.
        let (start @ 1.., duration) = self.clock.clamped_span(start, end) else { return };
        let whole =
            memory_sample::Row { start, duration, device, pid: None, used: used as i64, free: Some(free as i64) };
        let of_process = |(pid, used)| memory_sample::Row { pid: Some(pid), used: used as i64, free: None, ..whole };
        self.pending.memory_sample.extend([whole.clone()].into_iter().chain(processes.into_iter().map(of_process)));
    }
}
