//! Describes a launch of the program as the launcher needs to know it.

use gpuscope_cuda::{DriverCall, Launch, Stream};
use gpuscope_wire::counters::{LaunchOrigin, Workload};

use super::SharedState;
use super::target::LaunchTarget;
use crate::threads;

/// A driver call of the program that is about to put work on a GPU.
pub struct LaunchContext {
    pub shared: &'static SharedState,
    pub target: LaunchTarget,
    pub origin: LaunchOrigin,
}

impl LaunchContext {
    /// Returns `None` if the call will fail, or only adds a node to a graph that is being captured.
    pub fn new(shared: &'static SharedState, call: &DriverCall, stream: Option<Stream>) -> Option<Self> {
        let SharedState { driver, cupti, connection, .. } = shared;
        if shared.is_capturing() && stream.is_none_or(|stream| driver.is_capturing(stream)) {
            return None;
        }
        let target = LaunchTarget { context: call.context()?, device: driver.current_device().ok()? };
        let origin = LaunchOrigin {
            tid: threads::register_current(connection),
            correlation: call.correlation(),
            device: target.device,
            gpu: driver.device_uuid(target.device).ok()?,
            context: cupti.context_id(target.context).ok(),
            stream: stream.and_then(|stream| cupti.stream_id(target.context, stream).ok()),
        };
        Some(Self { shared, target, origin })
    }
}

pub fn workload_of(launch: &Launch, name: &str) -> Workload {
    let Launch { grid, block, dynamic_shared_memory, .. } = *launch;
    Workload::Kernel { name: name.to_owned(), grid, block, dynamic_shared_memory }
}
