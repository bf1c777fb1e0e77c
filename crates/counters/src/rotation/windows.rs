//! Covers the wanted groups with few windows. Starting and ending a pass is the main cost, so launches share passes.

use std::collections::BTreeSet;
use std::time::Duration;

use gpuscope_wire::rotation::{MAX_LAUNCHES_PER_WINDOW, RotationWindow, WindowLaunch};

use super::launch_groups::LaunchGroups;
use super::positions::GroupPosition;

/// A window takes about this many iterations, one for each pass, and this many nanoseconds for starting its passes.
const USUAL_PASSES: f64 = 16.0;
const WINDOW_NS: f64 = 7e8;
/// A window is awaited for this many times its longest gap so far, and for this long or this many launches more.
const GAP_FACTOR: u32 = 4;
const GAP_ALLOWANCE: (Duration, usize) = (Duration::from_secs(1), 64);

/// A window to measure, and the groups that it covers.
#[derive(Debug)]
pub struct PlannedWindow {
    pub window: RotationWindow,
    /// The group of each launch in the window.
    pub groups: Vec<usize>,
}

/// Plans windows for the wanted groups. The groups in `alone` get a window each. The windows that gain most in the
/// least time come first, as the program may end.
pub fn plan(grouping: &LaunchGroups, wanted: &[usize], alone: &[usize]) -> Vec<PlannedWindow> {
    let positions = wanted.iter().flat_map(|group| GroupPosition::all(grouping, *group));
    let positions = Vec::from_iter(positions.map(|position| {
        let gaps = position.indices.len().saturating_sub(1).max(1);
        let period = grouping.gaps_between(&position.indices).sum::<u64>() as f64 / gaps as f64;
        (position, WINDOW_NS + USUAL_PASSES * period)
    }));
    let mut left = BTreeSet::from_iter(wanted.iter().copied());
    let mut planned = Vec::new();
    loop {
        let covered_from = |position: &GroupPosition| {
            let first = position.followers[0].1;
            let may_join = |group: &usize| *group == first || !(alone.contains(group) || alone.contains(&first));
            let covered = position.followers.iter().filter(|(_, group)| left.contains(group) && may_join(group));
            left.contains(&first).then(|| Vec::from_iter(covered.copied().take(MAX_LAUNCHES_PER_WINDOW)))
        };
        let candidates = positions.iter().rev().filter_map(|(position, cost)| {
            let covered = covered_from(position)?;
            Some((grouping.time_of(covered.iter().map(|(_, group)| *group)) / cost, position, covered))
        });
        let Some((_, position, covered)) = candidates.max_by(|a, b| a.0.total_cmp(&b.0)) else { return planned };
        covered.iter().for_each(|(_, group)| _ = left.remove(group));
        let launch = |(offset, group): &(usize, usize)| WindowLaunch {
            signature: grouping.groups[*group].signature,
            offset: *offset,
        };
        let longest_wait = Duration::from_nanos(grouping.gaps_between(&position.indices).max().unwrap_or(0));
        let window = RotationWindow {
            trigger: position.trigger.clone(),
            launches: covered.iter().map(launch).collect(),
            timeout: GAP_ALLOWANCE.0 + GAP_FACTOR * longest_wait,
            max_gap: GAP_ALLOWANCE.1 + GAP_FACTOR as usize * position.longest_gap(),
        };
        planned.push(PlannedWindow { window, groups: covered.into_iter().map(|(_, group)| group).collect() });
    }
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
        let grouping = LaunchGroups::new(work.to_vec(), true, eligibility);
        let planned = plan(&grouping, &grouping.repeating(3), &[]);
        (grouping, planned)
    }

    /// Returns the microseconds of the launches of each window, which must be the same wherever the window opens
    /// later.
    fn measured(step: &str, item: usize) -> Vec<Vec<i64>> {
        let all = launches(step, 40);
        let later = Vec::from_iter(all[item..].iter().filter(|item| item.kernel.is_some()));
        let follow = |PlannedWindow { window, .. }: &PlannedWindow| {
            let mut matcher = TriggerMatcher::default();
            let mut passes = BTreeSet::new();
            for (at, launch) in later[..later.len() - window.launches.last().unwrap().offset].iter().enumerate() {
                if matcher.opens(window, launch.kernel.unwrap()) {
                    let wanted = window.launches.iter().map(|wanted| later[at + wanted.offset]);
                    passes.insert(Vec::from_iter(wanted.map(|launch| launch.duration / 1000)));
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
    fn launches_are_not_told_apart_by_their_count_once_the_program_has_gone_on_unrecorded() {
        let planned_times = |step| {
            let grouping = LaunchGroups::new(launches(step, 12), false, |_| Eligibility::Wanted);
            let groups = plan(&grouping, &grouping.repeating(3), &[]).into_iter().flat_map(|own| own.groups);
            BTreeSet::from_iter(groups.map(|group| grouping.groups[group].duration / 1000))
        };
        assert_eq!(planned_times("gemm:11 gemm:11 gemm:24"), BTreeSet::new());
        assert_eq!(planned_times("norm:2 gemm:11 gemm:11 gemm:24"), BTreeSet::from([2, 11, 24]));
    }

    #[test]
    fn a_pass_spans_copies_but_no_collective() {
        assert_eq!(measured("a:4 b:5 copy c:6 nccl:90 d:7 e:8 nccl:9", 64), [vec![4, 5, 6], vec![7, 8]]);
    }

    #[test]
    fn one_window_covers_a_whole_step() {
        let step = format!("embed:3 {} head:660 copy", "a:4 b:5 ".repeat(120));
        assert_eq!(measured(&step, 243 * 12), [[3, 4, 5, 660]]);
    }

    #[test]
    fn the_one_long_product_of_a_step_is_not_taken_for_those_of_its_layers() {
        let step = format!("embed:3 {} norm:2 gemm:769 loss:9", "norm:2 gemm:51 ".repeat(24));
        assert_eq!(measured(&step, 52 * 12), [[2, 3, 9, 51, 769]]);
    }

    #[test]
    fn products_of_one_grid_and_close_durations_are_measured_apart() {
        assert_eq!(measured("norm:2 gemm:50 gelu:9 gemm:62", 48), [[2, 9, 50, 62]]);
    }

    #[test]
    fn the_few_longer_launches_in_a_group_do_not_stand_for_it() {
        // Two launches are too few for a group of their own.
        let mut work = launches("norm:3 gemm:11 gemm:11 gemm:11 gemm:11 silu:5 gemm:24", 3);
        work.truncate(16);
        let (grouping, _) = plan_all(&work);
        assert_eq!(grouping.groups[0].indices.len(), 11);
        for position in (0..grouping.groups.len()).flat_map(|group| GroupPosition::all(&grouping, group)) {
            for (offset, _) in position.followers.iter().filter(|(_, group)| *group == 0) {
                assert_eq!(work[position.indices[0] + offset].duration / 1000, 11, "{position:?}");
            }
        }
    }

    #[test]
    fn work_that_only_some_steps_have_does_not_shift_a_window() {
        let steps = format!("{} a:4 log:1 b:5 c:6", "a:4 b:5 c:6 ".repeat(4));
        assert_eq!(measured(&steps, 64).concat().len(), 4);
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
    fn a_loop_that_is_over_is_left_alone() {
        let (grouping, planned) = plan_all(&launches(&["fill:9 ".repeat(30), "step:5 ".repeat(30)].concat(), 1));
        assert_eq!(Vec::from_iter(planned.iter().map(|own| grouping.groups[own.groups[0]].duration / 1000)), [5]);
    }
}
