//! Parses the records of the perf events that sample the CPU.

use perf_event_open_sys::bindings as sys;

use super::perf::REGISTERS;

/// One record of a sampling event.
pub struct PerfEvent {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub event_kind: PerfEventKind,
}

/// The kind of a perf record, with its fields.
pub enum PerfEventKind {
    Sample(StackSnapshot),
    /// The process has mapped a file as code.
    Mapped {
        start: u64,
        length: u64,
        file_offset: u64,
        path: String,
    },
    Named {
        name: String,
        is_exec: bool,
    },
    /// The process `parent` has started a process or a thread.
    Started {
        parent: u32,
    },
    Ended,
    Switched {
        cpu: u32,
        is_in: bool,
        is_preempted: bool,
    },
    Lost(u64),
}

/// The registers and the top of the stack of a sampled thread, before unwinding.
pub struct StackSnapshot {
    pub cpu: u32,
    /// The period of the timer that took the sample.
    pub period_ns: u64,
    pub is_in_kernel: bool,
    pub registers: [u64; REGISTERS.len()],
    /// The bytes from the stack pointer upwards.
    pub stack: Vec<u8>,
}

struct FieldReader<'b>(&'b [u8]);

impl FieldReader<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.0.split_off(..N)?.try_into().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.take().map(u32::from_ne_bytes)
    }

    fn u64(&mut self) -> Option<u64> {
        self.take().map(u64::from_ne_bytes)
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(self.0.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
    }
}

/// Parses whole records. Those of other kinds, and samples of 32-bit programs, are skipped.
pub fn parse(mut bytes: &[u8]) -> impl Iterator<Item = PerfEvent> {
    let records = std::iter::from_fn(move || {
        let mut header = FieldReader(bytes);
        let (record_type, flags, size) =
            (header.u32()?, header.take().map(u16::from_ne_bytes)?, header.take().map(u16::from_ne_bytes)?);
        Some((record_type, u32::from(flags), bytes.split_off(..size.into())?.get(8..)?))
    });
    records.filter_map(|(record_type, flags, body)| match record_type {
        sys::PERF_RECORD_SAMPLE => sample(flags, FieldReader(body)),
        _ => other(record_type, flags, FieldReader(body)),
    })
}

fn sample(flags: u32, mut fields: FieldReader) -> Option<PerfEvent> {
    let (pid, tid, time, cpu, _) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u32()?, fields.u32()?);
    let period_ns = fields.u64()?;
    fields.u64().filter(|abi| *abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64))?;
    let mut registers = [0; REGISTERS.len()];
    registers.iter_mut().try_for_each(|register| fields.u64().map(|value| *register = value))?;
    let room = fields.u64()? as usize;
    let stack = fields.0.split_off(..room)?;
    let stack = stack.get(..fields.u64().filter(|_| room > 0).unwrap_or(0) as usize)?.to_vec();
    let is_in_kernel = flags & sys::PERF_RECORD_MISC_CPUMODE_MASK == sys::PERF_RECORD_MISC_KERNEL;
    Some(PerfEvent {
        time,
        pid,
        tid,
        event_kind: PerfEventKind::Sample(StackSnapshot { cpu, period_ns, is_in_kernel, registers, stack }),
    })
}

fn other(record_type: u32, flags: u32, mut fields: FieldReader) -> Option<PerfEvent> {
    // Each record ends with its time and its CPU.
    let mut ending = FieldReader(fields.0.last_chunk::<16>()?);
    let (time, cpu) = (ending.u64()?, ending.u32()?);
    let (pid, second) = (fields.u32()?, fields.u32()?);
    let (tid, event_kind) = match record_type {
        sys::PERF_RECORD_MMAP => {
            let (start, length, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
            (second, PerfEventKind::Mapped { start, length, file_offset, path: fields.text() })
        }
        sys::PERF_RECORD_COMM => (
            second,
            PerfEventKind::Named { name: fields.text(), is_exec: flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 },
        ),
        sys::PERF_RECORD_FORK => (fields.u32()?, PerfEventKind::Started { parent: second }),
        sys::PERF_RECORD_EXIT => (fields.u32()?, PerfEventKind::Ended),
        sys::PERF_RECORD_SWITCH => {
            let is_preempted = flags & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0;
            (
                second,
                PerfEventKind::Switched { cpu, is_in: flags & sys::PERF_RECORD_MISC_SWITCH_OUT == 0, is_preempted },
            )
        }
        sys::PERF_RECORD_LOST => (0, PerfEventKind::Lost(fields.u64()?)),
        _ => return None,
    };
    Some(PerfEvent { time, pid, tid, event_kind })
}
