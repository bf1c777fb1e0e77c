//! Few windows that hold all wanted groups. Starting and ending a pass is what costs, so launches share one.

use std::collections::BTreeSet;

use gpuscope_wire::rotation::{RotationWindow, WindowLaunch};

use super::positions::Position;
use super::survey::Survey;

/// Counting a launch takes about 3 ms and a pass 25 ms, so more launches in between than this are not worth bridging.
const LONGEST_BRIDGE: usize = 7;

#[derive(Debug)]
pub struct Planned {
    pub window: RotationWindow,
    /// That of each slot that is wanted.
    pub groups: Vec<usize>,
}

/// The offsets at which a run has those of the groups that it can reach.
fn reach(run: &[Option<usize>], left: &BTreeSet<usize>) -> Vec<usize> {
    let mut offsets: Vec<usize> = Vec::new();
    for (offset, group) in run.iter().enumerate() {
        if offset > offsets.last().map_or(0, |last| last + 1 + LONGEST_BRIDGE) {
            break;
        }
        if group.is_some_and(|group| left.contains(&group)) && !run[..offset].contains(group) {
            offsets.push(offset);
        }
    }
    offsets
}

/// The groups in `alone` get a window each. What gains most in the least time comes first, as the program may end.
pub fn plan(survey: &Survey, wanted: &[usize], alone: &[usize]) -> Vec<Planned> {
    let positions = Vec::from_iter(wanted.iter().flat_map(|group| {
        let own = Position::all(survey, *group).into_iter();
        own.map(move |mut position| {
            position.run[0] = Some(*group);
            position
                .run
                .iter_mut()
                .skip(1)
                .filter(|later| later.is_some_and(|later| alone.contains(&later)))
                .for_each(|later| *later = None);
            position.run.truncate(if alone.contains(group) { 1 } else { usize::MAX });
            position
        })
    }));
    let (mut left, mut planned) = (BTreeSet::from_iter(wanted.iter().copied()), Vec::new());
    loop {
        let reaches = positions.iter().map(|position| (position, reach(&position.run, &left)));
        let best = reaches.rev().max_by_key(|(position, offsets)| (offsets.len(), position.places.len()));
        let Some((position, offsets)) = best.filter(|(_, offsets)| !offsets.is_empty()) else { break };
        let groups = Vec::from_iter(offsets.iter().filter_map(|offset| position.run[*offset]));
        groups.iter().for_each(|group| _ = left.remove(group));
        let slot = |offset: usize| WindowLaunch {
            signature: survey.steps[position.places[0] + offset].signature,
            is_wanted: offsets.contains(&offset),
        };
        let slots = (0..=offsets[offsets.len() - 1]).map(slot).collect();
        let window =
            RotationWindow { trigger: position.cue.clone(), launches: slots, timeout: position.patience(survey) };
        let wait =
            (position.places[position.places.len() - 1] - position.places[0] + 1) as f64 / position.places.len() as f64;
        planned.push((survey.time_of(groups.iter().copied()) / wait, Planned { window, groups }));
    }
    planned.sort_by(|a, b| b.0.total_cmp(&a.0));
    planned.into_iter().map(|(_, planned)| planned).collect()
}

#[cfg(test)]
mod tests {
    use gpuscope_wire::rotation::{LaunchSignature, Trigger, TriggerMatcher, hash_name};

    use super::super::observations::Seen;
    use super::super::survey::Standing;
    use super::*;

    /// Each word is a kernel with its microseconds, as in `gemm:11`, or `copy`.
    fn launches(step: &str, steps: usize) -> Vec<Seen> {
        let seen = |(index, word): (usize, &str)| {
            let (name, time) = word.split_once(':').unwrap_or((word, "1"));
            let kernel =
                (name != "copy").then(|| LaunchSignature { name: hash_name(name.as_bytes()), ..Default::default() });
            let duration = time.parse::<i64>().unwrap() * 1000 + index as i64 % 7 * 20;
            Seen { correlation: index as u32, start: index as u64 * 50_000, duration, kernel, ..Default::default() }
        };
        format!("{step} ").repeat(steps).split_whitespace().enumerate().map(seen).collect()
    }

