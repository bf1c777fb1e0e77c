//! Offering the program's launches to the launcher, and measuring those that it takes.

use std::ffi::{CStr, CString};

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{DriverCall, GraphExec, Launch, Stream};
use gpuscope_wire::counters::{LaunchCandidate, LaunchOrigin, MeasurementId, OpenRange, SkipReason, Workload};

use super::bench::Site;
use super::gate::Pass;
use super::graph_nodes::NodeMeasurement;
use super::graphs::Script;
use super::idle::LaunchKey;
use super::work::{GraphWork, Subject, Work};
use super::{Profiler, Result};
use crate::threads;

/// A call of the program that is about to put work on a GPU.
pub struct Occasion {
    pub profiler: &'static Profiler,
    pub site: Site,
    pub place: LaunchOrigin,
}

/// The gate, if the call's work is measured as it runs or has been just before.
pub type Measuring = Option<Pass<'static>>;

pub fn workload_of(launch: &Launch, name: &str) -> Workload {
    let Launch { grid, block, dynamic_shared_memory, .. } = *launch;
    Workload::Kernel { name: name.to_owned(), grid, block, dynamic_shared_memory }
}

impl Occasion {
    /// `None` if the call will fail, or only adds to a graph.
    pub fn new(profiler: &'static Profiler, call: &DriverCall, stream: Option<Stream>) -> Option<Self> {
        let Profiler { driver, cupti, link, .. } = profiler;
        if profiler.is_capturing() && stream.is_none_or(|stream| driver.is_capturing(stream)) {
            return None;
        }
        let site = Site { context: call.context()?, device: driver.current_device().ok()? };
        let place = LaunchOrigin {
            tid: threads::introduce(link),
            correlation: call.correlation(),
            device: site.device,
            gpu: driver.device_uuid(site.device).ok()?,
            context: cupti.context_id(site.context).ok(),
            stream: stream.and_then(|stream| cupti.stream_id(site.context, stream).ok()),
        };
        Some(Self { profiler, site, place })
    }

    pub fn kernel(&self, launch: Launch, name: Option<&CStr>) -> Result<Measuring> {
        let load = |name| Subject::new(self.profiler, launch.clone(), name);
        let name = match name {
            Some(name) => name.to_string_lossy().into_owned(),
            None => load(None)?.name,
        };
        let Some(ticket) = self.offer_kernel(&launch, &name, None) else { return Ok(None) };
        self.measure(ticket, Work::Kernel(&load(Some(name))?))
    }

    /// `call` must launch the graph, and be entering.
    pub fn graph(&self, call: &DriverCall, exec: GraphExec, stream: Stream) -> Result<Measuring> {
        let profiler = self.profiler;
        let known = profiler.graphs.find(exec);
        let script = known.as_ref().and_then(|(graph, _)| Script::new(profiler, self.site, graph, stream).ok());
        let is_edited = known.as_ref().is_some_and(|(_, is_edited)| *is_edited);
        let obstacle = script.as_ref().map_or(Some(SkipReason::GraphCannotBeCopied), |script| script.obstacle);
        let graph = GraphWork {
            exec,
            stream,
            kernels: script.as_ref().map(Script::kernels).unwrap_or_default(),
            transfers: script.as_ref().map(Script::transfers).unwrap_or_default(),
            has_events: script.as_ref().is_some_and(|script| script.has_events),
            is_edited,
        };

        let Some(script) = script.as_ref().filter(|_| !profiler.settings.whole_graphs) else {
            // Without our replay, a whole graph runs just once, as the program wants it to.
            let runs_once = profiler.settings.whole_graphs && profiler.replays_program();
            let obstacle = obstacle.filter(|obstacle| !runs_once || *obstacle == SkipReason::Collective);
            let obstacle = obstacle.or(self.known_wait(LaunchKey::of(exec)));
            let ticket = self.offer(Workload::Graph, profiler.link.scope.open_ranges(), obstacle);
            return ticket.map_or(Ok(None), |ticket| self.measure(ticket, Work::Graph(&graph)));
        };
        let obstacle = obstacle.or(is_edited.then_some(SkipReason::GraphWasEdited));
        let offer = |subject: &&Subject| {
            let is_wanted = CString::new(&*subject.name).is_ok_and(|name| profiler.wishes.may_want(&name));
            is_wanted.then(|| self.offer_kernel(&subject.kernel.launch, &subject.name, obstacle))?
        };
        let tickets: Vec<Option<MeasurementId>> = graph.kernels.iter().map(offer).collect();
        if tickets.iter().any(Option::is_some) {
            profiler.take_gate(|bench| {
                NodeMeasurement { profiler, bench, site: self.site, tickets: &tickets }.run(call, script, &graph)
            })?;
        }
        Ok(None)
    }

    pub fn region(&self) -> Result<()> {
        let scope = &self.profiler.link.scope;
        let begun = self.profiler.take_gate(|bench| {
            // Another thread may have come first.
            let offer = || self.offer(Workload::Range, scope.region_ranges(), None);
            let ticket = (scope.awaits_work() && self.profiler.is_offering()).then(offer).flatten();
            let begun = ticket.map_or(Ok(()), |ticket| bench.before(self.profiler, self.site, ticket, Work::Region));
            scope.stop_awaiting_work();
            begun
        });
        begun.map(drop)
    }

    fn measure(&self, ticket: MeasurementId, work: Work) -> Result<Measuring> {
        self.profiler.take_gate(|bench| bench.before(self.profiler, self.site, ticket, work)).map(Some)
    }

    fn offer_kernel(&self, launch: &Launch, name: &str, obstacle: Option<SkipReason>) -> Option<MeasurementId> {
        let obstacle =
            obstacle.or(is_collective(name).then_some(SkipReason::Collective)).or(self.known_wait(LaunchKey::of(name)));
        self.offer(workload_of(launch, name), self.profiler.link.scope.open_ranges(), obstacle)
    }

    fn known_wait(&self, key: LaunchKey) -> Option<SkipReason> {
        (self.profiler.idle.finishes_alone(key) == Some(false)).then_some(SkipReason::WaitsForProgram)
    }

    fn offer(&self, workload: Workload, ranges: Vec<OpenRange>, obstacle: Option<SkipReason>) -> Option<MeasurementId> {
        let obstacle = obstacle.or(self.profiler.is_capturing().then_some(SkipReason::DuringCapture));
        self.profiler
            .wishes
            .offer(self.profiler.link, LaunchCandidate { workload, origin: self.place, ranges, skip_reason: obstacle })
    }
}
