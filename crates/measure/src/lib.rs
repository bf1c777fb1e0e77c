//! Times and counts the GPU work of a function, in the calling process and with no launcher.
//!
//! The function is called again for each sample and for each pass of the counters, and nothing is replayed.
//! `docs/measure.md` has the behaviour.
//!
//! - `session` has the order of the calls.
//! - `process_state` finds CUPTI, and holds what is kept between measurements.
//! - `tracer` gets CUPTI's records, and `caller` makes one call at a time, so that each record belongs to a call.
//! - `timing` takes the samples, and `samples` matches the work of one call with that of the others.
//! - `counting` runs the passes, `code` adds per-instruction data, and `report` turns all of it into launches.

mod caller;
mod code;
mod contexts;
mod counting;
mod error;
mod measurement;
mod options;
mod process_state;
mod report;
mod samples;
mod selection;
mod session;
mod times;
mod timing;
mod tracer;
mod work;

pub use caller::{CallError, Callable};
pub use error::MeasureError;
pub use measurement::{Measurement, WorkTime};
pub use options::{Cache, CounterRequest, TimingOptions};
pub use process_state::end_measuring;
pub use session::{measure, time};
pub use times::Times;
pub use work::WorkKind;
