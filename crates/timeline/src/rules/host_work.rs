//! The timeline rule `host-work`.

use gpuscope_stats::readable::{count, percent, shorten, time};

use super::rule::{EstimatedSaving, Rule};
use crate::ops::GpuState;
use crate::totals::PhaseTotals;

pub static RULE: Rule = Rule {
    id: "host-work",
    title: "The GPU is idle while the host does other work",
    help: &[
        "A gap of over 250 µs between launches, outside blocking calls, is the program's own work, such as loading \
         data. With CPU samples, the finding names the busiest function.",
        "Model: that work is done ahead of time or on another thread, so the idle time disappears.",
    ],
    related_report: None,
    check_phase,
    check_kernel: None,
};

/// A function with fewer CPU samples than this is not named.
const MIN_SAMPLES: usize = 3;

fn check_phase(totals: &PhaseTotals) -> Option<EstimatedSaving> {
    let idle = totals.times[GpuState::Host];
    let (longest, start) = totals.longest_host_gap;
    let sampled =
        totals.busiest_on_host().filter(|(_, samples, _)| *samples >= MIN_SAMPLES).map(|(function, samples, all)| {
            format!(
                " Meanwhile {} of {} CPU samples are in {}.",
                count(samples as f64),
                count(all as f64),
                shorten(function, 60)
            )
        });
    Some(EstimatedSaving {
        time: idle,
        message: format!(
            "The host gives the GPU nothing for {} of the time. The longest gap is {}, at {:.6} s.{}",
            percent(totals.share(idle)),
            time(longest as f64),
            start as f64 / 1e9,
            sampled.unwrap_or_default()
        ),
        fix: "Do that work ahead of time or on another thread, as a DataLoader does with workers. NVTX ranges, or \
              -s process-tree, show what it is.",
        evidence: vec![
            ("host_ns", totals.per_lane(idle).round()),
            ("longest_gap_ns", longest as f64),
            ("longest_gap_start_ns", start as f64),
        ],
    })
}
