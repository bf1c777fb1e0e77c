//! What the values of a launch rest on, where each pass was counted on another launch.

use gpuscope_model::tables::rotation;
use gpuscope_stats::readable::time;
use serde::Serialize;

use crate::Launch;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rotated {
    pub launches: u32,
    /// Their shortest and longest duration.
    pub range_ns: Option<[f64; 2]>,
    pub spread_pct: Option<f64>,
    pub work_varies: bool,
}

impl Rotated {
    pub fn of(launch: &Launch) -> Option<Self> {
        let number = |metric| launch.metrics.number(metric);
        Some(Self {
            launches: number(rotation::LAUNCHES)? as u32,
            range_ns: number(rotation::SHORTEST).zip(number(rotation::LONGEST)).map(Into::into),
            spread_pct: number(rotation::SPREAD).map(|spread| (10.0 * spread).round() / 10.0),
            work_varies: number(rotation::VARIES) == Some(1.0),
        })
    }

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
