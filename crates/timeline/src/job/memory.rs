//! What a job of several files keeps of each rank's GPU memory.

use std::cmp::Reverse;

use gpuscope_stats::memory::MemoryAccount;
use gpuscope_stats::readable::binary_size;
use serde::{Deserialize, Serialize};

use super::rank::{RankSummary, name};
use super::rank_data::RankData;
use crate::memory::MemorySummary;

/// The GPU memory of one rank. `analyze --each` has its whole account.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankMemory {
    pub peak_bytes: i64,
    pub peak_reserved_bytes: i64,
    pub peak_in_use_bytes: Option<i64>,
    /// What the request that ended the rank asked for, and what was free.
    pub out_of_memory: Option<String>,
    pub findings: Vec<RankMemoryFinding>,
}

/// A waste of memory on one rank.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RankMemoryFinding {
    pub rule: String,
    pub message: String,
    pub fix: String,
}

impl RankMemory {
    /// Summarizes the account of the rank's GPU. A rank that ran no work has that of any GPU of its process.
    pub(super) fn of(rank: &RankData, accounts: &[MemoryAccount]) -> Option<Self> {
        let is_own = |account: &&MemoryAccount| {
            account.process == rank.process() && rank.lane.is_none_or(|(_, device)| device == account.device)
        };
        let summary = MemorySummary::of(accounts.iter().find(is_own)?);
        let findings = summary.findings.iter().map(|finding| RankMemoryFinding {
            rule: finding.rule.to_owned(),
            message: finding.message.clone(),
            fix: finding.fix.clone(),
        });
        Some(Self {
            peak_bytes: summary.peak_bytes,
            peak_reserved_bytes: summary.peak_reserved_bytes,
            peak_in_use_bytes: summary.peak_in_use_bytes,
            out_of_memory: summary.fatal().map(|failure| failure.describe()),
            findings: findings.collect(),
        })
    }
}

/// Says which ranks ran out of memory, how their peaks differ, and what each rule finds. Where several ranks have
/// something in common, the one with the highest peak stands for them.
pub(super) fn describe(ranks: &[RankSummary]) -> Vec<String> {
    let mut ranks = Vec::from_iter(ranks.iter().filter_map(|rank| Some((rank.rank, rank.memory.as_ref()?))));
    ranks.sort_by_key(|(_, memory)| Reverse(memory.peak_bytes));
    let (Some((highest, most)), Some((lowest, least))) = (ranks.first(), ranks.last()) else { return Vec::new() };
    let of_ranks = |subject: &str, text: &dyn Fn(&RankMemory) -> Option<String>| {
        let mut numbers = Vec::from_iter(ranks.iter().filter(|(_, memory)| text(memory).is_some()).map(|rank| rank.0));
        numbers.sort_unstable();
        let (rank, text) = ranks.iter().find_map(|(rank, memory)| Some((rank, text(memory)?)))?;
        let example = if numbers.len() > 1 { format!(" On rank {rank}:") } else { String::new() };
        Some(format!("{subject} on {}.{example} {text}", name(&numbers)))
    };

    let mut sentences = Vec::from_iter(of_ranks("Out of memory", &|memory| memory.out_of_memory.clone()));
    let [most, least] = [most, least].map(|memory| binary_size(memory.peak_bytes));
    let peaks = match most == least {
        true => format!("is {most}"),
        false => format!("is highest on rank {highest}, with {most}, and lowest on rank {lowest}, with {least}"),
    };
    sentences.push(format!("The peak of allocated GPU memory {peaks}. `analyze --each` shows who holds it."));
    sentences.extend(crate::memory::RULES.iter().filter_map(|rule| {
        of_ranks(rule.id, &|memory| {
            let finding = memory.findings.iter().find(|finding| finding.rule == rule.id)?;
            Some(format!("{} Fix: {}", finding.message, finding.fix))
        })
    }));
    sentences
}
