//! Controlling a run from another shell. Only its own user, and root, can.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use gpuscope_wire::{Channel, ChannelListener};
use nix::unistd::Uid;
use serde::{Deserialize, Serialize};

use crate::{Destination, Error, Options, Result, Summary, output};

const LONGEST_NAME: usize = 64;
/// A run has its program to look after, and waits no longer for a request that has begun.
const RUNS_PATIENCE: Duration = Duration::from_secs(1);
/// A suspended run never answers. One that is finishing a file can take seconds.
const CLIENTS_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    Describe,
    /// A relative name counts from the run's own folder.
    Start {
        destination: Destination,
        triggered: Option<Triggered>,
    },
    Stop,
    /// Stop, and delete the file.
    Cancel,
    /// With the signal for the program; `None` leaves it running.
    ShutDown {
        kill: Option<i32>,
    },
}

/// The program opens the windows, and the file ends with the last.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Triggered {
    /// `None` for no limit.
    pub windows: Option<u32>,
    /// By the NVTX range that the run was launched with, and not by cudaProfilerStart.
    pub by_nvtx: bool,
    pub shuts_down: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    pub pid: u32,
    pub command: String,
    pub age: Duration,
    pub is_capturing: bool,
    /// The file that is being written.
    pub path: Option<PathBuf>,
    /// The file that the request has finished.
    pub finished: Option<Summary>,
    pub warnings: Vec<String>,
}

pub(crate) type Reply = std::result::Result<Answer, String>;

fn prefix() -> String {
    format!("gpuscope-session-{}-", Uid::effective())
}

/// The names of this user's runs.
pub fn sessions() -> io::Result<Vec<String>> {
    ChannelListener::list(&prefix())
}

/// A refusal is an error of the kind `Other`.
pub fn ask(session: &str, request: &Request) -> io::Result<Answer> {
    let channel = Channel::connect((prefix() + session).as_bytes())?;
    channel.set_timeout(if matches!(request, Request::Describe) { 5 * RUNS_PATIENCE } else { CLIENTS_PATIENCE })?;
    channel.send(request)?;
    channel.receive::<Reply>()?.map_err(io::Error::other)
}

pub(crate) struct Desk {
    pub name: String,
    listener: ChannelListener,
}

impl Desk {
    pub fn open(pattern: &OsStr, options: &Options) -> Result<Self> {
        let name = output::expand(pattern, options)?;
        let refused = |cause: String| Error::SessionName { name: name.escape_debug().to_string(), cause };
        if name.len() > LONGEST_NAME || name.contains(char::is_control) {
            return Err(refused(format!("a name has at most {LONGEST_NAME} bytes, and no control characters")));
        }
        let listener = ChannelListener::new(&(prefix() + &name)).map_err(|cause| match cause.kind() {
            io::ErrorKind::AddrInUse => refused("another run has that name; choose one with --session-new".to_owned()),
            _ => refused(cause.to_string()),
        })?;
        listener.set_nonblocking().map_err(Error::Setup)?;
        Ok(Self { name, listener })
    }

    /// A request, if one is waiting, and where its reply goes.
    pub fn take(&self) -> Option<(Request, Channel)> {
        let (channel, _) = self.listener.accept().ok()?;
        channel.set_timeout(RUNS_PATIENCE).ok()?;
        Some((channel.receive().ok()?, channel))
    }
}
