//! Sorts the launches of one process and GPU, and groups those that do the same work.

use std::hash::BuildHasher;

use gpuscope_model::{durations_differ, split_by_work};
use gpuscope_record::WorkItem;
use gpuscope_wire::rotation::{LaunchSignature, NameHash};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// Launches at two places in the loop are measured apart if one takes this much longer. It is less than the diagnosis
/// asks for, so that each of the diagnosis's kernels finds its own counters.
const WORK_FACTOR: f64 = 1.08;

/// One kernel launch of the timeline.
#[derive(Clone, Copy, Debug)]
pub struct ObservedLaunch {
    pub start: u64,
    pub duration: i64,
    pub signature: LaunchSignature,
    /// The index of the launch's group, or `None` if it is not to be measured.
    pub group: Option<usize>,
    /// Whether the launch is a collective, across which no pass may stay open.
    pub is_collective: bool,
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
    /// Whether the group has launches throughout the loop. Those of other groups may be outliers.
    pub is_regular: bool,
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
    /// Whether these are the program's latest launches. Outside a capture window, it has gone on past them.
    pub is_up_to_date: bool,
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
    pub fn new(
        mut work: Vec<WorkItem>,
        is_up_to_date: bool,
        mut eligibility: impl FnMut(NameHash) -> Eligibility,
    ) -> Self {
        work.sort_by_key(|item| (item.correlation, item.start));
        let mut launches = Vec::new();
        let mut indices = FxHashMap::<_, Vec<_>>::default();
        let mut wanted = FxHashMap::<LaunchSignature, Vec<(i64, u64, usize)>>::default();
        let mut place = 0;
        for (item, signature) in work.iter().filter_map(|item| Some((item, item.kernel?))) {
            let eligibility = eligibility(signature.name);
            if eligibility == Eligibility::Wanted && !item.is_out_of_scope {
                wanted.entry(signature).or_default().push((item.duration, place, launches.len()));
            }
            place = FxBuildHasher.hash_one(signature);
            indices.entry(signature).or_default().push(launches.len());
            let is_collective = eligibility == Eligibility::Excluded;
            launches.push(ObservedLaunch {
                start: item.start,
                duration: item.duration,
                signature,
                group: None,
                is_collective,
            });
        }

        let mut groups = Vec::new();
        for (signature, mut members) in wanted {
            members.sort_unstable();
            let span = indices[&signature][0]..indices[&signature].last().map_or(0, |last| last + 1);
            for part in split_by_work(&members, |(duration, place, _)| (*duration, *place), WORK_FACTOR) {
                let mut indices = Vec::from_iter(part.iter().map(|(.., index)| *index));
                indices.sort_unstable();
                let time = part.iter().map(|(duration, ..)| *duration as f64).sum();
                let ends = [span.start].into_iter().chain(indices.iter().copied());
                let gaps = ends.zip(indices.iter().chain([&span.end])).map(|(from, to)| to - from);
                let is_regular = gaps.max().is_some_and(|gap| gap <= span.len().div_ceil(4));
                groups.push(LaunchGroup { signature, duration: part[part.len() / 2].0, time, indices, is_regular });
            }
        }
        groups.sort_by(|a, b| b.time.total_cmp(&a.time).then(a.indices[0].cmp(&b.indices[0])));
        for (number, group) in groups.iter().enumerate() {
            group.indices.iter().for_each(|index| launches[*index].group = Some(number));
        }
        let names = launches.iter().map(|launch| launch.signature.name).collect();
        Self { launches, groups, names, indices, is_up_to_date }
    }

    /// Whether a launch is in a group, and takes about its time. Others in it may do different work, and be too few so
    /// far for a group of their own.
    pub fn is_typical_of(&self, index: usize, group: usize) -> bool {
        let launch = &self.launches[index];
        launch.group == Some(group) && !durations_differ(launch.duration, self.groups[group].duration)
    }

    /// Whether a launch is in a group, or could be an outlier of it.
    pub fn may_be_in(&self, index: usize, group: usize) -> bool {
        self.launches[index].group.is_some_and(|own| {
            let (own, group) = (&self.groups[own], &self.groups[group]);
            std::ptr::eq(own, group) || (!own.is_regular && own.signature.name == group.signature.name)
        })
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
}
