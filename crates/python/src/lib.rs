//! `gpuscope._native`, on which the Python package rests. `package/gpuscope/_native.pyi` has its types.

mod failure;
mod job;
mod kernels;
mod table;
mod trace;
mod work;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;
    use std::path::PathBuf;
    use std::process::ExitCode;

    use gpuscope_engine::nvtx;
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::job::{Merger, find_files, read_rank};
    #[pymodule_export]
    use super::kernels::{Kernels, describe_metric};
    #[pymodule_export]
    use super::table::Table;
    #[pymodule_export]
    use super::trace::{Trace, diff, reports};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        gpuscope::init_logging();
        Ok(())
    }

    /// The command. It takes over the process.
    #[pyfunction]
    fn main(py: Python, words: Vec<OsString>, script: PathBuf) -> u8 {
        let code = py.detach(|| gpuscope::run(words, Some(script)));
        let _ = std::io::stdout().flush();
        (0..=u8::MAX).find(|number| ExitCode::from(*number) == code).unwrap_or(1)
    }

    #[pyfunction]
    fn push_range(name: &str) {
        nvtx::push(name);
    }

    #[pyfunction]
    fn pop_range() {
        nvtx::pop();
    }

    #[pyfunction]
    fn start_range(name: &str) -> u64 {
        nvtx::start(name)
    }

    #[pyfunction]
    fn end_range(range: u64) {
        nvtx::end(range);
    }
}
