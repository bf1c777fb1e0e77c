//! Finds where in the loop a group of launches lies, so that a later launch can be recognised as a member before it
//! runs.

use gpuscope_wire::rotation::{MAX_TRIGGER_LENGTH, NameHash, Trigger};
use rustc_hash::{FxHashMap, FxHashSet};

use super::launch_groups::LaunchGroups;

/// Only this many of a signature's last launches are examined.
const MAX_SAMPLE: usize = 256;
/// The share of launches that must agree with a period. The others may be outliers.
const MIN_AGREEMENT: f64 = 0.9;
/// Once a trigger has been found, longer ones are only tried up to this length.
const MAX_REFINED_LENGTH: usize = 64;
/// A group keeps this many of its triggers that match most often, and as many of those that match least often.
const MAX_TRIGGERS: usize = 3;
/// What follows a trigger is no longer regular after this many launches in a row that differ between iterations.
const MAX_IRREGULAR: usize = 64;

/// A trigger that recognises launches of a group, and the launches that follow it.
#[derive(Clone, Debug)]
pub struct GroupPosition {
    pub trigger: Trigger,
    /// The indices of the launches at which the trigger matched.
    pub indices: Vec<usize>,
    /// The offset from the matched launch, and the group, of the first launch of each group that always follows it. The
    /// matched launch comes first.
    pub followers: Vec<(usize, usize)>,
}

fn agrees(matching: usize, all: usize) -> bool {
    matching as f64 >= MIN_AGREEMENT * all as f64
}

impl GroupPosition {
    /// Returns the ways to recognise a group. If nothing tells it from other groups with its signature, the largest of
    /// those gets a trigger that matches any launch, and the others get none.
    pub fn all(grouping: &LaunchGroups, group: usize) -> Vec<Self> {
        let all = &grouping.indices[&grouping.groups[group].signature];
        let sample = &all[all.len().saturating_sub(MAX_SAMPLE)..];
        let found = Self::by_context(grouping, group, sample);
        let alone = |trigger, indices| vec![Self { trigger, indices, followers: vec![(0, group)] }];
        let is_largest =
            || grouping.groups[..group].iter().all(|other| other.signature != grouping.groups[group].signature);
        if !found.is_empty() {
            return found;
        }
        match by_count(grouping, group, sample) {
            // The count would start at an unknown place in the period.
            Some(_) if !grouping.is_up_to_date => Vec::new(),
            Some((trigger, indices)) => alone(trigger, indices),
            None if is_largest() => alone(Trigger::After(Vec::new()), sample.to_vec()),
            None => Vec::new(),
        }
    }

    fn by_context(grouping: &LaunchGroups, group: usize, sample: &[usize]) -> Vec<Self> {
        let members = |indices: &[usize]| indices.iter().filter(|index| grouping.is_typical_of(**index, group)).count();
        let mut found = Vec::<(&[NameHash], Vec<usize>)>::new();
        let all = members(sample);
        for length in [0].into_iter().chain((0..=MAX_TRIGGER_LENGTH.ilog2()).map(|power| 1 << power)) {
            let mut contexts = FxHashMap::<&[NameHash], Vec<usize>>::default();
            for index in sample.iter().filter(|index| **index >= length) {
                contexts.entry(&grouping.names[index - length..*index]).or_default().push(*index);
            }
            // A trigger that matches much less often would take more iterations of the loop than it saves.
            let fewest = if found.is_empty() { all.min(2) } else { (all / 8).max(2) };
            let is_new = |indices: &[usize]| found.iter().all(|(_, known)| !known.ends_with(indices));
            let identifies_group = |indices: &[usize]| {
                members(indices) >= fewest.max(indices.len().div_ceil(2))
                    && indices.iter().all(|index| grouping.may_be_in(*index, group))
            };
            let identifying = contexts.into_iter().filter(|(_, indices)| identifies_group(indices) && is_new(indices));
            let mut identifying = Vec::from_iter(identifying);
            identifying.sort_by_key(|(_, indices)| indices[0]);
            found.extend(identifying);
            if !found.is_empty() && length >= MAX_REFINED_LENGTH {
                break;
            }
        }
        found.sort_by_key(|(_, indices)| std::cmp::Reverse(indices.len()));
        if found.len() > 2 * MAX_TRIGGERS {
            found.drain(MAX_TRIGGERS..found.len() - MAX_TRIGGERS);
        }
        let position = |(names, indices): (&[NameHash], Vec<usize>)| Self {
            trigger: Trigger::After(names.to_vec()),
            followers: followers(grouping, group, &indices),
            indices,
        };
        found.into_iter().map(position).collect()
    }

    /// The most launches from one match of the trigger to the next.
    pub fn longest_gap(&self) -> usize {
        longest_gap(&self.indices)
    }
}

fn longest_gap(indices: &[usize]) -> usize {
    indices.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0)
}

fn followers(grouping: &LaunchGroups, group: usize, indices: &[usize]) -> Vec<(usize, usize)> {
    let (mut found, mut seen, mut last_regular) = (vec![(0, group)], FxHashSet::from_iter([group]), 0);
    for offset in 1..longest_gap(indices) {
        let reaching = &indices[..indices.partition_point(|index| index + offset < grouping.launches.len())];
        let launches = reaching.iter().rev().map(|index| &grouping.launches[index + offset]);
        if reaching.len() < 2 || launches.clone().any(|launch| launch.is_collective) {
            break;
        }
        let name = grouping.names[reaching[0] + offset];
        if launches.clone().all(|launch| launch.signature.name == name) {
            last_regular = offset;
            let mut groups = launches.filter_map(|launch| launch.group);
            let usual = groups.clone().find(|group| grouping.groups[*group].is_regular).or(groups.next());
            let is_always = |usual: &usize| {
                reaching.iter().all(|index| grouping.may_be_in(index + offset, *usual))
                    && reaching.iter().any(|index| grouping.is_typical_of(index + offset, *usual))
            };
            found.extend(usual.filter(|usual| is_always(usual) && seen.insert(*usual)).map(|usual| (offset, usual)));
        } else if offset - last_regular > MAX_IRREGULAR {
            break;
        }
    }
    found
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
