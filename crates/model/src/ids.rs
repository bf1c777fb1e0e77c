//! Distinct types for the ids of strings, processes and threads, so that they cannot be mixed up.

const FIELD_BITS: u32 = 24;
const FIELD_MASK: i64 = (1 << FIELD_BITS) - 1;

/// The id of a row of the `string` table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StringId(pub u32);

/// The id of a process, as in nsys's `globalPid`: from the low end, 24 zero bits, 24 bits of PID, then the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ProcessId(pub i64);

/// The id of a thread, as in nsys's `globalTid`: its [`ProcessId`] with the TID in the low 24 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ThreadId(pub i64);

impl ProcessId {
    /// The machine bits of every recording that covers a single machine.
    pub const LOCAL_MACHINE: i64 = 1 << (2 * FIELD_BITS);

    pub fn local(pid: u32) -> Self {
        Self(Self::LOCAL_MACHINE | (i64::from(pid) & FIELD_MASK) << FIELD_BITS)
    }

    pub fn pid(self) -> u32 {
        (self.0 >> FIELD_BITS & FIELD_MASK) as u32
    }

    /// The bits above the PID, left in place.
    pub fn machine(self) -> i64 {
        self.0 & !((1 << (2 * FIELD_BITS)) - 1)
    }

    pub fn thread(self, tid: u32) -> ThreadId {
        ThreadId(self.0 & !FIELD_MASK | i64::from(tid) & FIELD_MASK)
    }
}

impl ThreadId {
    pub fn process(self) -> ProcessId {
        ProcessId(self.0 & !FIELD_MASK)
    }

    pub fn pid(self) -> u32 {
        self.process().pid()
    }

    pub fn tid(self) -> u32 {
        (self.0 & FIELD_MASK) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_pack_as_in_a_real_nsys_export() {
        let process = ProcessId::local(965);
        assert_eq!(process, ProcessId(281_491_166_724_096));
        assert_eq!(process.thread(996), ThreadId(281_491_166_725_092));
        assert_eq!((process.thread(996).pid(), process.thread(996).tid()), (965, 996));
        assert_eq!(process.machine(), 281_474_976_710_656);
    }
}
