//! The socket through which another shell controls a run. Only the run's own user and root can connect.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use gpuscope_wire::{Channel, ChannelListener};
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};

use crate::sink::output_plan;
use crate::{Destination, Error, Result, RunOptions, RunSummary};

const MAX_NAME_BYTES: usize = 64;
/// How long a run waits for the rest of a request. It has to supervise its program meanwhile.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a client waits for the reply. A suspended run never answers, and one that finishes a file can take seconds.
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);

/// A request from another shell to a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ControlRequest {
    /// Report the state of the run, and change nothing.
    Describe,
    /// Start a file. A relative name is resolved against the run's working folder.
    Start { destination: Destination, triggered: Option<TriggeredCapture> },
    /// Finish the file, and leave the program running.
    Stop,
    /// Stop recording, and delete the file.
    Cancel,
    /// Have a monitor write what it has kept.
    Dump,
    /// Finish the file, and send this signal to the program. `None` leaves it running.
    ShutDown { kill: Option<i32> },
}

/// A recording in which the program opens the capture windows. The file ends with the last window.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TriggeredCapture {
    /// The number of windows to record. `None` sets no limit.
    pub windows: Option<u32>,
    /// Whether the trigger is the NVTX range that the run was launched with. Otherwise it is cudaProfilerStart.
    pub by_nvtx: bool,
    pub shuts_down: bool,
}

/// The state of a run after it has carried out a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ControlReply {
    pub pid: u32,
    pub command: String,
    pub age: Duration,
    pub is_capturing: bool,
    /// The file that is being written.
    pub path: Option<PathBuf>,
    /// The file that the request has finished.
    pub finished: Option<RunSummary>,
    pub warnings: Vec<String>,
    /// The lines that come with a dump, whose file is `path`.
    pub account: Vec<String>,
    pub is_monitor: bool,
}

/// What a run sends back: its state, or the reason why it refused the request.
pub(crate) type ControlResult = std::result::Result<ControlReply, String>;

fn prefix() -> String {
    format!("gpuscope-session-{}-", Uid::effective())
}

/// Returns the session names of this user's runs.
pub fn list_sessions() -> io::Result<Vec<String>> {
    ChannelListener::list(&prefix())
}

/// Sends a request to a run, and waits for the reply. A refusal is an error of the kind `Other`.
pub fn send_request(session: &str, request: &ControlRequest) -> io::Result<ControlReply> {
    let channel = Channel::connect((prefix() + session).as_bytes())?;
    channel.set_timeout(if matches!(request, ControlRequest::Describe) {
        5 * REQUEST_TIMEOUT
    } else {
        REPLY_TIMEOUT
    })?;
    channel.send(request)?;
    channel.receive::<ControlResult>()?.map_err(io::Error::other)
}

/// The run's end of the control socket.
pub(crate) struct ControlServer {
    pub name: String,
    listener: ChannelListener,
}

impl ControlServer {
    pub fn open(pattern: &OsStr, options: &RunOptions) -> Result<Self> {
        let name = output_plan::expand(pattern, options)?;
        let refused = |cause: String| Error::SessionName { name: name.escape_debug().to_string(), cause };
        if name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(refused(format!("a name has at most {MAX_NAME_BYTES} bytes, and no control characters")));
        }
        let listener = ChannelListener::new(&(prefix() + &name)).map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => refused("another run has that name; choose one with --session-new".to_owned()),
            _ => refused(cause.to_string()),
        })?;
        listener.set_nonblocking().map_err(Error::Setup)?;
        log::debug!("taking requests as session {name}");
        Ok(Self { name, listener })
    }

    /// Returns the next request and the channel for its reply, without blocking.
    pub fn take(&self) -> Option<(ControlRequest, Channel)> {
        let (channel, _) = self.listener.accept().ok()?;
        channel.set_timeout(REQUEST_TIMEOUT).ok()?;
        Some((channel.receive().ok()?, channel))
    }
}
