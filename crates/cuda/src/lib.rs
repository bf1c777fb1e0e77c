//! CUPTI and the CUDA driver, found and loaded at run time, behind safe wrappers.

#![allow(unsafe_code)]

mod activity;
mod call;
mod callback;
mod cupti;
mod driver;
mod error;
mod l2_cache;
mod library;
mod locate;
mod memory_calls;
mod metrics;
pub mod nvtx;
mod operation;
mod raw_record;
mod switches;
pub mod sys;
mod wait;

pub use activity::{Activity, ActivityReader};
pub use call::Call;
pub use callback::{Event, EventHandler, RawCallback, RawSubscribe, Subscription};
pub use cupti::{ApiDomain, BufferComplete, BufferRequest, Callback, Cupti};
pub use driver::{
    Context, CudaVersion, Decoy, DeviceMemory, Driver, Function, Graph, GraphCopy, GraphExec, Kernel, Launch, Step,
    Stream, Transfer, WorkMarker,
};
pub use error::{Error, Result};
pub use l2_cache::L2Cache;
pub use locate::CuptiSearch;
pub use memory_calls::{MemoryChange, MemoryKind};
pub use metrics::{
    Chip, Configuration, CounterApi, Decoded, Interval, Job, MetricHost, MetricInfo, MetricKind, Passes, PcSampler,
    PmSampler, RangeProfiler, Ranges, Samples, SamplingApi, SassCounter, Tally,
};
pub use operation::{Operation, Operations};
pub use raw_record::RawRecord;
pub use switches::{CALLBACK_DOMAINS, Switch, Tool};
pub use wait::{EventHandle, Wait};
