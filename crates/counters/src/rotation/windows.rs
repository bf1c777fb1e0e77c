//! Covers the wanted groups with few windows. Starting and ending a pass is the main cost, so launches share passes.

use std::collections::BTreeSet;

use gpuscope_wire::rotation::{RotationWindow, WindowLaunch};

use super::launch_groups::LaunchGroups;
use super::positions::GroupPosition;

/// The most unwanted launches that may lie between two wanted ones in a window. Counting a launch takes about 3 ms and
/// a pass 25 ms, so a longer gap is not worth it.
const MAX_GAP: usize = 7;

/// A window to measure, and the groups that it covers.
#[derive(Debug)]
pub struct PlannedWindow {
    pub window: RotationWindow,
    /// The group of each wanted launch in the window.
    pub groups: Vec<usize>,
}

/// Returns the offsets in a run of launches at which one window can cover groups that are `left`.
fn reach(run: &[Option<usize>], left: &BTreeSet<usize>) -> Vec<usize> {
    let mut offsets: Vec<usize> = Vec::new();
    for (offset, group) in run.iter().enumerate() {
        if offset > offsets.last().map_or(0, |last| last + 1 + MAX_GAP) {
            break;
        }
        if group.is_some_and(|group| left.contains(&group)) && !run[..offset].contains(group) {
            offsets.push(offset);
        }
    }
    offsets
}

/// Plans windows for the wanted groups. The groups in `alone` get a window each. The windows that gain most in the
/// least time come first, as the program may end.
pub fn plan(grouping: &LaunchGroups, wanted: &[usize], alone: &[usize]) -> Vec<PlannedWindow> {
    let positions = Vec::from_iter(wanted.iter().flat_map(|group| {
        let own = GroupPosition::all(grouping, *group).into_iter();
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
    let mut left = BTreeSet::from_iter(wanted.iter().copied());
    let mut planned = Vec::new();
    loop {
        let reaches = positions.iter().map(|position| (position, reach(&position.run, &left)));
        let best = reaches.rev().max_by_key(|(position, offsets)| (offsets.len(), position.indices.len()));
        let Some((position, offsets)) = best.filter(|(_, offsets)| !offsets.is_empty()) else { break };
        let groups = Vec::from_iter(offsets.iter().filter_map(|offset| position.run[*offset]));
        groups.iter().for_each(|group| _ = left.remove(group));
        let launch_at = |offset: usize| WindowLaunch {
            signature: grouping.launches[position.indices[0] + offset].signature,
            is_wanted: offsets.contains(&offset),
        };
        let slots = (0..=offsets[offsets.len() - 1]).map(launch_at).collect();
        let window =
            RotationWindow { trigger: position.trigger.clone(), launches: slots, timeout: position.timeout(grouping) };
        let wait = (position.indices[position.indices.len() - 1] - position.indices[0] + 1) as f64
            / position.indices.len() as f64;
        planned.push((grouping.time_of(groups.iter().copied()) / wait, PlannedWindow { window, groups }));
    }
    planned.sort_by(|a, b| b.0.total_cmp(&a.0));
    planned.into_iter().map(|(_, planned)| planned).collect()
}

#[cfg(test)]
mod tests {
    use gpuscope_wire::rotation::{LaunchSignature, Trigger, TriggerMatcher, hash_name};

    use super::super::launch_groups::Eligibility;
    use super::*;
    use gpuscope_record::WorkItem;

    /// Each word is a kernel with its microseconds, as in `gemm:11`, or `copy`.
    fn launches(step: &str, steps: usize) -> Vec<WorkItem> {
        let item = |(index, word): (usize, &str)| {
            let (name, time) = word.split_once(':').unwrap_or((word, "1"));
            let kernel =
                (name != "copy").then(|| LaunchSignature { name: hash_name(name.as_bytes()), ..Default::default() });
            let duration = time.parse::<i64>().unwrap() * 1000 + index as i64 % 7 * 20;
            WorkItem { correlation: index as u32, start: index as u64 * 50_000, duration, kernel, ..Default::default() }
        };
        format!("{step} ").repeat(steps).split_whitespace().enumerate().map(item).collect()
    }

    fn plan_all(work: &[WorkItem]) -> (LaunchGroups, Vec<PlannedWindow>) {
        let eligibility = |name| if name == hash_name(b"nccl") { Eligibility::Excluded } else { Eligibility::Wanted };
        let grouping = LaunchGroups::new(work.to_vec(), eligibility);
        let planned = plan(&grouping, &grouping.repeating(3), &[]);
        (grouping, planned)
    }

    /// Returns the microseconds of the wanted launches of each window, which must be the same wherever the window opens
    /// later.
    fn measured(step: &str, item: usize) -> Vec<Vec<i64>> {
        let all = launches(step, 40);
        let later = Vec::from_iter(all[item..].iter().filter(|item| item.kernel.is_some()));
        let follow = |PlannedWindow { window, .. }: &PlannedWindow| {
            let mut matcher = TriggerMatcher::default();
            let mut passes = BTreeSet::new();
            for (at, launch) in later[..later.len() - window.launches.len()].iter().enumerate() {
                if matcher.opens(window, launch.kernel.unwrap()) {
                    let wanted = window.launches.iter().zip(&later[at..]).filter(|(launch_at, _)| launch_at.is_wanted);
                    passes.insert(Vec::from_iter(wanted.map(|(_, launch)| launch.duration / 1000)));
                }
                matcher.observe(launch.kernel.unwrap());
            }
            assert_eq!(passes.len(), 1, "{window:?}: {passes:?}");
            passes.pop_first().unwrap()
        };
        let mut all = Vec::from_iter(plan_all(&all[..item]).1.iter().map(follow));
        all.iter_mut().for_each(|times| times.sort_unstable());
        all.sort();
        all
    }

    #[test]
    fn one_shape_with_two_workloads_is_told_apart_by_what_comes_before() {
        assert_eq!(measured("norm:2 gemm:11 gemm:11 gemm:11 gemm:11 silu:3 gemm:24", 75), [[2, 3, 11, 24]]);
    }

    #[test]
    fn it_is_told_apart_by_its_count_where_the_kernels_before_it_are_the_same() {
        for item in 20..25 {
            assert_eq!(measured("gemm:11 gemm:11 gemm:24 gemm:11 gemm:11", item), [[11], [24]]);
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
        let (grouping, planned) = plan_all(&launches(&String::from_iter(random), 1));
        assert_eq!(grouping.groups.len(), 2);
        assert_eq!(Vec::from_iter(planned.iter().map(|own| &own.window.trigger)), [&Trigger::After(Vec::new())]);
    }

    #[test]
    fn the_stalls_of_a_warm_up_do_not_make_it_a_long_loop() {
        let mut work = launches("layer:5", 16);
        for stall in [1, 8, 9] {
            work[stall..].iter_mut().for_each(|item| item.start += 400_000_000);
        }
        assert_eq!(plan_all(&work).0.span_of(0), 12 * 50_000);
    }

    #[test]
    fn a_loop_that_is_over_is_left_alone() {
        let (grouping, planned) = plan_all(&launches(&["fill:9 ".repeat(30), "step:5 ".repeat(30)].concat(), 1));
        assert_eq!(Vec::from_iter(planned.iter().map(|own| grouping.groups[own.groups[0]].duration / 1000)), [5]);
    }
}
