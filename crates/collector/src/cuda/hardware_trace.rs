//! Switches CUPTI from timing kernels by instrumenting them to the GPU's hardware event system, for `-t cuda-hw`.

use gpuscope_wire::records::problem;

use super::Tracer;

/// Enables the hardware trace if it is wanted, or says why not. Call this when `cuInit` has finished.
pub fn enable(tracer: &Tracer) {
    let settings = tracer.connection.settings();
    let enabled = match settings.counters {
        _ if !settings.hardware_trace => return,
        Some(_) => Err("gpuscope does not combine that with counters".to_owned()),
        None => tracer.cupti.enable_hardware_trace().map_err(|error| {
            format!("{error}. It needs Blackwell or later and CUPTI 12.8, and no MIG, MPS or virtual GPU")
        }),
    };
    match enabled {
        Ok(()) => log::debug!("kernels are timed by the hardware event system"),
        Err(cause) => {
            let details = format!("the hardware trace of -t cuda-hw, so kernels are traced in software: {cause}");
            tracer.connection.report(problem::UNAVAILABLE, &details);
        }
    }
}
