//! Tracks which records and callbacks each of the clients that may share CUPTI has enabled.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::{ApiDomain, Error, Result, sys};

/// No call gives the number of functions or callbacks. CUDA 13 stays below 900.
pub(crate) const ID_LIMIT: u32 = 2048;
/// The ids of CUPTI's callback domains.
pub const CALLBACK_DOMAINS: std::ops::Range<u32> = 1..8;
const FIRST_CALLBACK_ROW: u32 = 3;

/// Something that CUPTI turns on and off for the whole process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CuptiSwitch {
    /// The records of a kind.
    Kind(u32),
    /// The records of one function's calls.
    Function(ApiDomain, u32),
    Callback {
        domain: u32,
        id: u32,
    },
}

/// One of the users of the process's CUPTI subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum CuptiClient {
    Collector = 1,
    /// A profiler inside the program, which reaches CUPTI through us.
    InProcess = 2,
    /// The workaround for [CUPTI's leak](crate::LaunchLeak), whose callbacks must never be off.
    LeakWorkaround = 4,
}

/// For each switch, the tools that want it on. There is no lock, as none may be held across a call of CUPTI.
#[derive(Debug)]
pub(crate) struct Switches(Box<[AtomicU8]>);

impl Switches {
    pub fn new() -> Self {
        Self((0..(FIRST_CALLBACK_ROW + CALLBACK_DOMAINS.end) * ID_LIMIT).map(|_| AtomicU8::new(0)).collect())
    }

    fn clients(&self, switch: CuptiSwitch) -> Option<&AtomicU8> {
        let (row, id) = match switch {
            CuptiSwitch::Kind(kind) => (0, kind),
            CuptiSwitch::Function(domain, id) => (1 + domain as usize, id),
            CuptiSwitch::Callback { domain, id } => (FIRST_CALLBACK_ROW as usize + domain as usize, id),
        };
        self.0.get(row * ID_LIMIT as usize + id as usize).filter(|_| id < ID_LIMIT)
    }

    pub fn is_wanted_by(&self, client: CuptiClient, switch: CuptiSwitch) -> bool {
        self.clients(switch).is_some_and(|clients| clients.load(Ordering::Acquire) & client as u8 != 0)
    }

    /// A switch stays on while any client wants it. `apply` sets it in CUPTI.
    pub fn set(
        &self,
        client: CuptiClient,
        switch: CuptiSwitch,
        on: bool,
        apply: impl Fn(bool) -> Result<()>,
    ) -> Result<()> {
        let unknown = || Error::Cupti {
            call: "switching",
            code: sys::CUPTI_ERROR_INVALID_PARAMETER,
            name: format!("the unknown {switch:?}"),
        };
        let clients = self.clients(switch).ok_or_else(unknown)?;
        let bit = client as u8;
        let withdraw = || clients.fetch_and(!bit, Ordering::AcqRel);
        let mut applied = if on { clients.fetch_or(bit, Ordering::AcqRel) } else { withdraw() } != 0;
        // Another client may change its mind while CUPTI is being called.
        loop {
            let wanted = clients.load(Ordering::Acquire) != 0;
            if wanted == applied {
                return Ok(());
            }
            apply(wanted).inspect_err(|_| _ = withdraw())?;
            applied = wanted;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    const KERNELS: CuptiSwitch = CuptiSwitch::Kind(sys::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);

    #[test]
    fn the_first_tool_turns_it_on_and_the_last_one_off() {
        let switches = Switches::new();
        let calls = RefCell::new(Vec::new());
        let steps = [
            (CuptiClient::InProcess, false),
            (CuptiClient::Collector, true),
            (CuptiClient::InProcess, true),
            (CuptiClient::Collector, false),
            (CuptiClient::InProcess, false),
        ];
        for (step, (client, on)) in steps.into_iter().enumerate() {
            let apply = |state| {
                calls.borrow_mut().push((step, state));
                Ok(())
            };
            switches.set(client, KERNELS, on, apply).unwrap();
        }
        assert_eq!(calls.into_inner(), [(1, true), (4, false)]);
    }

    #[test]
    fn turning_it_off_does_not_undo_the_other_tool_turning_it_on_meanwhile() {
        let switches = Switches::new();
        let calls = RefCell::new(Vec::new());
        switches.set(CuptiClient::Collector, KERNELS, true, |_| Ok(())).unwrap();
        let overtaken = |state| {
            switches.set(CuptiClient::InProcess, KERNELS, true, |_| Ok(()))?;
            calls.borrow_mut().push(state);
            Ok(())
        };
        switches.set(CuptiClient::Collector, KERNELS, false, overtaken).unwrap();
        assert_eq!(calls.into_inner(), [false, true]);
    }

    #[test]
    fn what_cupti_refuses_or_lacks_is_not_on() {
        let switches = Switches::new();
        for switch in [KERNELS, CuptiSwitch::Kind(ID_LIMIT), CuptiSwitch::Callback { domain: u32::MAX, id: 1 }] {
            assert!(switches.set(CuptiClient::InProcess, switch, true, |_| Err(Error::ShutDown)).is_err());
            assert!(!switches.is_wanted_by(CuptiClient::InProcess, switch));
        }
    }
}
