//! The environment variables that load our libraries into the program.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use gpuscope_wire::{QUEUE_VARIABLE, QueueConsumer, SESSION_VARIABLE, SessionListener};

use super::embedded::{COLLECTOR, PRELOAD, PRELOAD_GRAPHICS, PRELOAD_MPI};
use super::{embedded, vulkan_layer};
use crate::sources::coverage::inspect::ExpectedVariables;
use crate::{Error, Problem, Result, RunOptions};

/// The variables to set for the program, and what follows from setting them.
pub struct Injection {
    pub variables: Vec<(&'static str, OsString)>,
    /// The parts of the variables that a process must keep in order to be recorded.
    pub expected: ExpectedVariables,
    /// A warning for each other tool whose variable is overwritten.
    pub problems: Vec<Problem>,
}

impl Injection {
    /// Unpacks the libraries that the options need. Also returns a queue if any preloaded library will send to one.
    pub fn prepare(options: &RunOptions, listener: &SessionListener) -> Result<(Self, Option<QueueConsumer>)> {
        let settings = &options.collector;
        let collector = embedded::unpack(&COLLECTOR)?;
        let mut injection = Self { variables: Vec::new(), expected: Vec::new(), problems: Vec::new() };
        injection.set(SESSION_VARIABLE, listener.address().as_ref());
        injection.replace("CUDA_INJECTION64_PATH", collector.as_ref(), options);
        injection.replace("NVTX_INJECTION64_PATH", collector.as_ref(), options);

        let has_graphics = settings.graphics != Default::default();
        let mut preloaded = Vec::new();
        if settings.os_calls.is_some() || settings.openmp || settings.openacc {
            let library = embedded::unpack(&PRELOAD)?.into_os_string();
            if settings.openmp {
                injection.replace("OMP_TOOL_LIBRARIES", &library, options);
            }
            if settings.openacc {
                injection.expect("ACC_PROFLIB", &library);
                injection.join("ACC_PROFLIB", [set_in(options, "ACC_PROFLIB"), Some(library.clone())], ";");
            }
            preloaded.extend(settings.os_calls.map(|_| library));
        } else if !settings.mpi && !has_graphics {
            return Ok((injection, None));
        }
        if has_graphics {
            let library = embedded::unpack(&PRELOAD_GRAPHICS)?;
            if settings.graphics.vulkan.is_some() {
                injection.add_vulkan_layer(&library, options)?;
            }
            preloaded.extend(settings.graphics.need_preloading().then(|| library.into()));
        }
        if settings.mpi {
            preloaded.push(embedded::unpack(&PRELOAD_MPI)?.into());
        }
        if !preloaded.is_empty() {
            preloaded.iter().for_each(|library| injection.expect("LD_PRELOAD", library));
            // The user's own libraries come first, as they would without us.
            injection.join(
                "LD_PRELOAD",
                [set_in(options, "LD_PRELOAD")].into_iter().chain(preloaded.into_iter().map(Some)),
                ":",
            );
            // AddressSanitizer would refuse to start behind any other library.
            injection.join(
                "ASAN_OPTIONS",
                [Some("verify_asan_link_order=0".into()), set_in(options, "ASAN_OPTIONS")],
                ":",
            );
        }
        let (queue, address) = listener.open_queue().map_err(Error::Setup)?;
        injection.set(QUEUE_VARIABLE, address.as_ref());
        Ok((injection, Some(queue)))
    }

    /// Adds our layer to the loader's search, before the system's layers, whose own calls it then does not see.
    fn add_vulkan_layer(&mut self, library: &Path, options: &RunOptions) -> Result<()> {
        let data = vulkan_layer::write_manifest(library).map_err(Error::Setup)?;
        // Where this is set, newer loaders search nothing else.
        if let Some(only) = set_in(options, "VK_IMPLICIT_LAYER_PATH") {
            self.join(
                "VK_IMPLICIT_LAYER_PATH",
                [Some(data.join(vulkan_layer::IMPLICIT_LAYERS).into()), Some(only)],
                ":",
            );
        }
        let others = set_in(options, "XDG_DATA_DIRS").or(Some(vulkan_layer::DEFAULT_DATA_FOLDERS.into()));
        self.expect("XDG_DATA_DIRS", data.as_ref());
        self.join("XDG_DATA_DIRS", [Some(data.into()), others], ":");
        Ok(())
    }

    fn replace(&mut self, variable: &'static str, library: &OsStr, options: &RunOptions) {
        let replaced = set_in(options, variable);
        self.problems.extend(replaced.map(|other| Problem::ReplacedInjection { variable, library: other.into() }));
        self.set(variable, library);
    }

    fn set(&mut self, variable: &'static str, value: &OsStr) {
        self.expect(variable, value);
        self.variables.push((variable, value.to_owned()));
    }

    fn expect(&mut self, variable: &'static str, part: &OsStr) {
        self.expected.push((variable, part.as_encoded_bytes().to_vec()));
    }

    fn join(&mut self, variable: &'static str, parts: impl IntoIterator<Item = Option<OsString>>, separator: &str) {
        self.variables.push((variable, Vec::from_iter(parts.into_iter().flatten()).join(separator.as_ref())));
    }
}

fn set_in(options: &RunOptions, variable: &str) -> Option<OsString> {
    options.variable(variable.as_ref()).filter(|value| !value.is_empty())
}
