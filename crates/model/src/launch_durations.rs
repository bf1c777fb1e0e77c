//! Tells from their durations whether launches of one kernel and shape do the same work.

use std::collections::BTreeMap;

/// Durations are compared at few quantiles, between which noise does not hide a jump, and then at many, which shows the
/// few launches of a step that do other work.
const QUANTILES: [usize; 2] = [20, 400];
/// Fewer launches than this are outliers, and no group.
const MIN_GROUP: usize = 3;
/// Fewer launches than this at one place in a loop do not show how long its work takes.
const MIN_AT_PLACE: usize = 6;
/// Durations that are at most this many nanoseconds apart never differ.
const NOISE_NS: i64 = 2_000;

/// Whether two durations, in nanoseconds, are too far apart for noise.
pub fn durations_differ(one: i64, other: i64) -> bool {
    exceeds(one.max(other), one.min(other), 1.5)
}

fn exceeds(high: i64, low: i64, factor: f64) -> bool {
    high as f64 > factor * low as f64 && high.saturating_sub(low) > NOISE_NS
}

/// Splits launches, which must be sorted by duration, into groups that do the same work and are sorted too.
///
/// `describe` gives a launch's duration and its place in the loop, such as the kernel before it. A group ends where the
/// duration jumps, and between places of which one nearly always takes longer, by over `factor` in the median.
pub fn split_by_work<T: Copy>(launches: &[T], describe: impl Fn(&T) -> (i64, u64), factor: f64) -> Vec<Vec<T>> {
    split_counted_by_work(launches, describe, |_| 1, factor)
}

/// The same as [`split_by_work`], for entries that each stand for `count` equal launches.
pub fn split_counted_by_work<T: Copy>(
    entries: &[T],
    describe: impl Fn(&T) -> (i64, u64),
    count: impl Fn(&T) -> usize,
    factor: f64,
) -> Vec<Vec<T>> {
    let distribution = |entries: &[T]| {
        let mut all = Distribution::default();
        entries.iter().for_each(|entry| all.add(describe(entry).0, count(entry)));
        all
    };
    let parts = QUANTILES.into_iter().fold(vec![entries], |parts, quantiles| {
        parts.into_iter().flat_map(|part| split_at_jumps(part, &distribution(part), quantiles)).collect()
    });
    parts.into_iter().flat_map(|part| split_by_place(part, &describe, &count, factor)).collect()
}

/// Rising durations, each with the number of launches up to and including its own.
#[derive(Default)]
struct Distribution(Vec<(i64, usize)>);

impl Distribution {
    fn add(&mut self, duration: i64, launches: usize) {
        self.0.push((duration, self.launches() + launches));
    }

    fn launches(&self) -> usize {
        self.launches_before(self.0.len())
    }

    fn launches_before(&self, entry: usize) -> usize {
        self.0[..entry].last().map_or(0, |(_, launches)| *launches)
    }

    fn quantile(&self, quantile: usize, quantiles: usize) -> i64 {
        let rank = self.launches() * quantile / quantiles;
        self.0[self.0.partition_point(|(_, launches)| *launches <= rank)].0
    }
}

fn split_at_jumps<'e, T>(entries: &'e [T], durations: &Distribution, quantiles: usize) -> Vec<&'e [T]> {
    let quantiles = quantiles.min(durations.launches());
    let fewest = MIN_GROUP.max(2 * durations.launches() / quantiles.max(1));
    let (mut groups, mut first) = (Vec::new(), 0);
    let at = |quantile: usize| durations.quantile(quantile, quantiles);
    for (low, high) in (1..quantiles).map(|quantile| (at(quantile - 1), at(quantile))) {
        if durations_differ(low, high) {
            let beyond = durations.0.partition_point(|(duration, _)| *duration < low.midpoint(high));
            let shorter = durations.launches_before(beyond);
            if (shorter - durations.launches_before(first)).min(durations.launches() - shorter) >= fewest {
                groups.push(&entries[first..beyond]);
                first = beyond;
            }
        }
    }
    groups.push(&entries[first..]);
    groups
}

fn split_by_place<T: Copy>(
    launches: &[T],
    describe: impl Fn(&T) -> (i64, u64),
    count: impl Fn(&T) -> usize,
    factor: f64,
) -> Vec<Vec<T>> {
    let mut places = BTreeMap::<u64, Distribution>::new();
    for launch in launches {
        let (duration, place) = describe(launch);
        places.entry(place).or_default().add(duration, count(launch));
    }
    let fewest = MIN_AT_PLACE.max(launches.iter().map(count).sum::<usize>() / QUANTILES[1]);
    let common = places.iter().filter(|(_, own)| own.launches() >= fewest);
    let mut quartiles = Vec::from_iter(common.map(|(place, own)| ([2, 1, 3].map(|at| own.quantile(at, 4)), *place)));
    quartiles.sort_unstable();

    // Each group has the median of its fastest place, and the highest upper quartile of its places.
    let mut groups = Vec::<(i64, i64)>::new();
    let mut group_of_place = BTreeMap::new();
    for ([median, lower, upper], place) in quartiles {
        match groups.last_mut() {
            Some((first, highest)) if lower <= *highest || !exceeds(median, *first, factor) => {
                *highest = upper.max(*highest)
            }
            _ => groups.push((median, upper)),
        }
        group_of_place.insert(place, groups.len() - 1);
    }
    if groups.len() < 2 {
        return vec![launches.to_vec()];
    }
    let mut split = vec![Vec::new(); groups.len()];
    for launch in launches {
        let (duration, place) = describe(launch);
        let nearest = || (0..groups.len()).min_by_key(|group| groups[*group].0.abs_diff(duration));
        split[group_of_place.get(&place).copied().or_else(nearest).unwrap_or(0)].push(*launch);
    }
    split
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the size and the median microseconds of each group, for 20 steps of launches with 4% of noise.
    fn groups(step: &[(i64, u64)]) -> Vec<(usize, i64)> {
        let noisy = |(at, (time, place)): (i64, &(i64, u64))| (time * (1000 + at % 41), *place);
        let mut launches = Vec::from_iter((0..).zip(step.iter().cycle().take(20 * step.len())).map(noisy));
        launches.sort_unstable();
        let groups = split_by_work(&launches, |launch| *launch, 1.1);
        groups.iter().map(|group| (group.len(), group[group.len() / 2].0 / 1020)).collect()
    }

    #[test]
    fn one_long_launch_in_a_step_of_many_is_a_group() {
        let sizes = groups(&[vec![(51, 0); 48], vec![(769, 0)]].concat()).into_iter().map(|(size, _)| size);
        assert_eq!(Vec::from_iter(sizes), [960, 20]);
    }

    #[test]
    fn close_durations_are_split_only_where_the_place_explains_them() {
        let sizes = |step| Vec::from_iter(groups(step).into_iter().map(|(size, _)| size));
        assert_eq!(sizes(&[(50, 1), (62, 2), (51, 3)]), [40, 20]);
        assert_eq!(sizes(&[(50, 1), (62, 1), (51, 1)]), [60]);
    }
}
