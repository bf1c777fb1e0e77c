//! What NVML tells without starting CUDA.

use std::sync::mpsc;
use std::time::Duration;

use nvml_wrapper::Nvml;

/// NVML takes a second to start on a machine with many GPUs, and never answers when one of them hangs.
const TIMEOUT: Duration = Duration::from_secs(5);

pub fn load() -> Result<Nvml, String> {
    // Containers have the library only under its versioned name.
    Nvml::builder().lib_path("libnvidia-ml.so.1".as_ref()).init().map_err(|cause| cause.to_string())
}

/// Runs a query on a thread of its own. `None` if there is no NVML, or it does not answer in time.
pub fn ask<T: Send + 'static>(query: impl FnOnce(&Nvml) -> Option<T> + Send + 'static) -> Option<T> {
    let (sender, answer) = mpsc::channel();
    let run = move || _ = load().map(|nvml| sender.send(query(&nvml)));
    std::thread::Builder::new().name("nvml".into()).spawn(run).ok()?;
    answer.recv_timeout(TIMEOUT).ok()?
}

/// The first GPU's chip, where its compute capability tells that.
pub fn likely_chip() -> Option<&'static str> {
    let capability = ask(|nvml| nvml.device_by_index(0).ok()?.cuda_compute_capability().ok())?;
    match (capability.major, capability.minor) {
        (8, 0) => Some("GA100"),
        (9, 0) => Some("GH100"),
        (10, 0) => Some("GB100"),
        _ => None,
    }
}
