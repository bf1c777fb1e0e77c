//! Reports with the counters of kernels.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuscope_cuda::CuptiSearch;
use gpuscope_kernel::rules::{Diagnosis, Rulebook, diagnose};
use gpuscope_kernel::source::{Disassembler, Modules};
use gpuscope_kernel::{Launch, Profile};
use gpuscope_model::codes::severity;
use gpuscope_model::tables::{gpu, notice, process, property, session};
use gpuscope_model::{Loss, Trace};
use gpuscope_select::Filter;

use crate::{Cause, Error, Result, has_counters, open};

/// Facts about the run that a report came from.
#[derive(Clone, Debug)]
pub struct Session {
    /// In nanoseconds since 1970 (UTC).
    pub created: Option<i64>,
    pub properties: Vec<property::Row>,
    pub processes: Vec<process::Row>,
    pub gpus: Vec<gpu::Row>,
}

/// With the `nvdisasm` that `GPUSCOPE_NVDISASM` names, or else all that a search finds.
pub fn disassembler() -> Disassembler {
    let named = std::env::var_os("GPUSCOPE_NVDISASM").filter(|name| !name.is_empty());
    Disassembler {
        programs: named.map_or_else(|| CuptiSearch::for_this_process().disassemblers(), |name| vec![name.into()]),
    }
}

pub struct KernelReport {
    path: PathBuf,
    trace: Arc<dyn Trace>,
}

impl KernelReport {
    /// Fails for a trace with no profiled launch.
    pub fn open(path: &Path) -> Result<Self> {
        Self::of(path, open(path)?.into()).ok_or_else(|| Error::new(path, Cause::NoCounters))
    }

    /// For a trace that is open already. `None` if it has no profiled launch.
    pub fn of(path: &Path, trace: Arc<dyn Trace>) -> Option<Self> {
        has_counters(&*trace).then(|| Self { path: path.to_owned(), trace })
    }

    /// See [`Profile::load`].
    pub fn profile(&self, filter: Filter, instanced: &dyn Fn(&str) -> bool) -> Result<Profile> {
        self.read(|trace| Profile::load(trace, filter, instanced))
    }

    /// See [`Modules::load`].
    pub fn modules(&self, launches: &mut [Launch]) -> Result<Modules> {
        self.read(|trace| Modules::load(trace, launches))
    }

    /// The launches should have the instances of [`Rulebook::reads_instances_of`].
    pub fn diagnose<'l>(&self, launches: &'l [Launch], rules: &mut Rulebook) -> Result<Vec<Diagnosis<'l>>> {
        self.read(|trace| diagnose(trace, launches, rules))
    }

    pub fn session(&self) -> Result<Session> {
        self.read(|trace| {
            Ok(Session {
                created: trace.rows::<session::Row>()?.pop().and_then(|row| row.utc_epoch),
                properties: trace.rows::<property::Row>()?.into_iter().filter(|row| row.process.is_none()).collect(),
                processes: trace.rows()?,
                gpus: trace.rows()?,
            })
        })
    }

    /// What the user was warned of while it was collected.
    pub fn notices(&self) -> Result<Vec<String>> {
        self.read(|trace| {
            let warnings = trace.rows::<notice::Row>()?.into_iter().filter(|row| row.severity >= severity::WARNING);
            Ok(warnings.map(|row| row.text).collect())
        })
    }

    pub fn loss(&self) -> Result<Loss> {
        self.read(Loss::load)
    }

    fn read<T>(&self, read: impl FnOnce(&dyn Trace) -> gpuscope_model::Result<T>) -> Result<T> {
        read(self.trace.as_ref()).map_err(|cause| Error::new(&self.path, cause))
    }
}
