//! The records that `perf.rs` asks for.

use perf_event_open_sys::bindings as sys;

use super::perf::REGISTERS;

pub struct Event {
    pub time: u64,
    pub pid: u32,
    pub tid: u32,
    pub what: What,
}

pub enum What {
    Sample(Snapshot),
    /// Of code.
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
    /// A process or a thread, by this process.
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

pub struct Snapshot {
    pub cpu: u32,
    /// That of the timer that took it.
    pub period_ns: u64,
    pub is_in_kernel: bool,
    pub registers: [u64; REGISTERS.len()],
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

struct Fields<'b>(&'b [u8]);

impl Fields<'_> {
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

/// Records of other kinds, and samples of 32-bit programs, are skipped.
pub fn parse(mut bytes: &[u8]) -> impl Iterator<Item = Event> {
    let records = std::iter::from_fn(move || {
        let mut header = Fields(bytes);
        let (kind, flags, size) =
            (header.u32()?, header.take().map(u16::from_ne_bytes)?, header.take().map(u16::from_ne_bytes)?);
        Some((kind, u32::from(flags), bytes.split_off(..size.into())?.get(8..)?))
    });
    records.filter_map(|(kind, flags, body)| match kind {
        sys::PERF_RECORD_SAMPLE => sample(flags, Fields(body)),
        _ => other(kind, flags, Fields(body)),
    })
}

fn sample(flags: u32, mut fields: Fields) -> Option<Event> {
    let (pid, tid, time, cpu, _) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u32()?, fields.u32()?);
    let period_ns = fields.u64()?;
    fields.u64().filter(|abi| *abi == u64::from(sys::PERF_SAMPLE_REGS_ABI_64))?;
    let mut registers = [0; REGISTERS.len()];
    registers.iter_mut().try_for_each(|register| fields.u64().map(|value| *register = value))?;
    let room = fields.u64()? as usize;
    let stack = fields.0.split_off(..room)?;
    let stack = stack.get(..fields.u64().filter(|_| room > 0).unwrap_or(0) as usize)?.to_vec();
    let is_in_kernel = flags & sys::PERF_RECORD_MISC_CPUMODE_MASK == sys::PERF_RECORD_MISC_KERNEL;
    Some(Event { time, pid, tid, what: What::Sample(Snapshot { cpu, period_ns, is_in_kernel, registers, stack }) })
}

fn other(kind: u32, flags: u32, mut fields: Fields) -> Option<Event> {
    // Each ends in its time and its CPU.
    let mut ending = Fields(fields.0.last_chunk::<16>()?);
    let (time, cpu) = (ending.u64()?, ending.u32()?);
    let (pid, second) = (fields.u32()?, fields.u32()?);
    let (tid, what) = match kind {
        sys::PERF_RECORD_MMAP => {
            let (start, length, file_offset) = (fields.u64()?, fields.u64()?, fields.u64()?);
            (second, What::Mapped { start, length, file_offset, path: fields.text() })
        }
        sys::PERF_RECORD_COMM => {
            (second, What::Named { name: fields.text(), is_exec: flags & sys::PERF_RECORD_MISC_COMM_EXEC != 0 })
        }
        sys::PERF_RECORD_FORK => (fields.u32()?, What::Started { parent: second }),
        sys::PERF_RECORD_EXIT => (fields.u32()?, What::Ended),
        sys::PERF_RECORD_SWITCH => {
            let is_preempted = flags & sys::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0;
            (second, What::Switched { cpu, is_in: flags & sys::PERF_RECORD_MISC_SWITCH_OUT == 0, is_preempted })
        }
        sys::PERF_RECORD_LOST => (0, What::Lost(fields.u64()?)),
        _ => return None,
    };
    Some(Event { time, pid, tid, what })
}
