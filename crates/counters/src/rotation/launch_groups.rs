//! Sorts the launches of one process and GPU, and groups those that do the same work.

use gpuscope_model::split_by_duration;
use gpuscope_record::WorkItem;
use gpuscope_wire::rotation::{LaunchSignature, NameHash};
use rustc_hash::FxHashMap;

/// One kernel launch of the timeline.
#[derive(Clone, Copy, Debug)]
pub struct ObservedLaunch {
    pub start: u64,
    pub signature: LaunchSignature,
    /// The index of the launch's group, or `None` if it is not to be measured.
    pub group: Option<usize>,
    /// Whether the launch cannot share a pass with the launch before it.
    pub starts_new_pass: bool,
}

/// Launches with the same signature and a similar duration.
#[derive(Clone, Debug)]
pub struct LaunchGroup {
    pub signature: LaunchSignature,
    /// The median duration, in nanoseconds.
    pub duration: i64,
    /// The total duration, in nanoseconds.
    pub time: f64,
    /// The indices of the group's launches, in order.
    pub indices: Vec<usize>,
}

/// The kernel launches of one process and GPU in their order, and their groups.
#[derive(Debug)]
pub struct LaunchGroups {
    pub launches: Vec<ObservedLaunch>,
    /// The groups, by decreasing total duration.
    pub groups: Vec<LaunchGroup>,
    /// The kernel name of each launch.
    pub names: Vec<NameHash>,
    /// The indices of the launches of each signature, in order.
    pub indices: FxHashMap<LaunchSignature, Vec<usize>>,
}

/// Whether the launches of a kernel may be measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eligibility {
    Wanted,
    Unwanted,
    /// The kernel must not even run inside a pass, as it is a collective.
    Excluded,
}

impl LaunchGroups {
    pub fn new(mut work: Vec<WorkItem>, mut eligibility: impl FnMut(NameHash) -> Eligibility) -> Self {
        work.sort_by_key(|item| (item.correlation, item.start));
        let mut launches = Vec::new();
        let mut indices = FxHashMap::<_, Vec<_>>::default();
        let mut wanted = FxHashMap::<LaunchSignature, Vec<(i64, usize)>>::default();
        let mut previous: Option<&WorkItem> = None;
        for item in &work {
            let Some(signature) = item.kernel else {
                previous = None;
                continue;
            };
            let eligibility = eligibility(signature.name);
            let joins = previous
                .is_some_and(|last| last.correlation == item.correlation || !(last.is_in_graph || item.is_in_graph));
            previous = Some(item).filter(|_| eligibility != Eligibility::Excluded);
            if eligibility == Eligibility::Wanted && !item.is_out_of_scope {
                wanted.entry(signature).or_default().push((item.duration, launches.len()));
            }
            indices.entry(signature).or_default().push(launches.len());
            launches.push(ObservedLaunch {
                start: item.start,
                signature,
                group: None,
                starts_new_pass: !joins || previous.is_none(),
            });
        }

        let mut groups = Vec::new();
        for (signature, mut members) in wanted {
            members.sort_unstable();
            for part in split_by_duration(&members, |(duration, _)| *duration) {
                let mut indices = Vec::from_iter(part.iter().map(|(_, index)| *index));
                indices.sort_unstable();
                let time = part.iter().map(|(duration, _)| *duration as f64).sum();
                groups.push(LaunchGroup { signature, duration: part[part.len() / 2].0, time, indices });
            }
        }
        groups.sort_by(|a, b| b.time.total_cmp(&a.time).then(a.indices[0].cmp(&b.indices[0])));
        for (number, group) in groups.iter().enumerate() {
            group.indices.iter().for_each(|index| launches[*index].group = Some(number));
        }
        Self { names: launches.iter().map(|launch| launch.signature.name).collect(), launches, groups, indices }
    }

    /// Returns the groups that have been launched at least `fewest` times, and whose loop is still running.
    pub fn repeating(&self, fewest: usize) -> Vec<usize> {
        let is_running = |indices: &[usize]| {
            let longest_gap = indices.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
            indices.len() >= fewest && self.launches.len() - indices[indices.len() - 1] <= 2 * longest_gap
        };
        (0..self.groups.len()).filter(|group| is_running(&self.groups[*group].indices)).collect()
    }

    pub fn time_of(&self, groups: impl IntoIterator<Item = usize>) -> f64 {
        groups.into_iter().map(|group| self.groups[group].time).sum()
    }

    /// Returns the shortest prefix of these groups that has this share of their time.
    pub fn covering<'g>(&self, groups: &'g [usize], share: f64) -> &'g [usize] {
        let mut left = share * self.time_of(groups.iter().copied());
        let is_needed = |group: &&usize| {
            let before = left;
            left -= self.groups[**group].time;
            before > 0.0 || share >= 1.0
        };
        &groups[..groups.iter().take_while(is_needed).count()]
    }

    /// Returns the nanoseconds from each of these launches to the next.
    pub fn gaps_between(&self, indices: &[usize]) -> impl Iterator<Item = u64> {
        indices.windows(2).map(|pair| self.launches[pair[1]].start.saturating_sub(self.launches[pair[0]].start))
    }

    /// Returns for how many nanoseconds a group has been repeating. Its longest gaps do not count, as loading and
    /// compiling stretch the layers of a warm-up until they look like a loop.
    pub fn span_of(&self, group: usize) -> u64 {
        const STALLS: usize = 3;
        let mut gaps = Vec::from_iter(self.gaps_between(&self.groups[group].indices));
        gaps.sort_unstable();
        gaps.iter().rev().skip(STALLS).sum()
    }
}
