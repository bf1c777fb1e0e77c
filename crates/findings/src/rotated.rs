//! Describes a measurement made by counter multiplexing, in which each pass is collected on a different kernel launch.

use gpuscope_stats::readable::time;
use serde::Serialize;

/// The launches over which the passes of one measurement were spread.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct MultiplexedLaunches {
    pub launches: u32,
    /// The shortest and the longest duration of the launches.
    pub range_ns: Option<[f64; 2]>,
    /// How much the durations of the launches differ, in per cent.
    pub spread_pct: Option<f64>,
    /// Whether the launches did different work, so that values from different passes cannot be combined.
    pub work_varies: bool,
}

impl MultiplexedLaunches {
    /// Returns a note for users that says how many launches the values come from, and warns if their work varies.
    pub fn describe(&self) -> String {
        let spread = self.range_ns.zip(self.spread_pct).filter(|_| self.launches > 1);
        let spread = spread
            .map(|([low, high], spread)| format!(" of {} to {}, a spread of {spread:.0}%", time(low), time(high)));
        let launches = if self.launches == 1 { "1 launch".to_owned() } else { format!("{} launches", self.launches) };
        let warning = if self.work_varies {
            " ITS WORK VARIES, so values from different passes do not fit together."
        } else {
            ""
        };
        format!("The values rest on {launches}{}.{warning}", spread.unwrap_or_default())
    }
}
