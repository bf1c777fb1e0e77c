//! The times of all steps of a loop, in bounded space.

use gpuscope_model::tables::step_time;
use gpuscope_stats::readable::{count, percent};
use gpuscope_wire::monitor::Detail;

use super::step::Step;
use crate::time::{median, readable};

/// When a loop has this many rows, neighbours are merged.
const MAX_ROWS: usize = 1 << 14;
/// A drift is stated from this many rows, and from this share of the step.
const MIN_DRIFT_ROWS: usize = 50;
const MIN_DRIFT: f64 = 0.03;

/// The levels of detail, by how much they can slow a step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CostClass {
    Lowest,
    /// These levels fit the budget if they are the usual ones.
    Moderate,
    High,
}

impl CostClass {
    fn of(detail: Detail) -> Self {
        match detail {
            Detail::Steps => Self::Lowest,
            Detail::Calls | Detail::Kernels => Self::Moderate,
            Detail::Markers | Detail::GraphNodes => Self::High,
        }
    }
}

/// Every step of one loop. A row has one step at first, and twice as many each time that the rows run out.
pub struct StepSummary {
    /// Each row, with the highest class of its steps.
    rows: Vec<(step_time::Row, CostClass)>,
    steps_per_row: i64,
}

impl Default for StepSummary {
    fn default() -> Self {
        Self { rows: Vec::new(), steps_per_row: 1 }
    }
}

fn merge(row: &mut step_time::Row, next: &step_time::Row) {
    row.steps += next.steps;
    row.total += next.total;
    row.slow_steps += next.slow_steps;
    row.min = row.min.into_iter().chain(next.min).min();
    row.max = row.max.max(next.max);
}

impl StepSummary {
    /// `started` is when the program started.
    pub fn add(&mut self, step: &Step, is_slow: bool, started: u64) {
        let own = (step.count == 1).then_some(step.duration() as i64);
        let row = step_time::Row {
            first_step: step.number as i64,
            steps: step.count as i64,
            elapsed: step.span.start.saturating_sub(started) as i64,
            total: step.duration() as i64,
            min: own,
            max: own,
            slow_steps: is_slow.into(),
            ..step_time::Row::default()
        };
        self.push(row, CostClass::of(step.details.1));
        while self.rows.len() >= MAX_ROWS {
            self.steps_per_row *= 2;
            std::mem::take(&mut self.rows).into_iter().for_each(|(row, class)| self.push(row, class));
        }
    }

    fn push(&mut self, row: step_time::Row, class: CostClass) {
        match self.rows.last_mut().filter(|(last, _)| last.steps < self.steps_per_row) {
            Some((last, highest)) => {
                merge(last, &row);
                *highest = class.max(*highest);
            }
            None => self.rows.push((row, class)),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &step_time::Row> {
        self.rows.iter().map(|(row, _)| row)
    }

    pub fn total(&self) -> u64 {
        self.rows().map(|row| row.total as u64).sum()
    }

    /// The step time of each row that was recorded as most were, so that the monitor's own cost shows as no drift.
    fn comparable_times(&self) -> Vec<u64> {
        let has_most = |class| 2 * self.rows.iter().filter(|(_, own)| *own == class).count() > self.rows.len();
        let usual = [CostClass::Lowest, CostClass::High].into_iter().find(|class| has_most(*class));
        let rows =
            self.rows.iter().filter(|(_, class)| usual.map_or(*class < CostClass::High, |usual| *class == usual));
        rows.map(|(row, _)| (row.total / row.steps.max(1)) as u64).collect()
    }

    /// The number and time of the steps, the slow ones, and any drift.
    pub fn describe(&self) -> String {
        let (times, typical) = (self.comparable_times(), |times: &[u64]| median(times.iter().copied()));
        let [steps, slow] = [|row: &step_time::Row| row.steps, |row: &step_time::Row| row.slow_steps]
            .map(|of| self.rows().map(of).sum::<i64>());
        let mut text = format!("{} steps of {}", count(steps as f64), readable(typical(&times)));
        text += &match slow {
            0 => ", and none was slow.".to_owned(),
            slow => format!(", of which {} {} slow.", count(slow as f64), if slow == 1 { "was" } else { "were" }),
        };
        let tenth = times.len() / 10;
        let (first, last) = (typical(&times[..tenth]), typical(&times[times.len() - tenth..]));
        let drift = last as f64 / first as f64 - 1.0;
        if times.len() >= MIN_DRIFT_ROWS && drift.abs() >= MIN_DRIFT {
            let direction = if drift > 0.0 { "slower" } else { "faster" };
            text += &format!(
                " They have become {} {direction}: from {} in the first tenth of the run to {} in the last.",
                percent(drift.abs()),
                readable(first),
                readable(last)
            );
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary_of(durations: impl Iterator<Item = u64>) -> StepSummary {
        let mut summary = StepSummary::default();
        for (number, duration) in (1..).zip(durations) {
            summary.add(&Step { number, count: 1, span: 0..duration, ..Step::default() }, duration > 50_000_000, 0);
        }
        summary
    }

    #[test]
    fn a_million_steps_all_count_in_bounded_space() {
        let summary = summary_of((0..1_000_000).map(|at| if at == 400_000 { 90_000_000 } else { 10_000_000 }));
        assert!(summary.rows().count() < MAX_ROWS);
        assert_eq!(summary.total(), 10_000_000 * 999_999 + 90_000_000);
        let slow = summary.rows().find(|row| row.slow_steps == 1).unwrap();
        assert!((slow.first_step..slow.first_step + slow.steps).contains(&400_001) && slow.max == Some(90_000_000));
        assert_eq!(summary.describe(), "1,000,000 steps of 10.0 ms, of which 1 was slow.");
    }

    #[test]
    fn a_slow_drift_is_stated() {
        let text = summary_of((0..100_000).map(|at| 10_000_000 + 20 * at)).describe();
        assert!(text.contains("become 18% slower: from 10.1 ms in the first tenth of the run to 11.9 ms"), "{text}");
    }

    #[test]
    fn the_cost_of_raised_detail_is_no_drift() {
        let mut summary = summary_of(std::iter::repeat_n(1_000_000, 800));
        let details = (Detail::GraphNodes, Detail::GraphNodes);
        (801..1000).for_each(|number| {
            summary.add(&Step { number, count: 1, span: 0..1_120_000, details, ..Step::default() }, false, 0)
        });
        assert_eq!(summary.describe(), "999 steps of 1.00 ms, and none was slow.");
    }

    #[test]
    fn the_cost_of_recording_every_launch_at_the_start_is_no_drift() {
        let mut summary = StepSummary::default();
        for number in 1..1000 {
            let (detail, time) = if number < 300 { (Detail::Calls, 1_050_000) } else { (Detail::Steps, 1_000_000) };
            let step = Step { number, count: 1, span: 0..time, details: (detail, detail), ..Step::default() };
            summary.add(&step, false, 0);
        }
        assert_eq!(summary.describe(), "999 steps of 1.00 ms, and none was slow.");
    }
}
