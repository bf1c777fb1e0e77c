//! The state that the threads which sample GPU metrics share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Sender;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use gpuscope_wire::ControlPage;

use crate::Problem;
use crate::message::RecorderMessage;
use crate::sources::data::GpuSamples;

/// A GPU whose metrics are sampled.
#[derive(Clone, Copy, Debug)]
pub struct SampledGpu {
    pub ordinal: u32,
    pub number: u32,
    pub uuid: [u8; 16],
}

/// The lock that PM sampling holds while it uses the hardware counters, which the range profiler cannot use at the same
/// time.
#[derive(Clone, Default)]
pub struct PmSamplingLock(Arc<RwLock<()>>);

impl PmSamplingLock {
    pub(super) fn hold(&self) -> RwLockReadGuard<'_, ()> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until no sampler uses the counters. The samplers release them once the run has left
    /// [`Stage::Recording`](gpuscope_wire::Stage::Recording).
    pub fn await_release(&self) {
        drop(self.0.write());
    }
}

/// What the sampling threads of all GPUs share.
pub struct SamplerContext {
    pub control: Arc<ControlPage>,
    pub period: Duration,
    pub messages: Sender<RecorderMessage>,
    pub counters: PmSamplingLock,
    pub stop: Arc<AtomicBool>,
}

impl SamplerContext {
    pub fn is_over(&self) -> bool {
        self.stop.load(Ordering::Acquire) || self.control.state().finished
    }

    pub fn send(&self, samples: GpuSamples) {
        let _ = self.messages.send(RecorderMessage::GpuSamples(samples));
    }

    pub fn report(&self, problem: Problem) {
        let _ = self.messages.send(RecorderMessage::Problem(problem));
    }
}

/// A sender that is dropped once a GPU is being sampled, or once it is certain that it will not be.
pub type ReadySignal = Option<Sender<()>>;
