//! A sequence of launches whose replay is deferred, so that they can share their passes.
//!
//! Memory is saved before the first launch, and the program then runs each launch itself. To replay them, memory is
//! saved once more, and put back to that state afterwards. So the program keeps exactly the results of its own launches.
//!
//! Other work may write to memory between two launches. It is never repeated: the launch after it gets a snapshot of its
//! own, which copies only the chunks that have changed.

use std::ops::Range;
use std::time::{Duration, Instant};

use gpuscope_cuda::{Context, Function, sys};
use gpuscope_wire::Channel;
use gpuscope_wire::counters::{CounterConfig, MeasurementId, MeasurementResults, MeasurementUpdate};

use super::hardware::CounterHardware;
use super::memory::{CacheFlusher, ChunkStore, HelperKernels, Snapshot};
use super::replay::{KernelReplay, ReplayStep, failure};
use super::target::LaunchTarget;
use super::timers::timed;
use super::work::{LoadedKernel, MeasuredWork};
use super::{MeasureError, Result, SharedState};

/// Launches that take longer than this together gain little from sharing a pass, and would delay each other's results.
const MAX_GPU_TIME: Duration = Duration::from_millis(100);
/// Other processes wait for the counters while a sequence grows, so it takes no launch after this time.
const MAX_AGE: Duration = Duration::from_secs(2);

/// A launch that the program has run, with all that is needed to repeat it.
pub struct DeferredLaunch {
    id: MeasurementId,
    loaded: LoadedKernel<'static>,
    /// The memory that it started from, unless that is what the launch before it left.
    start: Option<Snapshot>,
}

impl DeferredLaunch {
    /// Returns `None` if the work must be replayed before it runs.
    pub fn new(shared: &SharedState, id: MeasurementId, work: MeasuredWork) -> Option<Self> {
        // The driver may print the text of the program's own launch as late as in the replay, which would drop it.
        let loaded = work.kernel().filter(|loaded| shared.launches_per_replay() > 1 && !loaded.code.prints)?;
        // For a larger stack, the launch would allocate memory that the snapshots may have taken.
        let local_bytes = loaded.kernel.attribute(sys::CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES).ok()?;
        if local_bytes > 0 && u64::from(local_bytes) > shared.driver.context_limit(sys::CU_LIMIT_STACK_SIZE).ok()? {
            return None;
        }
        Some(Self { id, loaded: loaded.detach(shared.driver).ok()?, start: None })
    }
}

/// Launches of one context that have run and are yet to be replayed. It holds the lease on the GPU's counters.
pub struct LaunchSequence {
    channel: Channel,
    config: CounterConfig,
    target: LaunchTarget,
    flusher: Option<CacheFlusher>,
    /// The first launch has a snapshot, which holds all that any of them can reach.
    launches: Vec<DeferredLaunch>,
    /// The launch that the driver refused, or that failed. It ends the sequence.
    failed: Option<(MeasurementId, MeasureError)>,
    has_other_work_since_launch: bool,
    takes_most_free_memory: bool,
    began: Instant,
    last_added: Instant,
    gpu_time: Duration,
}

impl LaunchSequence {
    /// Begins with a launch that is about to run, from the memory in `snapshot`.
    pub fn new(
        (channel, config): (Channel, CounterConfig),
        target: LaunchTarget,
        flusher: Option<CacheFlusher>,
        store: &ChunkStore,
        (first, snapshot): (DeferredLaunch, Snapshot),
    ) -> Self {
        Self {
            channel,
            config,
            target,
            flusher,
            launches: vec![DeferredLaunch { start: Some(snapshot), ..first }],
            failed: None,
            has_other_work_since_launch: false,
            takes_most_free_memory: store.takes_most_free_memory(),
            began: Instant::now(),
            last_added: Instant::now(),
            gpu_time: Duration::ZERO,
        }
    }

    pub fn context(&self) -> Context {
        self.target.context
    }

