//! The basis of counters that were multiplexed, with each pass counted on another launch of the kernel.

use gpuscope_stats::readable::time;
use serde::Serialize;

/// The launches over which the passes of one measurement were spread.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rotated {
    pub launches: u32,
    /// The shortest and the longest duration among them.
    pub range_ns: Option<[f64; 2]>,
    pub spread_pct: Option<f64>,
    /// The launches did different work, so values from different passes cannot be combined.
    pub work_varies: bool,
}

impl Rotated {
    pub fn describe(&self) -> String {
        let spread = self.range_ns.zip(self.spread_pct).filter(|_| self.launches > 1);
        let spread = spread
            .map(|([low, high], spread)| format!(" of {} to {}, a spread of {spread:.0}%", time(low), time(high)));
        let launches = if self.launches == 1 { "1 launch".to_owned() } else { format!("{} launches", self.launches) };
        let doubt = if self.work_varies {
            " ITS WORK VARIES, so values from different passes do not fit together."
        } else {
            ""
        };
        format!("The values rest on {launches}{}.{doubt}", spread.unwrap_or_default())
    }
}