    fn plan_all(work: &[Seen]) -> (Survey, Vec<Planned>) {
        let standing = |name| if name == hash_name(b"nccl") { Standing::Untouchable } else { Standing::Wanted };
        let survey = Survey::new(work.to_vec(), standing);
        let planned = plan(&survey, &survey.repeating(3), &[]);
        (survey, planned)
    }

    /// The microseconds of the wanted launches of each window, which must be the same wherever it opens later.
    fn measured(step: &str, seen: usize) -> Vec<Vec<i64>> {
        let all = launches(step, 40);
        let later = Vec::from_iter(all[seen..].iter().filter(|seen| seen.kernel.is_some()));
        let follow = |Planned { window, .. }: &Planned| {
            let (mut lookout, mut passes) = (TriggerMatcher::default(), BTreeSet::new());
            for (at, launch) in later[..later.len() - window.launches.len()].iter().enumerate() {
                if lookout.opens(window, launch.kernel.unwrap()) {
                    let wanted = window.launches.iter().zip(&later[at..]).filter(|(slot, _)| slot.is_wanted);
                    passes.insert(Vec::from_iter(wanted.map(|(_, launch)| launch.duration / 1000)));
                }
                lookout.observe(launch.kernel.unwrap());
            }
            assert_eq!(passes.len(), 1, "{window:?}: {passes:?}");
            passes.pop_first().unwrap()
        };
        let mut all = Vec::from_iter(plan_all(&all[..seen]).1.iter().map(follow));
        all.iter_mut().for_each(|times| times.sort_unstable());
        all.sort();
        all
    }

    #[test]
    fn one_shape_with_two_workloads_is_told_apart_by_what_comes_before() {
        assert_eq!(measured("norm:2 gemm:11 gemm:11 gemm:11 gemm:11 silu:3 gemm:24", 75), [[2, 3, 11, 24]]);
    }

    #[test]
    fn or_by_its_count_where_nothing_does() {
        for seen in 20..25 {
            assert_eq!(measured("gemm:11 gemm:11 gemm:24 gemm:11 gemm:11", seen), [[11], [24]]);
        }
    }

    #[test]
    fn a_pass_holds_no_copy_and_no_collective() {
        assert_eq!(measured("a:4 b:5 copy c:6 nccl:90 d:7 e:8 copy", 64), [vec![4, 5], vec![6], vec![7, 8]]);
    }

    #[test]
    fn a_window_ends_where_the_layers_do() {
        let step = format!("embed:3 {} head:66 copy", "a:4 b:5 ".repeat(12));
        let measured = measured(&step, 27 * 5).concat();
        assert_eq!(BTreeSet::from_iter(measured.iter().copied()), BTreeSet::from([3, 4, 5, 66]));
        assert_eq!(measured.len(), 4);
    }

    #[test]
    fn work_without_a_pattern_gets_one_window_that_takes_any_launch() {
        let random = (0..200_u64)
            .map(|at| if hash_name(&at.to_le_bytes()).count_ones().is_multiple_of(2) { "moe:10 " } else { "moe:40 " });
        let (survey, planned) = plan_all(&launches(&String::from_iter(random), 1));
        assert_eq!(survey.groups.len(), 2);
        assert_eq!(Vec::from_iter(planned.iter().map(|own| &own.window.trigger)), [&Trigger::After(Vec::new())]);
    }

    #[test]
    fn the_stalls_of_a_warm_up_do_not_make_it_a_long_loop() {
        let mut work = launches("layer:5", 16);
        for stall in [1, 8, 9] {
            work[stall..].iter_mut().for_each(|seen| seen.start += 400_000_000);
        }
        assert_eq!(plan_all(&work).0.span_of(0), 12 * 50_000);
    }

    #[test]
    fn a_loop_that_is_over_is_left_alone() {
        let (survey, planned) = plan_all(&launches(&["fill:9 ".repeat(30), "step:5 ".repeat(30)].concat(), 1));
        assert_eq!(Vec::from_iter(planned.iter().map(|own| survey.groups[own.groups[0]].duration / 1000)), [5]);
    }
}
