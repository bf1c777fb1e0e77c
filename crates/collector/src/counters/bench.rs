//! All that only the thread which has the gate to itself may use, and its choice of a way to measure.

use std::ops::Range;
use std::time::{Duration, Instant};

use gpuscope_cuda::{Context, Cupti, Driver};
use gpuscope_wire::counters::{
    CounterConfig, CounterError, CounterSettings, MeasurementId, MeasurementUpdate, ReplayHazard,
};

use super::batch::Batch;
use super::graph_in_place::EmptyGraphs;
use super::hardware::Hardware;
use super::hazards::{GraphRun, ReplayCheck, Replayability, waiting_hazard};
use super::memory::{Flusher, Snapshot, Store, Toolbox, Tools};
use super::rotation::Rotor;
use super::work::Work;
use super::{Profiler, Result, launcher, replay};

/// A launch that is not measured must not hang for the sake of a later one's samples.
pub const PATIENCE_AT_DEBUT: Duration = Duration::from_secs(1);

/// Where work runs.
#[derive(Clone, Copy)]
pub struct Site {
    pub context: Context,
    pub device: u32,
}

/// How the passes of one launch come about.
enum Method {
    /// We replay it, and restore this snapshot.
    Replay(Snapshot),
    /// It runs in a batch. If it needs several passes, CUPTI replays it or the program runs again.
    Batch,
    /// It runs in a batch of its own, and gets what one pass can count.
    OnePass(ReplayHazard),
}

pub struct Bench {
    pub hardware: Hardware,
    pub last_used: Instant,
    pub rotor: Rotor,
    pub empty_graphs: EmptyGraphs,
    batch: Option<Batch>,
    toolbox: Toolbox,
    store: Store,
}

impl Bench {
    pub fn new(driver: &'static Driver, cupti: &'static Cupti, settings: &CounterSettings) -> Self {
        Self {
            hardware: Hardware::new(driver, cupti),
            last_used: Instant::now(),
            rotor: Rotor::default(),
            empty_graphs: EmptyGraphs::default(),
            batch: None,
            toolbox: Toolbox::new(driver),
            store: Store::new(driver, settings),
        }
    }

    pub fn batch(&self) -> Option<&Batch> {
        self.batch.as_ref()
    }

    /// Whether other work would be counted too.
    pub fn is_counting(&self) -> bool {
        self.batch.is_some() || self.rotor.is_counting()
    }

    /// Either measures the work and leaves no trace of that, or gets ready to measure its next run. In both cases
    /// the caller then runs it, and calls [`after`](Self::after).
    pub fn before(&mut self, profiler: &Profiler, site: Site, ticket: MeasurementId, work: Work) -> Result<()> {
        let waiting = waiting_hazard(profiler, site, work.kernels()).filter(|_| !profiler.replays_program());
        if waiting.is_some() || !self.batch.as_ref().is_some_and(|batch| batch.can_take(site, work)) {
            self.close_batch(profiler);
            self.batch = self.begin(profiler, site, ticket, work, waiting)?;
        }
        self.batch.as_mut().map_or(Ok(()), |batch| batch.add(profiler, &mut self.hardware, ticket, work))
    }

    /// Takes a turn at the counters. Gives a batch for the work, unless it has replayed or declined that.
    fn begin(
        &mut self,
        profiler: &Profiler,
        site: Site,
        ticket: MeasurementId,
        work: Work,
        waiting: Option<ReplayHazard>,
    ) -> Result<Option<Batch>> {
        // Before taking a turn, as work in flight may be waiting for another process.
        if let Err(cause) = profiler.idle.wait_for_queue(profiler.driver, site.context) {
            return launcher::decline(profiler.link, ticket, &cause.to_string()).map(|()| None);
        }
        let gpu = match profiler.replays_program() {
            true => self.hardware.describe(site.device)?,
            false => self.hardware.describe_with_room(site.device)?,
        };
        let (channel, mut order) = launcher::begin(profiler.link, ticket, gpu, || self.hardware.release())?;
        if self.hardware.is_forbidden {
            order.config = Err(CounterError::Forbidden);
        }
        let takes_passes = |setup: &CounterConfig| setup.passes > 1 || profiler.profiles_instructions_of(work);
        let needs_replay = !profiler.replays_program() && order.config.as_ref().is_ok_and(takes_passes);
        let flusher = self.flusher(profiler, site);
        let method = match waiting {
            Some(hazard) => Method::OnePass(hazard),
            None if needs_replay => self.choose_replay(profiler, site, work),
            None => Method::Batch,
        };
        let hazard = match (method, &order.config) {
            (Method::Replay(snapshot), Ok(setup)) => {
                let passes = replay::Passes { profiler, site, setup, flusher: flusher.as_ref(), channel: &channel };
                channel.send(&MeasurementUpdate::End(passes.run(&mut self.hardware, &snapshot, ticket, work)))?;
                return Ok(None);
            }
            (Method::OnePass(hazard), Ok(_)) => {
                order = launcher::run_once(&channel, hazard)?;
                Some(hazard)
            }
            (Method::OnePass(hazard), Err(_)) => Some(hazard),
            (Method::Replay(_) | Method::Batch, _) => None,
        };
        Ok(Some(Batch::open(profiler, &mut self.hardware, site, (channel, order), flusher, work, hazard)))
    }