    pub fn launch_count(&self) -> usize {
        self.launches.len()
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// Whether setting this attribute of a function changes one of the launches.
    pub fn is_changed_by(&self, function: Function, attribute: u32, value: u32) -> bool {
        let mut kernels = self.launches.iter().map(|launch| &launch.loaded.kernel);
        kernels.any(|kernel| kernel.function() == function && kernel.attribute(attribute).ok() != Some(value))
    }

    /// Notes that other work is about to write to memory. Returns `false` if the sequence must end first, as that work
    /// may need the GPU memory that the snapshots take.
    pub fn admit_other_work(&mut self) -> bool {
        self.has_other_work_since_launch = true;
        !self.takes_most_free_memory
    }

    /// Adds a launch that is about to run, and can reach `regions`. The GPU must be idle.
    pub fn add(
        &mut self,
        (helpers, store): (HelperKernels, &mut ChunkStore),
        mut launch: DeferredLaunch,
        regions: &[Range<u64>],
    ) -> Result<()> {
        // What a snapshot lacks, no launch since it can have reached, so it is not too late to add it.
        let mut snapshots = self.launches.iter_mut().filter_map(|launch| launch.start.as_mut());
        snapshots.next().map(|first| first.extend(store, regions)).transpose()?;
        if self.has_other_work_since_launch {
            launch.start = Some(Snapshot::take(helpers, store, regions)?);
            self.takes_most_free_memory = store.takes_most_free_memory();
        } else {
            snapshots.next_back().map(|latest| latest.extend(store, regions)).transpose()?;
        }
        self.launches.push(launch);
        (self.has_other_work_since_launch, self.last_added) = (false, Instant::now());
        Ok(())
    }

    /// Waits for the program's own run of the launch that was added last, if that is what has run. Returns whether the sequence must end.
    pub fn complete_launch(&mut self, shared: &SharedState, was_launched: bool) -> bool {
        if self.has_other_work_since_launch {
            return false;
        }
        let outcome = match was_launched {
            true => timed("program's launch", || shared.driver.synchronize()).map_err(MeasureError::KernelFailed),
            false => Err(MeasureError::LaunchRefused),
        };
        if let Err(cause) = outcome {
            self.failed = self.launches.pop().map(|launch| (launch.id, cause));
            return true;
        }
        self.gpu_time += self.last_added.elapsed();
        self.launches.len() >= shared.launches_per_replay() || self.gpu_time > MAX_GPU_TIME || self.age() > MAX_AGE
    }

    /// Replays the launches and sends their results. The sequence's context must be current and idle.
    pub fn replay(
        &self,
        shared: &SharedState,
        hardware: &mut CounterHardware,
        store: &mut ChunkStore,
        capacity: usize,
    ) {
        let steps = Vec::from_iter(self.launches.iter().map(|DeferredLaunch { id, loaded, start }| ReplayStep {
            id: *id,
            work: MeasuredWork::Kernel(loaded),
            start: start.as_ref(),
        }));
        let Self { target, config, channel, .. } = self;
        let replay = KernelReplay {
            shared,
            target: *target,
            config,
            flusher: self.flusher.as_ref(),
            channel,
            steps: &steps,
            capacity,
        };
        match steps.first().and_then(|first| first.start).map(|first| first.take_again(store)) {
            Some(Ok(end)) => self.send(replay.run(hardware, &end)),
            Some(Err(cause)) => self.give_up(&cause),
            None => self.give_up(&MeasureError::LaunchRefused),
        }
    }

    /// Tells the launcher why the launches are not measured. This does not call the driver.
    pub fn give_up(&self, cause: &MeasureError) {
        self.send(failure(self.launches.iter().map(|launch| launch.id), cause));
    }

    fn send(&self, mut results: MeasurementResults) {
        results.launches.extend(self.failed.iter().map(|(id, cause)| (*id, Err(cause.to_string()))));
        let _ = timed("send", || self.channel.send(&MeasurementUpdate::End(results)));
    }
}
