//! The one mechanism behind every summary: group values by a key, then describe each group.

use std::cmp::Reverse;
use std::hash::Hash;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::{Cell, Column, Rows, Unit};

/// The number of values in memory that one core groups at a time.
pub const CHUNK: usize = 1 << 16;

/// Values by key, usually durations or sizes. Fill one for each part of a table, and merge those.
#[derive(Debug)]
pub struct Groups<K, V = i64> {
    filling: FxHashMap<K, Vec<V>>,
    /// The values of merged groups stay where they are, as copying them would double the memory.
    merged: Vec<(K, Vec<V>)>,
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self { filling: FxHashMap::default(), merged: Vec::new() }
    }
}

impl<K: Hash + Eq, V> Groups<K, V> {
    #[inline]
    pub fn add(&mut self, key: K, value: V) {
        // Unlike `entry`, a plain look-up is inlined.
        match self.filling.get_mut(&key) {
            Some(values) => values.push(value),
            None => drop(self.filling.insert(key, vec![value])),
        }
    }

    pub fn merge(parts: impl IntoIterator<Item = Self>) -> Self {
        Self { merged: parts.into_iter().flat_map(Self::into_runs).collect(), ..Self::default() }
    }

    /// Changes the keys, usually from ids to names. Groups whose keys become equal are joined.
    pub fn rekey<L>(self, mut new_key: impl FnMut(K) -> L) -> Groups<L, V> {
        Groups { merged: self.into_runs().map(|(key, run)| (new_key(key), run)).collect(), ..Groups::default() }
    }

    /// Describes each group, in parallel, and gives the results in the order of the keys.
    pub fn reduce<T: Send>(self, describe: impl Fn(Vec<V>) -> Option<T> + Sync) -> Vec<(K, T)>
    where
        K: Ord + Send,
        V: Send,
    {
        self.reduce_with_key(|_, values| describe(values))
    }

    /// The same as [`reduce`](Self::reduce), for a description that needs the key.
    pub fn reduce_with_key<T: Send>(self, describe: impl Fn(&K, Vec<V>) -> Option<T> + Sync) -> Vec<(K, T)>
    where
        K: Ord + Send,
        V: Send,
    {
        let mut groups: FxHashMap<K, Vec<Vec<V>>> = FxHashMap::default();
        for (key, run) in self.into_runs() {
            groups.entry(key).or_default().push(run);
        }
        // A few groups hold most of the values, so each is a task of its own.
        let groups = Vec::from_iter(groups).into_par_iter().with_max_len(1);
        let mut results: Vec<(K, T)> =
            groups.filter_map(|(key, runs)| describe(&key, concat(runs)).map(|result| (key, result))).collect();
        results.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        results
    }

    fn into_runs(self) -> impl Iterator<Item = (K, Vec<V>)> {
        self.merged.into_iter().chain(self.filling)
    }
}

impl<K: Hash + Ord + Send> Groups<K> {
    /// One summary for each key, in the order of the keys.
    pub fn summarize(self) -> Vec<(K, Summary)> {
        self.reduce(|mut values| Summary::of(&mut values))
    }
}

/// Concatenates the parts, and frees each as soon as it is copied.
pub fn concat<T>(parts: Vec<Vec<T>>) -> Vec<T> {
    let mut whole = Vec::with_capacity(parts.iter().map(Vec::len).sum());
    parts.into_iter().for_each(|part| whole.extend(part));
    whole
}

impl<K: Hash + Eq, V> FromIterator<(K, V)> for Groups<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(values: I) -> Self {
        let mut groups = Self::default();
        values.into_iter().for_each(|(key, value)| groups.add(key, value));
        groups
    }
}

/// The count, total and distribution of a group of values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub count: usize,
    /// The sum, which saturates at the limits of its type.
    pub total: i64,
    pub mean: f64,
    /// The exact median: the middle value, or the mean of the two in the middle.
    pub median: f64,
    pub min: i64,
    pub max: i64,
    /// The sample standard deviation, which is zero for a single value.
    pub stddev: f64,
}

impl Summary {
    /// Summarizes the values, and reorders them. It returns `None` if there are none.
    pub fn of(values: &mut [i64]) -> Option<Self> {
        let count = values.len();
        let first = *values.first()?;
        let (total, min, max) = values.iter().fold((0_i128, first, first), |(total, min, max), &value| {
            (total + i128::from(value), min.min(value), max.max(value))
        });
        let mean = total as f64 / count as f64;
        let squares: f64 = values.iter().map(|&value| (value as f64 - mean).powi(2)).sum();
        let (below, &mut upper, _) = values.select_nth_unstable(count / 2);
        let lower = if count.is_multiple_of(2) { below.iter().copied().max()? } else { upper };
        Some(Self::from_parts(count, total, [min, lower, upper, max], squares))
    }

    /// Like [`of`](Self::of), for values that each come with the number of times that they occur, which must not be
    /// zero.
    pub fn of_repeated(values: &mut [(i64, usize)]) -> Option<Self> {
        let count: usize = values.iter().map(|(_, times)| times).sum();
        let total: i128 = values.iter().map(|&(value, times)| i128::from(value) * times as i128).sum();
        let mean = total as f64 / count as f64;
        let squares: f64 = values.iter().map(|&(value, times)| (value as f64 - mean).powi(2) * times as f64).sum();
        let (min, max) = (values.iter().min()?.0, values.iter().max()?.0);
        let [lower, upper] = [(count - 1) / 2, count / 2].map(|rank| select_repeated(values, rank));
        Some(Self::from_parts(count, total, [min, lower, upper, max], squares))
    }

