//! Finds the line that a finding is about.

use std::collections::BTreeMap;

use super::{Count, Counts, Instruction, Listing, SourceLine};
use crate::whole_regex::WholeRegex;

/// A rule's description of the line at fault: the one with the most of some count, among some opcodes. With neither a
/// count nor opcodes, it is the kernel's first line.
#[derive(Clone, Debug, Default)]
pub struct LineLocator {
    measure: Option<Measure>,
    /// The opcodes to look at, of SASS or PTX.
    opcodes: Option<WholeRegex>,
}

#[derive(Clone, Debug)]
enum Measure {
    Plain(Count),
    Excess(Count, Count),
    IdleLanes,
    Stall(String),
}

impl Measure {
    fn of(&self, counts: &Counts) -> u64 {
        let get = |count| counts.get(count).unwrap_or(0);
        match self {
            Self::Plain(count) => get(*count),
            Self::Excess(actual, ideal) => get(*actual).saturating_sub(get(*ideal)),
            Self::IdleLanes => get(Count::Executed).saturating_mul(32).saturating_sub(get(Count::WorkingThreads)),
            Self::Stall(reason) => counts.stall(reason),
        }
    }
}

impl LineLocator {
    pub(crate) fn new(measure: Option<&str>, opcodes: Option<WholeRegex>) -> Result<Self, String> {
        let parse = |name: &str| match name {
            "samples" => Ok(Measure::Plain(Count::Samples)),
            "executed" => Ok(Measure::Plain(Count::Executed)),
            "local_sectors" => Ok(Measure::Plain(Count::LocalSectors)),
            "sectors" => Ok(Measure::Plain(Count::Sectors)),
            "excess_sectors" => Ok(Measure::Excess(Count::Sectors, Count::IdealSectors)),
            "excess_wavefronts" => Ok(Measure::Excess(Count::Wavefronts, Count::IdealWavefronts)),
            "idle_lanes" => Ok(Measure::IdleLanes),
            _ => name.strip_prefix("stall:").map(|reason| Measure::Stall(reason.to_owned())).ok_or_else(|| {
                format!(
                    "`at` is `{name}`, and must be samples, executed, sectors, excess_sectors, excess_wavefronts, \
                     local_sectors, idle_lanes or stall:REASON"
                )
            }),
        };
        Ok(Self { measure: measure.map(parse).transpose()?, opcodes })
    }

    /// `None` rather than a guess.
    pub fn find<'l>(&self, listing: &'l Listing) -> Option<&'l SourceLine> {
        let all = &listing.instructions;
        let matches = |instruction: &&Instruction| {
            self.opcodes.as_ref().zip(instruction.opcode()).is_some_and(|(wanted, opcode)| wanted.matches(opcode))
        };
        let only_matching_line = || {
            let mut lines = all.iter().filter(matches).filter_map(Instruction::line);
            lines.next().filter(|first| lines.all(|line| line == *first))
        };
        let Some(measure) = &self.measure else {
            return if self.opcodes.is_some() { only_matching_line() } else { all.first()?.line() };
        };
        // A warp is sampled at the instruction after the one that it waits for.
        let is_stall = matches!(measure, Measure::Stall(_));
        let mut latest = None;
        let blamed = all.iter().filter_map(|instruction| {
            let own = Some(instruction).filter(matches);
            let blamed = if is_stall { latest } else { own };
            latest = own.or(latest);
            Some((blamed?, measure.of(&instruction.counts)))
        });
        let each = all.iter().map(|instruction| (instruction, measure.of(&instruction.counts)));
        heaviest(blamed).or_else(|| heaviest(each)).or_else(only_matching_line)
    }
}

fn heaviest<'l>(weights: impl Iterator<Item = (&'l Instruction, u64)>) -> Option<&'l SourceLine> {
    let mut lines = BTreeMap::<&SourceLine, u128>::new();
    for (instruction, weight) in weights.filter(|(_, weight)| *weight > 0) {
        instruction.line().into_iter().for_each(|line| *lines.entry(line).or_default() += u128::from(weight));
    }
    lines.into_iter().rev().max_by_key(|(_, weight)| *weight).map(|(line, _)| line)
}
