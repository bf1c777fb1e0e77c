//! Launches the program, and watches it until it ends.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::mpsc;

use gpuscope_record::{Error, HistoryOptions, ProgramExit, Run, RunOptions, Settings, expand_pattern};
use gpuscope_timeline::Families;
use gpuscope_wire::SessionListener;
use nix::sys::signal::Signal;

use crate::output::files::FileWriter;
use crate::output::prometheus::Metrics;
use crate::overhead::governor::Governor;
use crate::watch::{Links, Watch};
use crate::{MonitorError, MonitorOptions, MonitorUpdate, Reason};

/// The limit of the compressed timeline in memory, which holds about 20 million kernels.
const MAX_HISTORY_BYTES: u64 = 256 << 20;

/// Runs a program under the monitor, and returns how it has ended.
///
/// This takes over the signals of the calling process and reaps its children.
pub fn monitor(
    options: &MonitorOptions,
    families: &Families,
    update: impl FnMut(MonitorUpdate),
) -> Result<ProgramExit, MonitorError> {
    let update = RefCell::new(update);
    let mut tell = |event: MonitorUpdate| update.borrow_mut()(event);
    let mut pass_on = |event: gpuscope_record::RunUpdate| update.borrow_mut()(MonitorUpdate::Run(event));
    let (observer, observations) = mpsc::channel();
    let history =
        HistoryOptions { keep: options.keep, max_bytes: MAX_HISTORY_BYTES.min(options.max_dump_bytes / 2), observer };
    let collector = Settings { cuda: true, nvtx: true, monitor: true, ..options.run.collector.clone() };
    let run_options = RunOptions { history: Some(history), output: None, collector, ..options.run.clone() };

    let files =
        FileWriter::start(prepare_folder(options)?, run_name(), options.max_dump_bytes).map_err(Error::Setup)?;
    let serve = |address| Metrics::serve(address).map_err(|cause| MonitorError::Prometheus(address, cause));
    let (metrics, address) = options.prometheus.map(serve).transpose()?.unzip();
    address.into_iter().for_each(|address| tell(MonitorUpdate::Serving(address)));
    let listener = SessionListener::new(run_options.collector_settings()).map_err(Error::Setup)?;
    let (control, started) = (listener.control().clone(), gpuscope_wire::now());
    let governor = Governor::new(options.overhead, started);
    control.set_detail(governor.detail);

    let mut run = Run::start(&run_options, listener, None, &mut pass_on)?;
    let links = Links { options, families, control, recorder: run.recorder(), observations, files, metrics };
    let mut watch = Watch::new(links, governor, started);
    let shuts_down = run.supervise(&mut pass_on, |is_due| {
        watch.advance(&mut tell);
        is_due
    });
    let end = (!shuts_down).then(|| describe_end(run.program.wait_for_exit(), run.program.was_signalled())).flatten();
    watch.finish(end, &mut tell);
    Ok(run.finish(shuts_down, &mut pass_on).1.wait())
}

/// Checks that dumps can be written. The folder itself is made only with its first file.
fn prepare_folder(options: &MonitorOptions) -> Result<PathBuf, MonitorError> {
    let has_pattern = options.folder.as_os_str().as_encoded_bytes().contains(&b'%');
    let folder = if has_pattern {
        expand_pattern(options.folder.as_os_str(), &options.run)?.into()
    } else {
        options.folder.clone()
    };
    let existing = folder.ancestors().find(|folder| folder.exists()).unwrap_or(".".as_ref());
    tempfile::tempfile_in(existing).map_err(|cause| MonitorError::Folder(folder.clone(), cause))?;
    Ok(folder)
}

/// A name that no other run has, even on a file system that hosts and containers share.
fn run_name() -> String {
    let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().replace('/', "_");
    format!("{host}-{}-{}", jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S"), std::process::id())
}

/// The reason and the headline of the dump that an end of the program calls for.
fn describe_end(exit: ProgramExit, was_signalled: bool) -> Option<(Reason, String)> {
    match exit {
        ProgramExit::Signalled(number) => {
            let signal = Signal::try_from(number).ok();
            let is_fault = matches!(
                signal,
                Some(
                    Signal::SIGSEGV
                        | Signal::SIGBUS
                        | Signal::SIGABRT
                        | Signal::SIGILL
                        | Signal::SIGFPE
                        | Signal::SIGTRAP
                )
            );
            let name = signal.map_or_else(|| format!("signal {number}"), |signal| signal.to_string());
            Some((if is_fault { Reason::Crash } else { Reason::Kill }, format!("The program died of {name}.")))
        }
        ProgramExit::Exited(code) if was_signalled => {
            Some((Reason::Kill, format!("The program was told to end, and exited with {code}.")))
        }
        ProgramExit::Exited(code @ 1..) => Some((Reason::Crash, format!("The program exited with {code}."))),
        _ => None,
    }
}
