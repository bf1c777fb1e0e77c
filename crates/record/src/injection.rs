//! The environment variables that bring our libraries into the program.

use std::ffi::{OsStr, OsString};

use gpuscope_wire::{QUEUE_VARIABLE, QueueConsumer, SESSION_VARIABLE, SessionListener};

use crate::coverage::Expected;
use crate::embedded::{self, COLLECTOR, PRELOAD, PRELOAD_MPI};
use crate::{Error, Options, Problem, Result};

pub struct Injection {
    pub variables: Vec<(&'static str, OsString)>,
    /// What a process must keep of them.
    pub expected: Expected,
    /// Other tools that lose their place.
    pub problems: Vec<Problem>,
}

impl Injection {
    /// There is a queue if any library will send to one.
    pub fn prepare(options: &Options, listener: &SessionListener) -> Result<(Self, Option<QueueConsumer>)> {
        let (settings, collector) = (&options.collector, embedded::unpack(&COLLECTOR)?);
        let mut own = Self { variables: Vec::new(), expected: Vec::new(), problems: Vec::new() };
        own.set(SESSION_VARIABLE, listener.address().as_ref());
        own.replace("CUDA_INJECTION64_PATH", collector.as_ref(), options);
        own.replace("NVTX_INJECTION64_PATH", collector.as_ref(), options);

        let mut preloaded = Vec::new();
        if settings.os_calls.is_some() || settings.openmp || settings.openacc {
            let library = embedded::unpack(&PRELOAD)?.into_os_string();
            if settings.openmp {
                own.replace("OMP_TOOL_LIBRARIES", &library, options);
            }
            if settings.openacc {
                own.expect("ACC_PROFLIB", &library);
                own.join("ACC_PROFLIB", [set_in(options, "ACC_PROFLIB"), Some(library.clone())], ";");
            }
            preloaded.extend(settings.os_calls.map(|_| library));
        } else if !settings.mpi {
            return Ok((own, None));
        }
        if settings.mpi {
            preloaded.push(embedded::unpack(&PRELOAD_MPI)?.into());
        }
        if !preloaded.is_empty() {
            preloaded.iter().for_each(|library| own.expect("LD_PRELOAD", library));
            // The user's own come first, as they would without us.
            own.join(
                "LD_PRELOAD",
                [set_in(options, "LD_PRELOAD")].into_iter().chain(preloaded.into_iter().map(Some)),
                ":",
            );
            // AddressSanitizer would refuse to start behind any other library.
            own.join("ASAN_OPTIONS", [Some("verify_asan_link_order=0".into()), set_in(options, "ASAN_OPTIONS")], ":");
        }
        let (queue, address) = listener.open_queue().map_err(Error::Setup)?;
        own.set(QUEUE_VARIABLE, address.as_ref());
        Ok((own, Some(queue)))
    }

    fn replace(&mut self, variable: &'static str, library: &OsStr, options: &Options) {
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

fn set_in(options: &Options, variable: &str) -> Option<OsString> {
    options.variable(variable.as_ref()).filter(|value| !value.is_empty())
}
