//! Reads from `/proc` how a running process was started and what it has loaded.

use std::fs;
use std::io::ErrorKind;

use memchr::memmem;
use nix::unistd::Uid;

use super::image::StartState;
use crate::system::procfs;

/// The kernel's `PF_EXITING` and `PF_FORKNOEXEC`.
const EXITING: u64 = 0x4;
const FORKED_WITHOUT_EXEC: u64 = 0x40;

/// Our variables, each with a text that its value must contain.
pub type ExpectedVariables = Vec<(&'static str, Vec<u8>)>;

/// Some fields of `/proc/PID/stat`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProcessStatus {
    pub name: String,
    pub parent: u32,
    pub is_fork: bool,
    pub is_exiting: bool,
    /// The addresses of the code and the stack, which change with an `exec`. The first is zero during one.
    pub layout: [u64; 2],
}

impl ProcessStatus {
    pub fn read(pid: u32) -> Option<Self> {
        let stat = procfs::read(&format!("/proc/{pid}/task/{pid}/stat"))?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split(' ').collect();
        // Fields are numbered as in `man proc`.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.to_owned(),
            parent: field(4)? as u32,
            is_fork: field(9)? & FORKED_WITHOUT_EXEC != 0,
            is_exiting: field(9)? & EXITING != 0,
            layout: [field(26)?, field(28)?],
        })
    }
}

/// Inspects how a process started. The environment is the one that `exec` was given, unless the program has since
/// written its process title over it.
pub fn start_of(pid: u32, expected: &ExpectedVariables) -> StartState {
    let layout = || ProcessStatus::read(pid).filter(|status| !status.is_exiting).map(|status| status.layout);
    // Before `exec` is complete and after the process has ended, the environment reads as empty.
    let Some(before) = layout().filter(|[code, _]| *code != 0) else { return StartState::Unknown };
    let start = match fs::read(format!("/proc/{pid}/environ")) {
        _ if runs_as_other_user(pid) => StartState::OtherUser,
        Ok(environment) => match missing(&environment, expected) {
            names if names.is_empty() && is_isolated(pid) => StartState::Isolated,
            names => StartState::Without(names),
        },
        Err(error) if error.kind() == ErrorKind::PermissionDenied => StartState::Uninspectable,
        Err(_) => StartState::Unknown,
    };
    if layout() == Some(before) { start } else { StartState::Unknown }
}

fn runs_as_other_user(pid: u32) -> bool {
    let status = procfs::read(&format!("/proc/{pid}/status")).unwrap_or_default();
    let effective = status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().nth(1)?.parse().ok());
    effective.is_some_and(|user: u32| user != Uid::effective().as_raw())
}

fn is_isolated(pid: u32) -> bool {
    let [own, theirs] =
        ["self".to_owned(), pid.to_string()].map(|id| fs::read_link(format!("/proc/{id}/ns/user")).ok());
    let sees_us = fs::exists(format!("/proc/{pid}/root/proc/{}", std::process::id()));
    theirs.is_some_and(|theirs| Some(theirs) != own) || sees_us.is_ok_and(|sees_us| !sees_us)
}

fn missing(environment: &[u8], expected: &ExpectedVariables) -> Vec<&'static str> {
    let value = |name: &str| {
        environment.split(|byte| *byte == 0).find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    };
    let lacking = expected.iter().filter(|(name, text)| value(name).is_none_or(|is| memmem::find(is, text).is_none()));
    let mut names: Vec<_> = lacking.map(|(name, _)| *name).collect();
    names.dedup();
    names
}

/// Returns the files that the process has mapped as code.
pub fn files_of(pid: u32) -> Vec<String> {
    let maps = procfs::read(&format!("/proc/{pid}/maps")).unwrap_or_default();
    let code = maps.lines().filter(|line| line.split(' ').nth(1).is_some_and(|access| access.contains('x')));
    code.filter_map(|line| Some(line[line.find('/')?..].to_owned())).collect()
}

/// Returns the id that the kernel last gave to a process or thread.
pub fn last_id() -> Option<u32> {
    procfs::read("/proc/loadavg")?.split_whitespace().nth(4)?.parse().ok().filter(|id| *id > 0)
}
