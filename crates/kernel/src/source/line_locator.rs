//! Finds the source line that a finding is about.

use std::collections::BTreeMap;

use super::{Count, Counts, Instruction, Listing, SourceLine};
use crate::whole_regex::WholeRegex;

/// A rule's description of the line at fault: the line with the highest value of some counter, among the instructions
/// with some opcodes. With neither a counter nor opcodes, it is the kernel's first line.
#[derive(Clone, Debug, Default)]
pub struct LineLocator {
    metric: Option<LineMetric>,
    /// The SASS or PTX opcodes to consider.
    opcodes: Option<WholeRegex>,
}

/// The per-instruction quantity by which lines are ranked, which a rule gives as `at`.
#[derive(Clone, Debug)]
enum LineMetric {
    Counter(Count),
    Excess(Count, Count),
    IdleLanes,
    Stall(String),
}

impl LineMetric {
    fn of(&self, counts: &Counts) -> u64 {
        let get = |count| counts.get(count).unwrap_or(0);
        match self {
            Self::Counter(count) => get(*count),
            Self::Excess(actual, ideal) => get(*actual).saturating_sub(get(*ideal)),
            Self::IdleLanes => get(Count::Executed).saturating_mul(32).saturating_sub(get(Count::WorkingThreads)),
            Self::Stall(reason) => counts.stall(reason),
        }
    }
}

impl LineLocator {
    pub(crate) fn new(metric: Option<&str>, opcodes: Option<WholeRegex>) -> Result<Self, String> {
        let parse = |name: &str| match name {
            "samples" => Ok(LineMetric::Counter(Count::Samples)),
            "executed" => Ok(LineMetric::Counter(Count::Executed)),
            "local_sectors" => Ok(LineMetric::Counter(Count::LocalSectors)),
            "sectors" => Ok(LineMetric::Counter(Count::Sectors)),
            "excess_sectors" => Ok(LineMetric::Excess(Count::Sectors, Count::IdealSectors)),
            "excess_wavefronts" => Ok(LineMetric::Excess(Count::Wavefronts, Count::IdealWavefronts)),
            "idle_lanes" => Ok(LineMetric::IdleLanes),
            _ => name.strip_prefix("stall:").map(|reason| LineMetric::Stall(reason.to_owned())).ok_or_else(|| {
                format!(
                    "`at` is `{name}`, and must be samples, executed, sectors, excess_sectors, excess_wavefronts, \
                     local_sectors, idle_lanes or stall:REASON"
                )
            }),
        };
        Ok(Self { metric: metric.map(parse).transpose()?, opcodes })
    }

    /// Returns the line at fault, or `None` if the listing does not identify one.
    pub fn find<'l>(&self, listing: &'l Listing) -> Option<&'l SourceLine> {
        let all = &listing.instructions;
        let matches = |instruction: &&Instruction| {
            self.opcodes.as_ref().zip(instruction.opcode()).is_some_and(|(wanted, opcode)| wanted.matches(opcode))
        };
        let only_matching_line = || {
            let mut lines = all.iter().filter(matches).filter_map(Instruction::line);
            lines.next().filter(|first| lines.all(|line| line == *first))
        };
        let Some(metric) = &self.metric else {
            return if self.opcodes.is_some() { only_matching_line() } else { all.first()?.line() };
        };
        // A stall is sampled at a later instruction than its cause, so the last matching one is blamed.
        let is_stall = matches!(metric, LineMetric::Stall(_));
        let mut latest = None;
        let blamed = all.iter().filter_map(|instruction| {
            let own = Some(instruction).filter(matches);
            let blamed = if is_stall { latest } else { own };
            latest = own.or(latest);
            Some((blamed?, metric.of(&instruction.counts)))
        });
        let each = all.iter().map(|instruction| (instruction, metric.of(&instruction.counts)));
        line_with_most_weight(blamed).or_else(|| line_with_most_weight(each)).or_else(only_matching_line)
    }
}

/// Returns the line whose instructions have the largest total weight.
fn line_with_most_weight<'l>(weights: impl Iterator<Item = (&'l Instruction, u64)>) -> Option<&'l SourceLine> {
    let mut lines = BTreeMap::<&SourceLine, u128>::new();
    for (instruction, weight) in weights.filter(|(_, weight)| *weight > 0) {
        instruction.line().into_iter().for_each(|line| *lines.entry(line).or_default() += u128::from(weight));
    }
    lines.into_iter().rev().max_by_key(|(_, weight)| *weight).map(|(line, _)| line)
}
