//! The times of all steps of a loop, in bounded space.

use gpuscope_model::tables::step_time;
use gpuscope_stats::readable::{count, percent};

use super::step::Step;
use crate::time::{median, readable};

/// When a loop has this many rows, neighbours are merged.
const MAX_ROWS: usize = 1 << 14;
/// A drift is stated from this many rows, and from this share of the step.
const MIN_DRIFT_ROWS: usize = 50;
const MIN_DRIFT: f64 = 0.03;

/// Every step of one loop. A row has one step at first, and twice as many each time that the rows run out.
pub struct StepSummary {
    rows: Vec<step_time::Row>,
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
        self.push(row);
        while self.rows.len() >= MAX_ROWS {
            self.steps_per_row *= 2;
            std::mem::take(&mut self.rows).into_iter().for_each(|row| self.push(row));
        }
    }

    fn push(&mut self, row: step_time::Row) {
        match self.rows.last_mut().filter(|last| last.steps < self.steps_per_row) {
            Some(last) => merge(last, &row),
            None => self.rows.push(row),
        }
    }

    pub fn rows(&self) -> &[step_time::Row] {
        &self.rows
    }

    pub fn total(&self) -> u64 {
        self.rows.iter().map(|row| row.total as u64).sum()
    }

    /// The number and time of the steps, the slow ones, and any drift.
    pub fn describe(&self) -> String {
        let typical = |rows: &[step_time::Row]| median(rows.iter().map(|row| (row.total / row.steps.max(1)) as u64));
        let [steps, slow] = [|row: &step_time::Row| row.steps, |row: &step_time::Row| row.slow_steps]
            .map(|of| self.rows.iter().map(of).sum::<i64>());
        let mut text = format!("{} steps of {}", count(steps as f64), readable(typical(&self.rows)));
        text += &match slow {
            0 => ", and none was slow.".to_owned(),
            slow => format!(", of which {} {} slow.", count(slow as f64), if slow == 1 { "was" } else { "were" }),
        };
        let tenth = self.rows.len() / 10;
        let (first, last) = (typical(&self.rows[..tenth]), typical(&self.rows[self.rows.len() - tenth..]));
        let drift = last as f64 / first as f64 - 1.0;
        if self.rows.len() >= MIN_DRIFT_ROWS && drift.abs() >= MIN_DRIFT {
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
        assert!(summary.rows().len() < MAX_ROWS);
        assert_eq!(summary.total(), 10_000_000 * 999_999 + 90_000_000);
        let slow = summary.rows().iter().find(|row| row.slow_steps == 1).unwrap();
        assert!((slow.first_step..slow.first_step + slow.steps).contains(&400_001) && slow.max == Some(90_000_000));
        assert_eq!(summary.describe(), "1,000,000 steps of 10.0 ms, of which 1 was slow.");
    }

    #[test]
    fn a_slow_drift_is_stated() {
        let text = summary_of((0..100_000).map(|at| 10_000_000 + 20 * at)).describe();
        assert!(text.contains("become 18% slower: from 10.1 ms in the first tenth of the run to 11.9 ms"), "{text}");
    }
}