    fn choose_replay(&mut self, profiler: &Profiler, site: Site, work: Work) -> Method {
        let check = ReplayCheck::new(profiler, site);
        let snapshot = match check.judge(self.tools(site), work, GraphRun::Whole) {
            Replayability::Unsafe(hazard) => return Method::OnePass(hazard),
            Replayability::Safe(regions) => self.snapshot(site, regions).ok(),
            Replayability::HasSurfaces => None,
        };
        match snapshot {
            Some(snapshot) => Method::Replay(snapshot),
            // CUPTI's own replay is left for a kernel whose memory we cannot save.
            None if work.kernel().is_some() && check.allows_replay_by_cupti() => Method::Batch,
            None => Method::OnePass(ReplayHazard::UnsavedMemory),
        }
    }

    pub fn after(&mut self, profiler: &Profiler, was_launched: bool) {
        self.last_used = Instant::now();
        self.rotor.after(profiler, &mut self.hardware, was_launched);
        if self.batch.as_mut().is_some_and(|batch| batch.complete_launch(profiler, was_launched)) {
            self.close_batch(profiler);
        }
    }

    pub fn close_batch(&mut self, profiler: &Profiler) {
        self.rotor.break_pass(profiler, &mut self.hardware);
        if let Some(batch) = self.batch.take() {
            let _ = profiler.driver.in_context(batch.context(), || batch.close(profiler, &mut self.hardware));
        }
    }

    /// For a launch that is not measured, of a kernel that may be later.
    pub fn prepare_debut(&mut self, profiler: &Profiler, Site { context, device }: Site) {
        self.close_batch(profiler);
        if !profiler.profiles_instructions() || self.hardware.is_forbidden {
            return;
        }
        if !self.hardware.is_held_by(context)
            && profiler.idle.wait_for_queue(profiler.driver, context).is_ok()
            && let Some(setup) = self.hardware.describe(device).ok().and_then(|gpu| launcher::setup(profiler.link, gpu))
        {
            let _ = self.hardware.reserve(context, &setup, PATIENCE_AT_DEBUT);
        }
        self.hardware.enable_sampler(context);
        self.last_used = Instant::now();
    }

    /// Our own kernels. The site's context must be current.
    pub fn tools(&mut self, site: Site) -> Result<Tools> {
        self.toolbox.of(site.context)
    }

    /// Saves these ranges. No batch may be open.
    pub fn snapshot(&mut self, site: Site, regions: Vec<Range<u64>>) -> Result<Snapshot> {
        Snapshot::take(self.tools(site)?, &mut self.store, regions)
    }

    pub fn flusher(&mut self, profiler: &Profiler, site: Site) -> Option<Flusher> {
        profiler.settings.flush_caches.then_some(())?;
        let flusher = Flusher::new(profiler.driver, &mut self.toolbox, site);
        flusher.inspect_err(|cause| profiler.report_unavailable(&format!("kernels with flushed caches ({cause})"))).ok()
    }

    pub fn forget(&mut self, profiler: &Profiler, context: Context) {
        if self.batch.as_ref().is_some_and(|batch| batch.context() == context) {
            self.close_batch(profiler);
        }
        self.rotor.forget(profiler, &mut self.hardware, context);
        self.hardware.forget(context);
        self.toolbox.forget(context);
        self.empty_graphs.forget(context);
        profiler.idle.forget(context);
    }
}
