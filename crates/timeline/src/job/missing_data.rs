//! The ranks, files and collectives that a job's analysis lacks.

use std::collections::BTreeSet;

use gpuscope_stats::readable::describe_loss;
use serde::Serialize;

use super::partial::{PartialJob, rank_in_name};
use super::rank::JobRank;
use super::rank_data::MAX_COLLECTIVES;

/// The most missing ranks that are listed, as a file can state any size for its job.
const MAX_MISSING: usize = 1 << 17;
const MAX_NAMED: usize = 12;

/// A file that could not be read, or that lacks some records.
#[derive(Clone, Debug, Serialize)]
pub struct DamagedFile {
    pub file: String,
    pub rank: Option<i64>,
    /// This is false if the rest of the file is in the results.
    pub is_left_out: bool,
    pub cause: String,
}

/// All that is missing from the analysis of a job.
#[derive(Clone, Debug, Serialize)]
pub struct MissingData {
    pub missing_ranks: Vec<i64>,
    /// The ranks that several files state, as when a folder holds two runs.
    pub repeated_ranks: Vec<i64>,
    pub damaged: Vec<DamagedFile>,
    pub collectives_left_out: u64,
}

impl MissingData {
    pub(super) fn new(partial: &PartialJob, ranks: &[JobRank]) -> Self {
        let present = BTreeSet::from_iter(ranks.iter().map(|rank| rank.number));
        let stated = partial.files.values().filter_map(|file| file.job_size);
        let size = stated.chain(present.last().map(|last| last.saturating_add(1))).max().unwrap_or(0);
        let unreadable = partial.unreadable.iter().map(|(file, cause)| DamagedFile {
            file: file.clone(),
            rank: rank_in_name(file),
            is_left_out: true,
            cause: cause.clone(),
        });
        let lossy = partial.files.iter().enumerate().filter(|(_, (_, own))| !own.loss.is_complete());
        let lossy = lossy.map(|(index, (file, own))| DamagedFile {
            file: file.clone(),
            rank: ranks.iter().find(|rank| rank.file == index).map(|rank| rank.number),
            is_left_out: false,
            cause: describe_loss(&own.loss).join("; "),
        });
        let repeated = ranks.chunk_by(|a, b| a.number == b.number).filter(|same| same.len() > 1);
        Self {
            missing_ranks: (0..size).filter(|rank| !present.contains(rank)).take(MAX_MISSING).collect(),
            repeated_ranks: repeated.map(|same| same[0].number).collect(),
            damaged: unreadable.chain(lossy).collect(),
            collectives_left_out: ranks.iter().map(|rank| rank.data.left_out).sum(),
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.damaged.iter().map(|DamagedFile { file, rank, is_left_out, cause }| {
            let rank = rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
            format!("{file}{rank}{}: {cause}", if *is_left_out { " is left out" } else { "" })
        }));
        if !self.missing_ranks.is_empty() {
            warnings
                .push(format!("the job lacks {}; a straggler among those cannot be named", list(&self.missing_ranks)));
        }
        if !self.repeated_ranks.is_empty() {
            warnings.push(format!("several files are of {}; give the files of one run", list(&self.repeated_ranks)));
        }
        if self.collectives_left_out > 0 {
            warnings.push(format!(
                "only the first {MAX_COLLECTIVES} collectives of a file are matched; --filter-time chooses others"
            ));
        }
        warnings
    }
}

/// Lists ranks, as in `ranks 2, 5 to 9`.
fn list(ranks: &[i64]) -> String {
    let mut runs = Vec::from_iter(ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    }));
    if runs.len() > MAX_NAMED {
        runs.splice(MAX_NAMED.., ["and more".to_owned()]);
    }
    format!("rank{} {}", if ranks.len() > 1 { "s" } else { "" }, runs.join(", "))
}
