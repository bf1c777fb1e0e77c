//! Queries to NVML, which need no CUDA context.

use std::sync::mpsc;
use std::time::Duration;

use nvml_wrapper::{Device, Nvml};

/// NVML takes a second to start on a machine with many GPUs, and never answers when one of them hangs.
const TIMEOUT: Duration = Duration::from_secs(5);

/// Loads and initialises NVML.
pub fn load() -> Result<Nvml, String> {
    // Containers have the library only under its versioned name.
    Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().map_err(|cause| cause.to_string())
}

/// Finds the whole GPU or the MIG instance that CUDA knows by this UUID. NVML gives the two different prefixes.
pub fn device_of<'n>(nvml: &'n Nvml, uuid: &str) -> Option<Device<'n>> {
    ["GPU", "MIG"].into_iter().find_map(|prefix| nvml.device_by_uuid(format!("{prefix}-{uuid}")).ok())
}

/// Runs a query on a thread of its own. Returns `None` if there is no NVML, or if it does not answer in time.
pub fn query_with_timeout<T: Send + 'static>(query: impl FnOnce(&Nvml) -> Option<T> + Send + 'static) -> Option<T> {
    let (sender, answer) = mpsc::channel();
    let run = move || _ = load().map(|nvml| sender.send(query(&nvml)));
    std::thread::Builder::new().name("nvml".into()).spawn(run).ok()?;
    answer.recv_timeout(TIMEOUT).ok()?
}
