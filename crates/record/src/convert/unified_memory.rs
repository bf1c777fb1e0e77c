//! Converts the migrations and page faults of unified memory.

use gpuscope_cuda::sys;
use gpuscope_model::codes::{copy_kind, memory_kind};
use gpuscope_model::tables::{cpu_page_fault, gpu_page_fault, memcpy};
use gpuscope_wire::records::{self as wire, CodeLocation};
use rustc_hash::FxHashMap;

use super::cuda::CudaConverter;
use super::recording::Recording;
use super::values::lossy;

/// Converts the unified-memory records of one process.
#[derive(Default)]
pub struct UnifiedMemoryConverter {
    /// For each faulting instruction, a row with the columns that describe it.
    instructions: FxHashMap<u64, cpu_page_fault::Row>,
}

impl UnifiedMemoryConverter {
    pub fn code_location(&mut self, location: CodeLocation, file: &[u8], recording: &mut Recording) {
        let file = lossy(file);
        let function = recording.symbols.function_at(&file, location.file_offset);
        self.instructions.insert(location.pc, instruction(location.pc, function, &file, recording));
    }

    pub fn counter(&mut self, counter: wire::UnifiedMemory, cuda: &CudaConverter, recording: &mut Recording) {
        let process = cuda.process;
        let address = counter.address as i64;
        let value = counter.value;
        let (source, destination) = (cuda.device_of(counter.source), cuda.device_of(counter.destination));
        let (copy_kind, device) = match counter.counter {
            sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT => {
                let known = self.instructions.entry(value).or_insert_with(|| instruction(value, None, "", recording));
                let start = recording.clock.report_time(counter.start);
                return recording.pending.cpu_page_fault.push(cpu_page_fault::Row {
                    start,
                    process,
                    address,
                    ..known.clone()
                });
            }
            sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT => {
                let (start, duration) = recording.clock.checked_span(counter.start, counter.end);
                let row = gpu_page_fault::Row {
                    start,
                    duration,
                    process,
                    device: source,
                    address,
                    faults: value as i64,
                    access_type: counter.flags,
                };
                return recording.pending.gpu_page_fault.push(row);
            }
            sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD => {
                (copy_kind::UNIFIED_HOST_TO_DEVICE, destination)
            }
            sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH => {
                (copy_kind::UNIFIED_DEVICE_TO_HOST, source)
            }
            sys::CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD => {
                (copy_kind::UNIFIED_DEVICE_TO_DEVICE, destination)
            }
            _ => return,
        };
        let (start, duration) = recording.clock.checked_span(counter.start, counter.end);
        let between_gpus = copy_kind == copy_kind::UNIFIED_DEVICE_TO_DEVICE;
        recording.summary.counts.copies += 1;
        recording.pending.memcpy.push(memcpy::Row {
            start,
            duration,
            process,
            device,
            // nsys gives migrations this id, which no call has.
            correlation: Some(0),
            bytes: value as i64,
            copy_kind,
            source_kind: Some(memory_kind::UNKNOWN),
            destination_kind: Some(memory_kind::UNKNOWN),
            source_device: between_gpus.then_some(source),
            destination_device: between_gpus.then_some(destination),
            migration_cause: Some(counter.flags),
            address: Some(address),
            ..Default::default()
        });
    }
}

fn instruction(pc: u64, function: Option<String>, file: &str, recording: &mut Recording) -> cpu_page_fault::Row {
    cpu_page_fault::Row {
        pc: Some(pc as i64),
        unresolved: function.is_none().then_some(1),
        instruction: recording.strings.intern(&function.unwrap_or_else(|| format!("{pc:#x}"))),
        module: recording.strings.intern(file),
        ..Default::default()
    }
}
