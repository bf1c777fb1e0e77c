//! The log of an application replay: what the first run launched, and the counts so far, to which later runs add
//! passes.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use gpuscope_wire::counters::{LaunchCandidate, LaunchResults, MeasurementId, ResumeState, Workload};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::workload::short_name_of;

/// The reason why the passes of several runs cannot be combined.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReplayMismatch {
    #[error("run {run} launched {found} where the first run launched {expected}")]
    Launch { run: u32, expected: String, found: String },
    #[error("run {run} did other work between its launches than the first run, from {first} on")]
    Order { run: u32, first: String },
    #[error("the counts of run {run} cannot be kept in a temporary file: {cause}")]
    Storage { run: u32, cause: String },
}

/// Identifies a process across runs: a GPU's UUID, and the process's index on it in the order of first measured
/// launches.
type ProcessSlot = ([u8; 16], usize);

/// Launches that share one counter data image, which is stored compressed in a file.
struct Batch {
    launches: LaunchResults,
    passes: u32,
    file: Arc<File>,
    offset: u64,
    bytes: usize,
    /// The number of passes that the counts hold.
    done: u32,
}

/// The launches of the first run, and the batches that still need passes.
#[derive(Default)]
pub struct ReplayLog {
    run: u32,
    launched: FxHashMap<ProcessSlot, Vec<(MeasurementId, Workload)>>,
    /// For each GPU, the pid and the number of launches so far of each process in this run.
    processes: FxHashMap<[u8; 16], Vec<(u32, usize)>>,
    /// The unfinished batches, by the id of their first launch.
    batches: FxHashMap<MeasurementId, Batch>,
    unfinished: FxHashSet<MeasurementId>,
    /// The file for this run's counts. Each run has its own, so that the space of the previous one is freed.
    file: Option<Arc<File>>,
}

fn describe(workload: Option<&Workload>) -> String {
    match workload {
        None => "nothing".to_owned(),
        Some(kernel @ Workload::Kernel { grid, block, .. }) => {
            format!("{} with grid {grid:?} and block {block:?}", short_name_of(kernel))
        }
        Some(other) => format!("a {}", short_name_of(other)),
    }
}

impl ReplayLog {
    /// Returns the index of the current run, from zero.
    pub fn run(&self) -> u32 {
        self.run
    }

    /// Returns the id of a launch: `fresh` in the first run, and the first run's id in a later one. Returns `None` if
    /// the launch needs no more passes.
    pub fn admit(
        &mut self,
        pid: u32,
        candidate: &LaunchCandidate,
        fresh: MeasurementId,
    ) -> Result<Option<MeasurementId>, ReplayMismatch> {
        let processes = self.processes.entry(candidate.origin.gpu).or_default();
        let index = processes.iter().position(|(known, _)| *known == pid).unwrap_or_else(|| {
            processes.push((pid, 0));
            processes.len() - 1
        });
        let launched = self.launched.entry((candidate.origin.gpu, index)).or_default();
        let made = processes[index].1;
        processes[index].1 += 1;
        if self.run == 0 {
            launched.push((fresh, candidate.workload.clone()));
            return Ok(Some(fresh));
        }
        match launched.get(made) {
            Some((id, expected)) if *expected == candidate.workload => Ok(self.unfinished.get(id).copied()),
            other => Err(ReplayMismatch::Launch {
                run: self.run + 1,
                expected: describe(other.map(|(_, workload)| workload)),
                found: describe(Some(&candidate.workload)),
            }),
        }
    }

    /// Returns the counts so far of the batch that starts with this launch, or `None` in the first run.
    pub fn resume(&self, first: MeasurementId) -> Result<Option<ResumeState>, ReplayMismatch> {
        if self.run == 0 {
            return Ok(None);
        }
        let batch = self.batches.get(&first).ok_or_else(|| self.out_of_order(first))?;
        let mut packed = vec![0; batch.bytes];
        let counts = batch.file.read_exact_at(&mut packed, batch.offset).and_then(|()| zstd::decode_all(&*packed));
        let counts = counts.map_err(|cause| self.unstored(&cause))?;
        Ok(Some(ResumeState { pass: self.run, launches: batch.launches.len() as u32, counts }))
    }

    /// Adds a pass. If the launches are then complete or have failed, it returns their measurements from the first run.
    pub fn add_pass(
        &mut self,
        launches: LaunchResults,
        counts: Option<&[u8]>,
        passes: u32,
    ) -> Result<Option<LaunchResults>, ReplayMismatch> {
        let Some(&(first, _)) = launches.first() else { return Ok(None) };
        let outline = |launches: &LaunchResults| {
            launches
                .iter()
                .map(|(id, measurement)| (*id, measurement.as_ref().map(|measurement| measurement.range).ok()))
                .collect::<Vec<_>>()
        };
        let launches = match self.batches.remove(&first) {
            None if self.run == 0 => launches,
            Some(earlier) if outline(&earlier.launches) == outline(&launches) => earlier.launches,
            _ => return Err(self.out_of_order(first)),
        };
        let ids = launches.iter().map(|(id, _)| *id);
        let Some(counts) = counts.filter(|_| self.run + 1 < passes) else {
            ids.for_each(|id| _ = self.unfinished.remove(&id));
            return Ok(Some(launches));
        };
        self.unfinished.extend(ids);
        let (file, offset, bytes) = self.store(counts).map_err(|cause| self.unstored(&cause))?;
        self.batches.insert(first, Batch { launches, passes, file, offset, bytes, done: self.run + 1 });
        Ok(None)
    }

    fn store(&mut self, counts: &[u8]) -> io::Result<(Arc<File>, u64, usize)> {
        let mut file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(tempfile::tempfile()?)).clone(),
        };
        let offset = file.stream_position()?;
        let packed = zstd::bulk::compress(counts, 1)?;
        file.write_all(&packed)?;
        Ok((file, offset, packed.len()))
    }

    pub fn has_passes_left(&self) -> bool {
        !self.batches.is_empty()
    }

    /// Ends a run. Returns the total number of runs, if another is needed.
    pub fn next_run(&mut self) -> Result<Option<u32>, ReplayMismatch> {
        if let Some(first) =
            self.batches.iter().filter(|(_, batch)| batch.done <= self.run).map(|(first, _)| *first).min()
        {
            let expected = self.describe_launch(first);
            return Err(ReplayMismatch::Launch { run: self.run + 1, expected, found: describe(None) });
        }
        self.run += 1;
        self.file = None;
        self.processes.clear();
        Ok(self.batches.values().map(|batch| batch.passes).max())
    }

    fn describe_launch(&self, id: MeasurementId) -> String {
        describe(self.launched.values().flatten().find(|(known, _)| *known == id).map(|(_, workload)| workload))
    }

    fn out_of_order(&self, first: MeasurementId) -> ReplayMismatch {
        ReplayMismatch::Order { run: self.run + 1, first: self.describe_launch(first) }
    }

    fn unstored(&self, cause: &io::Error) -> ReplayMismatch {
        ReplayMismatch::Storage { run: self.run + 1, cause: cause.to_string() }
    }
}
