//! Tells the user of a long run when the process's CUPTI [begins to leak](gpuscope_cuda::Cupti::release_that_leaks).

use std::sync::Once;

use gpuscope_cuda::{ApiDomain, CudaVersion, DriverCall};
use gpuscope_wire::records::problem;

use super::Tracer;

/// Waits for the first graph of a process whose CUPTI leaks.
pub struct LeakWarning {
    release: CudaVersion,
    /// The ids of the driver functions that instantiate a graph.
    functions: Vec<u32>,
    report: Once,
}

impl LeakWarning {
    /// Returns `None` unless CUPTI leaks, and the process is monitored or waits to be recorded on demand.
    pub fn watch(tracer: &Tracer) -> Option<Self> {
        let Tracer { connection, cupti, subscription, .. } = tracer;
        let settings = connection.settings();
        let release = cupti.release_that_leaks().filter(|_| settings.monitor || settings.on_demand)?;
        let named = cupti
            .api_functions(ApiDomain::Driver)
            .into_iter()
            .filter(|(_, name)| name.starts_with("cuGraphInstantiate"));
        let functions = Vec::from_iter(named.map(|(id, _)| id));
        functions.iter().for_each(|id| _ = subscription.watch_driver_function(*id, true));
        Some(Self { release, functions, report: Once::new() })
    }

    pub fn observe(&self, tracer: &Tracer, call: &DriverCall) {
        if self.functions.contains(&call.id) {
            self.report.call_once(|| tracer.connection.report(problem::CUPTI_LEAKS, &self.release.to_string()));
        }
    }
}
