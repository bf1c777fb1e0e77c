//! Traces of XLA's profiler, which JAX and TensorFlow use: XPlane files, and the trace JSON that is made from them.
//!
//! Both have a plane for each device and one for the host, lines for streams and threads, and events with named values
//! (stats). Only an XPlane has the properties of the GPUs and the HLO of the programs.

mod event;
mod gpu_work;
mod hlo;
mod host;
mod importer;
mod messages;
mod operators;
mod schedule;
mod xplane;

pub(crate) use importer::XlaImporter;
pub use xplane::{is_xplane, open};
