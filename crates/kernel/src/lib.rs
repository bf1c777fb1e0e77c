//! What the counters of a kernel say, and what a timeline says. It never knows how they were collected.

mod content;
mod expression;
mod folder;
mod glossary;
pub mod job;
mod metrics;
pub mod occupancy;
mod profile;
mod rotated;
pub mod rules;
pub mod section;
pub mod source;
mod spelling;
mod summary;
pub mod timeline;
mod units;
mod whole_regex;

pub use content::{Content, Part};
pub use folder::FileError;
pub use glossary::explain;
pub use metrics::{Instance, MetricChoice, Metrics, Value};
pub use profile::{Launch, Profile};
pub use rotated::Rotated;
pub use spelling::Unknown;
pub use summary::{Grouping, Spread, group_launches, split_by_work};
pub use units::{ScaledUnit, unit_of};