    /// `lower` and `upper` are the two values in the middle, and `squares` is the sum of the squared deviations.
    pub(crate) fn from_parts(count: usize, total: i128, [min, lower, upper, max]: [i64; 4], squares: f64) -> Self {
        Self {
            count,
            total: total.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            mean: total as f64 / count as f64,
            median: (lower as f64 + upper as f64) / 2.0,
            min,
            max,
            stddev: (squares / (count - 1).max(1) as f64).sqrt(),
        }
    }

    /// The cells of [`spread_columns`].
    pub fn spread<'a>(&self) -> [Cell<'a>; 5] {
        let [mean, median, stddev] = [self.mean, self.median, self.stddev].map(Cell::tenths);
        [mean, median, self.min.into(), self.max.into(), stddev]
    }
}

/// The value that would be at `rank`, from zero, if all were repeated and sorted.
fn select_repeated(mut values: &mut [(i64, usize)], mut rank: usize) -> i64 {
    loop {
        let (below, &mut (value, times), above) = values.select_nth_unstable_by_key(values.len() / 2, |pair| pair.0);
        match rank.checked_sub(below.iter().map(|(_, times)| times).sum()) {
            None => values = below,
            Some(rest) if rest < times => return value,
            Some(rest) => (values, rank) = (above, rest - times),
        }
    }
}

/// Average, median, minimum, maximum and standard deviation, under the given headings.
pub const fn named_spread_columns([mean, median, min, max, stddev]: [&'static str; 5], unit: Unit) -> [Column; 5] {
    [
        Column::new(mean, unit, "The mean"),
        Column::new(median, unit, "The exact median").with_detail(1),
        Column::new(min, unit, "The smallest").with_detail(3),
        Column::new(max, unit, "The largest").with_detail(2),
        Column::new(stddev, unit, "The sample standard deviation").with_detail(4),
    ]
}

pub const fn spread_columns(unit: Unit) -> [Column; 5] {
    named_spread_columns(["Avg", "Med", "Min", "Max", "StdDev"], unit)
}

/// The columns that [`time_rows`] starts with. Reports differ in their heading for the `count`.
pub const fn time_columns(count: &'static str) -> [Column; 8] {
    [
        Column::new("Time", Unit::Percent, "This row's share of the Total Time of all rows; not of the wall time"),
        Column::new("Total Time", Unit::Duration, "The durations added up, even where they overlap"),
        Column::new(count, Unit::Count, "How many there were"),
        Column::new("Avg", Unit::Duration, "The mean duration"),
        Column::new("Med", Unit::Duration, "The exact median duration").with_detail(1),
        Column::new("Min", Unit::Duration, "The shortest duration").with_detail(3),
        Column::new("Max", Unit::Duration, "The longest duration").with_detail(2),
        Column::new("StdDev", Unit::Duration, "The sample standard deviation of the durations").with_detail(4),
    ]
}

/// Sorts by total, the largest first, and leaves equal ones in their order.
pub fn rank<K>(summaries: &mut [(K, Summary)]) {
    summaries.sort_by_key(|(_, summary)| Reverse(summary.total));
}

/// Rows of [`time_columns`] and then the cells of the key, in the order of [`rank`].
pub fn time_rows<'v, K, const N: usize>(
    mut summaries: Vec<(K, Summary)>,
    key_cells: impl Fn(K) -> [Cell<'v>; N],
) -> Rows<'v> {
    rank(&mut summaries);
    let whole: f64 = summaries.iter().map(|(_, summary)| summary.total as f64).sum();
    // There can be a row for every kernel of the trace, so the cells of a summary are made on demand.
    let rows = Vec::from_iter(summaries.into_iter().map(|(key, summary)| (key_cells(key), summary)));
    Rows::lazy(rows.len(), rows, move |rows, index, cells| {
        let (key, summary) = &rows[index];
        cells.extend([Cell::percent(summary.total as f64, whole), summary.total.into(), summary.count.into()]);
        cells.extend(summary.spread());
        cells.extend(key.iter().map(Cell::borrowed));
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_count_has_the_mean_of_the_middle_pair_as_its_median() {
        let summary = Summary::of(&mut [9, 2, 4, 5, 4, 7, 4, 5]).unwrap();
        assert_eq!((summary.count, summary.total, summary.min, summary.max), (8, 40, 2, 9));
        assert_eq!((summary.mean, summary.median), (5.0, 4.5));
        assert_eq!(summary.stddev, (32.0_f64 / 7.0).sqrt());
    }

    #[test]
    fn absurd_values_do_not_overflow() {
        let summary = Summary::of(&mut [i64::MAX; 3]).unwrap();
        assert_eq!((summary.total, summary.mean, summary.stddev), (i64::MAX, i64::MAX as f64, 0.0));
    }

    #[test]
    fn groups_with_one_name_are_joined_across_parts() {
        let parts = [Groups::from_iter([(1, 10), (2, 20)]), Groups::from_iter([(3, 60), (1, 30)])];
        let groups = Groups::merge(parts).rekey(|id| if id == 2 { "even" } else { "odd" });
        let medians: Vec<_> = groups.summarize().into_iter().map(|(name, summary)| (name, summary.median)).collect();
        assert_eq!(medians, [("even", 20.0), ("odd", 30.0)]);
    }
}
