//! Finds the ranks that the others wait for.

use gpuscope_stats::readable::{count, time};
use serde::Serialize;

use super::matching::median;
use super::rank::RankSummary;

/// A delay under this share of the run is not reported.
const MIN_SHARE_OF_RUN: f64 = 0.01;
/// A straggler causes at least this share of all ranks' delay, and `ABOVE_EVEN` times an even share.
const MIN_SHARE_OF_DELAY: f64 = 0.1;
const ABOVE_EVEN: f64 = 1.5;

/// A rank that delays the others in collectives.
#[derive(Clone, Debug, Serialize)]
pub struct Straggler {
    pub rank: i64,
    pub host: Option<String>,
    pub times_last: i64,
    pub delay_ns: i64,
    /// This is `compute` if the rank's kernels take longer than the median rank's, and else `host`.
    pub cause: &'static str,
    pub message: String,
    pub fix: &'static str,
}

/// Returns the stragglers, the worst first. `clock_error` is the error of a typical rank's clock, in nanoseconds.
pub fn find(ranks: &[RankSummary], clock_error: i64) -> Vec<Straggler> {
    let all_delay: f64 = ranks.iter().map(|rank| rank.delay_ns as f64).sum();
    let least_share = MIN_SHARE_OF_DELAY.max(ABOVE_EVEN / ranks.len() as f64);
    let stands_out = |rank: &&RankSummary| {
        let delay = rank.delay_ns as f64;
        let error = rank.clock_error_ns.unwrap_or(0).max(clock_error) as f64;
        delay > error * rank.times_last as f64
            && delay >= (MIN_SHARE_OF_RUN * rank.span_ns as f64).max(least_share * all_delay)
    };
    let describe = |rank: &RankSummary| {
        let usual = median(&mut Vec::from_iter(ranks.iter().map(|rank| rank.time.compute_ns)));
        let longer = rank.time.compute_ns.saturating_sub(usual);
        let (cause, why, fix) = match longer >= rank.delay_ns / 2 {
            true => (
                "compute",
                format!("Its kernels take {} longer than the median rank's.", time(longer as f64)),
                "Give the ranks equal work. If it is equal, check that GPU's clocks, temperature and other users.",
            ),
            false => (
                "host",
                "Its kernels do not explain that, so it is late in launching them.".to_owned(),
                "Analyze that rank's file alone. Look for a slow data loader, logging or checkpoints, and a shared CPU.",
            ),
        };
        let message = format!(
            "Rank {}{} is the straggler: it comes last to {} of {} collectives, by {} in all. {why}",
            rank.rank,
            rank.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default(),
            count(rank.times_last as f64),
            count(rank.collectives as f64),
            time(rank.delay_ns as f64),
        );
        let RankSummary { rank, ref host, times_last, delay_ns, .. } = *rank;
        Straggler { rank, host: host.clone(), times_last, delay_ns, cause, message, fix }
    };
    let mut found = Vec::from_iter(ranks.iter().filter(stands_out).map(describe));
    found.sort_by_key(|straggler| std::cmp::Reverse(straggler.delay_ns));
    found
}
