//! Asks the launcher about each launch of the program, and measures the launches that it selects.

use std::ffi::{CStr, CString};

use gpuscope_cubin::is_collective;
use gpuscope_cuda::{DriverCall, GraphExec, Launch, Stream};
use gpuscope_wire::counters::{LaunchCandidate, LaunchOrigin, MeasurementId, OpenRange, SkipReason, Workload};

use super::gate::Measuring;
use super::graph_nodes::NodeMeasurement;
use super::graphs::Script;
use super::idle::LaunchKey;
use super::launch_context::{Occasion, workload_of};
use super::target::Site;
use super::work::{GraphWork, Subject, Work};
use super::{Profiler, Result, SharedState};

/// The selection and measurement of one launch call.
pub struct Selection {
    profiler: &'static Profiler,
    shared: &'static SharedState,
    site: Site,
    place: LaunchOrigin,
}

impl Selection {
    pub fn new(profiler: &'static Profiler, Occasion { shared, site, place }: Occasion) -> Self {
        Self { profiler, shared, site, place }
    }

    pub fn kernel(&self, launch: Launch, name: Option<&CStr>) -> Result<Measuring> {
        let load = |name| Subject::new(self.shared, launch.clone(), name);
        let name = match name {
            Some(name) => name.to_string_lossy().into_owned(),
            None => load(None)?.name,
        };
        let Some(ticket) = self.offer_kernel(&launch, &name, None) else { return Ok(None) };
        self.measure(ticket, Work::Kernel(&load(Some(name))?))
    }

    /// Measures a graph as a whole or by its kernels. `call` must launch the graph, and be entering.
    pub fn graph(&self, call: &DriverCall, exec: GraphExec, stream: Stream) -> Result<Measuring> {
        let shared = self.shared;
        let known = shared.graphs.find(exec);
        let script = known.as_ref().and_then(|(graph, _)| Script::new(shared, self.site, graph, stream).ok());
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

        let Some(script) = script.as_ref().filter(|_| !shared.settings.whole_graphs) else {
            // Under application replay a whole graph runs just once, as the program intends, so it needs no copy.
            let runs_once = shared.settings.whole_graphs && shared.replays_program();
            let obstacle = obstacle.filter(|obstacle| !runs_once || *obstacle == SkipReason::Collective);
            let obstacle = obstacle.or(self.known_wait(LaunchKey::of(exec)));
            let ticket = self.offer(Workload::Graph, shared.scope.open_ranges(), obstacle);
            return ticket.map_or(Ok(None), |ticket| self.measure(ticket, Work::Graph(&graph)));
        };
        let obstacle = obstacle.or(is_edited.then_some(SkipReason::GraphWasEdited));
        let offer = |subject: &&Subject| {
            let is_wanted = CString::new(&*subject.name).is_ok_and(|name| shared.wishes.may_want(&name));
            is_wanted.then(|| self.offer_kernel(&subject.kernel.launch, &subject.name, obstacle))?
        };
        let tickets: Vec<Option<MeasurementId>> = graph.kernels.iter().map(offer).collect();
        if tickets.iter().any(Option::is_some) {
            self.profiler.take_gate(|bench| {
                NodeMeasurement { shared, bench, site: self.site, tickets: &tickets }.run(call, script, &graph)
            })?;
        }
        Ok(None)
    }

    /// Begins to measure a replay range, at its first piece of work.
    pub fn region(&self) -> Result<()> {
        let scope = self.shared.scope;
        let begun = self.profiler.take_gate(|bench| {
            // Another thread may have begun the range first.
            let offer = || self.offer(Workload::Range, scope.region_ranges(), None);
            let ticket = (scope.awaits_work() && self.shared.is_offering()).then(offer).flatten();
            let begun = ticket.map_or(Ok(()), |ticket| bench.before(self.shared, self.site, ticket, Work::Region));
            scope.stop_awaiting_work();
            begun
        });
        begun.map(drop)
    }

    fn measure(&self, ticket: MeasurementId, work: Work) -> Result<Measuring> {
        self.profiler.take_gate(|bench| bench.before(self.shared, self.site, ticket, work)).map(Some)
    }

    fn offer_kernel(&self, launch: &Launch, name: &str, obstacle: Option<SkipReason>) -> Option<MeasurementId> {
        let obstacle =
            obstacle.or(is_collective(name).then_some(SkipReason::Collective)).or(self.known_wait(LaunchKey::of(name)));
        self.offer(workload_of(launch, name), self.shared.scope.open_ranges(), obstacle)
    }

    fn known_wait(&self, key: LaunchKey) -> Option<SkipReason> {
        (self.shared.idle.finishes_alone(key) == Some(false)).then_some(SkipReason::WaitsForProgram)
    }

    fn offer(&self, workload: Workload, ranges: Vec<OpenRange>, obstacle: Option<SkipReason>) -> Option<MeasurementId> {
        let obstacle = obstacle.or(self.shared.is_capturing().then_some(SkipReason::DuringCapture));
        self.shared
            .wishes
            .offer(self.shared.link, LaunchCandidate { workload, origin: self.place, ranges, skip_reason: obstacle })
    }
}
