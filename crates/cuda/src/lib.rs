//! CUPTI and the CUDA driver, found and loaded at run time, behind safe wrappers.

#![allow(unsafe_code)]

mod activity;
mod call;
mod call_effect;
mod callback;
mod capture_call;
mod cupti;
mod device_allocations;
mod driver;
mod error;
mod install_advice;
mod l2_cache;
mod launch_leak;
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
pub use call::DriverCall;
pub use call_effect::{CallEffect, CallEffects};
pub use callback::{CallbackEvent, EventHandler, RawCallback, RawSubscribe, Subscription};
pub use cupti::{ApiDomain, BufferComplete, BufferCompleteV2, BufferRequest, BufferRequestV2, Callback, Cupti};
pub use device_allocations::{AllocationCall, AllocationCalls};
pub use driver::{
    Context, CudaVersion, DeviceMemory, Driver, EmptyGraph, Function, Graph, GraphCopy, GraphExec, Kernel, Launch,
    MemoryPool, NodeEdit, NodeKind, NodeWork, Stream, TimingEvent, Transfer, WorkMarker,
};
pub use error::{Error, Result};
pub use install_advice::{cupti_advice, cupti_advice_for_this_machine};
pub use l2_cache::L2Cache;
pub use launch_leak::{LaunchLeak, LeakingCall};
pub use locate::CuptiSearch;
pub use memory_calls::{MemoryChange, MemoryKind};
pub use metrics::{
    Chip, CounterApi, DecodedSamples, InstructionCounts, MetricConfig, MetricHost, MetricInfo, MetricKind, PassMode,
    PcSampler, PcSamples, PmSampler, RangeMode, RangeProfiler, RangeProfilerConfig, SamplingApi, SamplingInterval,
    SassCounter,
};
pub use operation::{Operation, Operations, Submission, SubmittedWork};
pub use raw_record::RawRecord;
pub use switches::{CALLBACK_DOMAINS, CuptiClient, CuptiSwitch};
pub use wait::{EventHandle, Wait};
