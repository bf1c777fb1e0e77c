//! Where in its step a group of launches lies, so that a later launch can be known for one of it before it runs.

use std::time::Duration;

use gpuscope_wire::rotation::{MAX_LAUNCHES_PER_PASS, MAX_TRIGGER_LENGTH, NameHash, Trigger};
use rustc_hash::FxHashMap;

use super::survey::Survey;

/// Only this many of a signature's last launches are looked at.
const SAMPLE: usize = 256;
/// The share of launches that must bear a pattern out. The others may be outliers.
const AGREEMENT: f64 = 0.9;
/// Once a cue is found, longer ones are only tried up to this length.
const REFINEMENT: usize = 64;

#[derive(Clone, Debug)]
pub struct Position {
    pub cue: Trigger,
    /// The steps at which the cue held.
    pub places: Vec<usize>,
    /// The group of the launch, then that of each launch that always follows, where it has one.
    pub run: Vec<Option<usize>>,
}

fn agrees(matching: usize, all: usize) -> bool {
    matching as f64 >= AGREEMENT * all as f64
}

impl Position {
    /// Every way to recognise a group. If nothing tells it from others of its signature, the largest of those gets
    /// one that takes any launch, and the others get none.
    pub fn all(survey: &Survey, group: usize) -> Vec<Self> {
        let all = &survey.places[&survey.groups[group].signature];
        let sample = &all[all.len().saturating_sub(SAMPLE)..];
        let found = Self::by_context(survey, group, sample);
        let alone = |cue, places| vec![Self { cue, places, run: vec![Some(group)] }];
        let is_largest =
            || survey.groups[..group].iter().all(|other| other.signature != survey.groups[group].signature);
        match by_count(survey, group, sample) {
            _ if !found.is_empty() => found,
            Some((cue, places)) => alone(cue, places),
            None if is_largest() => alone(Trigger::After(Vec::new()), sample.to_vec()),
            None => Vec::new(),
        }
    }

    fn by_context(survey: &Survey, group: usize, sample: &[usize]) -> Vec<Self> {
        let members =
            |places: &[usize]| places.iter().filter(|place| survey.steps[**place].group == Some(group)).count();
        let (mut found, all) = (Vec::new(), members(sample));
        for length in [0].into_iter().chain((0..=MAX_TRIGGER_LENGTH.ilog2()).map(|power| 1 << power)) {
            let mut contexts = FxHashMap::<&[NameHash], Vec<usize>>::default();
            for place in sample.iter().filter(|place| **place >= length) {
                contexts.entry(&survey.names[place - length..*place]).or_default().push(*place);
            }
            // One that comes much less often would take more steps than it saves.
            let fewest = if found.is_empty() { all.min(2) } else { (all / 8).max(2) };
            let is_telling =
                |places: &[usize]| members(places) >= fewest.max(1) && agrees(members(places), places.len());
            let mut telling = Vec::from_iter(contexts.into_iter().filter(|(_, places)| is_telling(places)));
            telling.sort_by_key(|(_, places)| places[0]);
            let position = |(names, places): (&[NameHash], Vec<usize>)| Self {
                cue: Trigger::After(names.to_vec()),
                run: run_from(survey, &places),
                places,
            };
            found.extend(telling.into_iter().map(position));
            if !found.is_empty() && length >= REFINEMENT {
                break;
            }
        }
        found
    }

    pub fn patience(&self, survey: &Survey) -> Duration {
        Duration::from_secs(1) + 4 * Duration::from_nanos(survey.gaps_between(&self.places).max().unwrap_or(0))
    }
}

fn run_from(survey: &Survey, places: &[usize]) -> Vec<Option<usize>> {
    let group_at = |offset: usize| {
        let steps = Vec::from_iter(places.iter().filter_map(|place| survey.steps.get(place + offset)));
        let middle = steps.get(steps.len() / 2).filter(|_| offset == 0 || steps.len() >= 2)?;
        let follows = steps.iter().all(|step| step.signature.name == middle.signature.name && !step.is_set_apart);
        let is_usual =
            |group: &usize| agrees(steps.iter().filter(|step| step.group == Some(*group)).count(), steps.len());
        (offset == 0 || follows).then(|| steps.iter().filter_map(|step| step.group).take(SAMPLE / 8).find(is_usual))
    };
    (0..MAX_LAUNCHES_PER_PASS).map_while(group_at).collect()
}

/// For a group that the kernels around it do not give away, such as the third of every five launches.
fn by_count(survey: &Survey, group: usize, sample: &[usize]) -> Option<(Trigger, Vec<usize>)> {
    let is_member = Vec::from_iter(sample.iter().map(|place| survey.steps[*place].group == Some(group)));
    let with_period = |period: usize| {
        let repeats = is_member.iter().zip(&is_member[period..]).filter(|(earlier, later)| earlier == later).count();
        let class = |first: usize| (first..sample.len()).step_by(period);
        let is_telling = |first: &usize| agrees(class(*first).filter(|at| is_member[*at]).count(), class(*first).len());
        let first = (0..period).find(is_telling).filter(|_| agrees(repeats, sample.len() - period))?;
        let offset = (first + period - sample.len() % period) % period;
        Some((
            Trigger::Every { period: period as u32, offset: offset as u32 },
            class(first).map(|at| sample[at]).collect(),
        ))
    };
    (2..=sample.len() / 2).find_map(with_period)
}
