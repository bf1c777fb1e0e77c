//! Finds where in the loop a group of launches lies, so that a later launch can be recognised as a member before it
//! runs.

use std::time::Duration;

use gpuscope_wire::rotation::{MAX_LAUNCHES_PER_PASS, MAX_TRIGGER_LENGTH, NameHash, Trigger};
use rustc_hash::FxHashMap;

use super::launch_groups::LaunchGroups;

/// Only this many of a signature's last launches are examined.
const MAX_SAMPLE: usize = 256;
/// The share of launches that must agree with a pattern. The others may be outliers.
const MIN_AGREEMENT: f64 = 0.9;
/// Once a trigger has been found, longer ones are only tried up to this length.
const MAX_REFINED_LENGTH: usize = 64;

/// A trigger that recognises launches of a group, and the launches that follow it.
#[derive(Clone, Debug)]
pub struct GroupPosition {
    pub trigger: Trigger,
    /// The indices of the launches at which the trigger matched.
    pub indices: Vec<usize>,
    /// The group of the matched launch, and then that of each launch that always follows it, where that has a group.
    pub run: Vec<Option<usize>>,
}

fn agrees(matching: usize, all: usize) -> bool {
    matching as f64 >= MIN_AGREEMENT * all as f64
}

impl GroupPosition {
    /// Returns every way to recognise a group. If nothing tells it from other groups with its signature, the largest of
    /// those gets a trigger that matches any launch, and the others get none.
    pub fn all(grouping: &LaunchGroups, group: usize) -> Vec<Self> {
        let all = &grouping.indices[&grouping.groups[group].signature];
        let sample = &all[all.len().saturating_sub(MAX_SAMPLE)..];
        let found = Self::by_context(grouping, group, sample);
        let alone = |trigger, indices| vec![Self { trigger, indices, run: vec![Some(group)] }];
        let is_largest =
            || grouping.groups[..group].iter().all(|other| other.signature != grouping.groups[group].signature);
        match by_count(grouping, group, sample) {
            _ if !found.is_empty() => found,
            Some((trigger, indices)) => alone(trigger, indices),
            None if is_largest() => alone(Trigger::After(Vec::new()), sample.to_vec()),
            None => Vec::new(),
        }
    }

    fn by_context(grouping: &LaunchGroups, group: usize, sample: &[usize]) -> Vec<Self> {
        let members =
            |indices: &[usize]| indices.iter().filter(|index| grouping.launches[**index].group == Some(group)).count();
        let mut found = Vec::new();
        let all = members(sample);
        for length in [0].into_iter().chain((0..=MAX_TRIGGER_LENGTH.ilog2()).map(|power| 1 << power)) {
            let mut contexts = FxHashMap::<&[NameHash], Vec<usize>>::default();
            for index in sample.iter().filter(|index| **index >= length) {
                contexts.entry(&grouping.names[index - length..*index]).or_default().push(*index);
            }
            // A trigger that matches much less often would take more iterations of the loop than it saves.
            let fewest = if found.is_empty() { all.min(2) } else { (all / 8).max(2) };
            let identifies_group =
                |indices: &[usize]| members(indices) >= fewest.max(1) && agrees(members(indices), indices.len());
            let mut identifying = Vec::from_iter(contexts.into_iter().filter(|(_, indices)| identifies_group(indices)));
            identifying.sort_by_key(|(_, indices)| indices[0]);
            let position = |(names, indices): (&[NameHash], Vec<usize>)| Self {
                trigger: Trigger::After(names.to_vec()),
                run: run_from(grouping, &indices),
                indices,
            };
            found.extend(identifying.into_iter().map(position));
            if !found.is_empty() && length >= MAX_REFINED_LENGTH {
                break;
            }
        }
        found
    }

    pub fn timeout(&self, grouping: &LaunchGroups) -> Duration {
        Duration::from_secs(1) + 4 * Duration::from_nanos(grouping.gaps_between(&self.indices).max().unwrap_or(0))
    }
}

fn run_from(grouping: &LaunchGroups, indices: &[usize]) -> Vec<Option<usize>> {
    let group_at = |offset: usize| {
        let launches = Vec::from_iter(indices.iter().filter_map(|index| grouping.launches.get(index + offset)));
        let middle = launches.get(launches.len() / 2).filter(|_| offset == 0 || launches.len() >= 2)?;
        let follows =
            launches.iter().all(|launch| launch.signature.name == middle.signature.name && !launch.starts_new_pass);
        let is_usual = |group: &usize| {
            agrees(launches.iter().filter(|launch| launch.group == Some(*group)).count(), launches.len())
        };
        (offset == 0 || follows)
            .then(|| launches.iter().filter_map(|launch| launch.group).take(MAX_SAMPLE / 8).find(is_usual))
    };
    (0..MAX_LAUNCHES_PER_PASS).map_while(group_at).collect()
}

/// Finds a periodic trigger, such as the third of every five launches, for a group that the preceding kernels do not
/// identify.
fn by_count(grouping: &LaunchGroups, group: usize, sample: &[usize]) -> Option<(Trigger, Vec<usize>)> {
    let is_member = Vec::from_iter(sample.iter().map(|index| grouping.launches[*index].group == Some(group)));
    let with_period = |period: usize| {
        let repeats = is_member.iter().zip(&is_member[period..]).filter(|(earlier, later)| earlier == later).count();
        let class = |first: usize| (first..sample.len()).step_by(period);
        let identifies_group =
            |first: &usize| agrees(class(*first).filter(|at| is_member[*at]).count(), class(*first).len());
        let first = (0..period).find(identifies_group).filter(|_| agrees(repeats, sample.len() - period))?;
        let offset = (first + period - sample.len() % period) % period;
        Some((
            Trigger::Every { period: period as u32, offset: offset as u32 },
            class(first).map(|at| sample[at]).collect(),
        ))
    };
    (2..=sample.len() / 2).find_map(with_period)
}
