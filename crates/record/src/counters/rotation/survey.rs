//! The launches of one process and GPU in their order, and the groups of those that do the same work.

use gpuscope_model::split_by_duration;
use gpuscope_wire::rotation::{LaunchSignature, NameHash};
use rustc_hash::FxHashMap;

use super::observations::Seen;

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub start: u64,
    pub signature: LaunchSignature,
    /// `None` if it is not to be measured.
    pub group: Option<usize>,
    /// It cannot be in one pass with the launch before it.
    pub is_set_apart: bool,
}

#[derive(Clone, Debug)]
pub struct Group {
    pub signature: LaunchSignature,
    /// The median.
    pub duration: i64,
    pub time: f64,
    /// Among the steps, in order.
    pub places: Vec<usize>,
}

#[derive(Debug)]
pub struct Survey {
    pub steps: Vec<Step>,
    /// Those with the most time come first.
    pub groups: Vec<Group>,
    /// The kernel of each step.
    pub names: Vec<NameHash>,
    /// Among the steps, in order.
    pub places: FxHashMap<LaunchSignature, Vec<usize>>,
}

/// What may be done with the launches of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Wanted,
    Unwanted,
    /// It must not even be in a pass.
    Untouchable,
}

impl Survey {
    pub fn new(mut work: Vec<Seen>, mut standing: impl FnMut(NameHash) -> Standing) -> Self {
        work.sort_by_key(|seen| (seen.correlation, seen.start));
        let (mut steps, mut places) = (Vec::new(), FxHashMap::<_, Vec<_>>::default());
        let mut wanted = FxHashMap::<LaunchSignature, Vec<(i64, usize)>>::default();
        let mut previous: Option<&Seen> = None;
        for seen in &work {
            let Some(signature) = seen.kernel else {
                previous = None;
                continue;
            };
            let standing = standing(signature.name);
            let joins = previous
                .is_some_and(|last| last.correlation == seen.correlation || !(last.is_in_graph || seen.is_in_graph));
            previous = Some(seen).filter(|_| standing != Standing::Untouchable);
            if standing == Standing::Wanted && !seen.is_out_of_scope {
                wanted.entry(signature).or_default().push((seen.duration, steps.len()));
            }
            places.entry(signature).or_default().push(steps.len());
            steps.push(Step { start: seen.start, signature, group: None, is_set_apart: !joins || previous.is_none() });
        }

        let mut groups = Vec::new();
        for (signature, mut launches) in wanted {
            launches.sort_unstable();
            for part in split_by_duration(&launches, |(duration, _)| *duration) {
                let mut places = Vec::from_iter(part.iter().map(|(_, place)| *place));
                places.sort_unstable();
                let time = part.iter().map(|(duration, _)| *duration as f64).sum();
                groups.push(Group { signature, duration: part[part.len() / 2].0, time, places });
            }
        }
        groups.sort_by(|a, b| b.time.total_cmp(&a.time).then(a.places[0].cmp(&b.places[0])));
        for (index, group) in groups.iter().enumerate() {
            group.places.iter().for_each(|place| steps[*place].group = Some(index));
        }
        Self { names: steps.iter().map(|step| step.signature.name).collect(), steps, groups, places }
    }

    /// The groups that have been launched this often, and whose loop goes on.
    pub fn repeating(&self, fewest: usize) -> Vec<usize> {
        let goes_on = |places: &[usize]| {
            let longest_gap = places.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
            places.len() >= fewest && self.steps.len() - places[places.len() - 1] <= 2 * longest_gap
        };
        (0..self.groups.len()).filter(|group| goes_on(&self.groups[*group].places)).collect()
    }

    pub fn time_of(&self, groups: impl IntoIterator<Item = usize>) -> f64 {
        groups.into_iter().map(|group| self.groups[group].time).sum()
    }

    /// The first of these groups that together have this share of their time.
    pub fn covering<'g>(&self, groups: &'g [usize], share: f64) -> &'g [usize] {
        let mut left = share * self.time_of(groups.iter().copied());
        let is_needed = |group: &&usize| {
            let before = left;
            left -= self.groups[**group].time;
            before > 0.0 || share >= 1.0
        };
        &groups[..groups.iter().take_while(is_needed).count()]
    }

    /// The nanoseconds from each of these steps to the next.
    pub fn gaps_between(&self, places: &[usize]) -> impl Iterator<Item = u64> {
        places.windows(2).map(|pair| self.steps[pair[1]].start.saturating_sub(self.steps[pair[0]].start))
    }

    /// For how many nanoseconds a group has been repeating. Its longest gaps do not count: loading and compiling
    /// stretch the layers of a warm-up until they look like a loop.
    pub fn span_of(&self, group: usize) -> u64 {
        const STALLS: usize = 3;
        let mut gaps = Vec::from_iter(self.gaps_between(&self.groups[group].places));
        gaps.sort_unstable();
        gaps.iter().rev().skip(STALLS).sum()
    }
}
