//! What the first run of the program launched, and the counts so far, for the runs that add the other passes.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use gpuscope_wire::counters::{LaunchCandidate, LaunchResults, MeasurementId, ResumeState, Workload};
use rustc_hash::{FxHashMap, FxHashSet};

use super::short_name_of;

/// Why the passes of several runs cannot be put together.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Mismatch {
    #[error("run {run} launched {found} where the first run launched {expected}")]
    Launch { run: u32, expected: String, found: String },
    #[error("run {run} did other work between its launches than the first run, from {first} on")]
    Order { run: u32, first: String },
    #[error("the counts of run {run} cannot be kept in a temporary file: {cause}")]
    Storage { run: u32, cause: String },
}

/// A GPU, and which of the processes on it this is, in the order of their first measured launch.
type Launcher = ([u8; 16], usize);

/// Launches that share their counts.
struct Batch {
    launches: LaunchResults,
    passes: u32,
    file: Arc<File>,
    offset: u64,
    bytes: usize,
    /// How many passes the counts hold.
    done: u32,
}

#[derive(Default)]
pub struct Ledger {
    run: u32,
    launched: FxHashMap<Launcher, Vec<(MeasurementId, Workload)>>,
    /// In this run: each process's place on each GPU, and how many launches it has made.
    processes: FxHashMap<[u8; 16], Vec<(u32, usize)>>,
    /// By their first ticket.
    batches: FxHashMap<MeasurementId, Batch>,
    unfinished: FxHashSet<MeasurementId>,
    /// Each run has its own, so that the one before it goes away.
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

impl Ledger {
    /// Counts from zero.
    pub fn run(&self) -> u32 {
        self.run
    }

    /// The ticket of a launch: `fresh` in the first run, and `None` in a later one if it needs no more passes.
    pub fn admit(
        &mut self,
        pid: u32,
        offer: &LaunchCandidate,
        fresh: MeasurementId,
    ) -> Result<Option<MeasurementId>, Mismatch> {
        let processes = self.processes.entry(offer.origin.gpu).or_default();
        let place = processes.iter().position(|(known, _)| *known == pid).unwrap_or_else(|| {
            processes.push((pid, 0));
            processes.len() - 1
        });
        let (launched, made) = (self.launched.entry((offer.origin.gpu, place)).or_default(), processes[place].1);
        processes[place].1 += 1;
        if self.run == 0 {
            launched.push((fresh, offer.workload.clone()));
            return Ok(Some(fresh));
        }
        match launched.get(made) {
            Some((ticket, expected)) if *expected == offer.workload => Ok(self.unfinished.get(ticket).copied()),
            other => Err(Mismatch::Launch {
                run: self.run + 1,
                expected: describe(other.map(|(_, workload)| workload)),
                found: describe(Some(&offer.workload)),
            }),
        }
    }

    /// `None` in the first run.
    pub fn resume(&self, first: MeasurementId) -> Result<Option<ResumeState>, Mismatch> {
        if self.run == 0 {
            return Ok(None);
        }
        let batch = self.batches.get(&first).ok_or_else(|| self.out_of_order(first))?;
        let mut packed = vec![0; batch.bytes];
        let counts = batch.file.read_exact_at(&mut packed, batch.offset).and_then(|()| zstd::decode_all(&*packed));
        let counts = counts.map_err(|cause| self.unstored(&cause))?;
        Ok(Some(ResumeState { pass: self.run, launches: batch.launches.len() as u32, counts }))
    }

    /// Adds a pass. Gives the launches back, as the first run read them, if they are complete or have failed.
    pub fn add_pass(
        &mut self,
        launches: LaunchResults,
        counts: Option<&[u8]>,
        passes: u32,
    ) -> Result<Option<LaunchResults>, Mismatch> {
        let Some(&(first, _)) = launches.first() else { return Ok(None) };
        let outline = |launches: &LaunchResults| {
            launches
                .iter()
                .map(|(ticket, reading)| (*ticket, reading.as_ref().map(|reading| reading.range).ok()))
                .collect::<Vec<_>>()
        };
        let launches = match self.batches.remove(&first) {
            None if self.run == 0 => launches,
            Some(earlier) if outline(&earlier.launches) == outline(&launches) => earlier.launches,
            _ => return Err(self.out_of_order(first)),
        };
        let tickets = launches.iter().map(|(ticket, _)| *ticket);
        let Some(counts) = counts.filter(|_| self.run + 1 < passes) else {
            tickets.for_each(|ticket| _ = self.unfinished.remove(&ticket));
            return Ok(Some(launches));
        };
        self.unfinished.extend(tickets);
        let (file, offset, bytes) = self.store(counts).map_err(|cause| self.unstored(&cause))?;
        self.batches.insert(first, Batch { launches, passes, file, offset, bytes, done: self.run + 1 });
        Ok(None)
    }

    fn store(&mut self, counts: &[u8]) -> io::Result<(Arc<File>, u64, usize)> {
        let mut file = match &self.file {
            Some(file) => file.clone(),
            None => self.file.insert(Arc::new(tempfile::tempfile()?)).clone(),
        };
        let (offset, packed) = (file.stream_position()?, zstd::bulk::compress(counts, 1)?);
        file.write_all(&packed)?;
        Ok((file, offset, packed.len()))
    }

    pub fn has_passes_left(&self) -> bool {
        !self.batches.is_empty()
    }

    /// Ends a run. Returns how many there are in all, if another is needed.
    pub fn next_run(&mut self) -> Result<Option<u32>, Mismatch> {
        if let Some(first) =
            self.batches.iter().filter(|(_, batch)| batch.done <= self.run).map(|(first, _)| *first).min()
        {
            let (run, found) = (self.run + 1, describe(None));
            return Err(Mismatch::Launch { run, expected: self.describe_ticket(first), found });
        }
        (self.run, self.file) = (self.run + 1, None);
        self.processes.clear();
        Ok(self.batches.values().map(|batch| batch.passes).max())
    }

    fn describe_ticket(&self, ticket: MeasurementId) -> String {
        describe(self.launched.values().flatten().find(|(known, _)| *known == ticket).map(|(_, workload)| workload))
    }

    fn out_of_order(&self, first: MeasurementId) -> Mismatch {
        Mismatch::Order { run: self.run + 1, first: self.describe_ticket(first) }
    }

    fn unstored(&self, cause: &io::Error) -> Mismatch {
        Mismatch::Storage { run: self.run + 1, cause: cause.to_string() }
    }
}
