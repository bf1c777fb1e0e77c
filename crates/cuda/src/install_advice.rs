//! Says how to get a CUPTI that a driver can run.

use crate::{CudaVersion, Driver};

/// Returns the step that gives a driver of this release a CUPTI for both timelines and counters. It fits after "to
/// get one,".
pub fn cupti_advice(driver: CudaVersion) -> String {
    match driver.major {
        ..12 => "update the NVIDIA driver to one for CUDA 12 or later".to_owned(),
        // Any driver for CUDA 12 runs the later minor releases, and counters need 12.6.
        12 => "run `pip install 'nvidia-cuda-cupti-cu12>=12.6'`".to_owned(),
        13 => format!("run `pip install 'nvidia-cuda-cupti=={driver}.*'`"),
        _ => "run `pip install 'nvidia-cuda-cupti==13.*'`".to_owned(),
    }
}

/// Returns the [advice](cupti_advice) for this machine. Without a driver it names 13.0, as later releases need one to load.
pub fn cupti_advice_for_this_machine() -> String {
    cupti_advice(Driver::load().and_then(|driver| driver.version()).unwrap_or(CudaVersion { major: 13, minor: 0 }))
}
