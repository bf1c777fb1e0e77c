//! `gpuscope start`, `stop`, `cancel`, `dump`, `shutdown` and `sessions list`, which control a run from another shell.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use gpuscope_engine::{
    CaptureRangeEnd, ControlReply, ControlRequest, TriggeredCapture, list_sessions, running_sessions, send_request,
    start_request,
};

use super::nsys_only::NotAtStart;
use super::output::{self, OutputFlags};
use super::values::{self, KillSignal};
use crate::callbacks;
use crate::ignored::{self, IgnoredFlags};
use crate::launching::shell_word;
use crate::message::{self, printable};
use crate::switch::Switch;

/// The flag that chooses a run.
#[derive(Debug, clap::Args)]
pub struct SessionArgs {
    /// The run, by its name or its ID in `gpuscope sessions list`. It can be left out if there is only one
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
}

/// The flags of `gpuscope start`.
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct StartArgs {
    #[command(flatten)]
    target: SessionArgs,

    /// Record only from cudaProfilerStart to cudaProfilerStop, or inside the NVTX range of `launch -p`
    #[arg(short, long, value_name = "TRIGGER", default_value = "none", ignore_case = true,
          value_parser = ["none", "cudaProfilerApi", "nvtx"])]
    capture_range: String,

    /// What the end of a capture range does: stop, stop-shutdown, repeat[:N] or repeat-shutdown:N
    #[arg(long, value_name = "ACTION", default_value = "stop", value_parser = values::range_end)]
    capture_range_end: CaptureRangeEnd,

    #[command(flatten)]
    output: OutputFlags,

    #[command(flatten)]
    ignored: IgnoredFlags<NotAtStart>,
}

/// The flags of `gpuscope shutdown`.
#[derive(Debug, clap::Args)]
pub struct ShutdownArgs {
    #[command(flatten)]
    target: SessionArgs,

    /// The signal that the program gets, or none to leave it running
    #[arg(long, value_name = "SIGNAL", default_value = "sigterm", value_parser = values::kill)]
    kill: KillSignal,
}

/// The subcommands of `gpuscope sessions`.
#[derive(Debug, clap::Subcommand)]
pub enum Sessions {
    /// List your runs on this machine
    List {
        #[arg(short = 'p', long, switch = true, help = "Print the headings")]
        show_header: bool,
        /// Print a table, or a JSON array
        #[arg(short = 'f', long, value_name = "FORMAT", default_value = "plain", value_parser = ["plain", "json"])]
        output_format: String,
    },
}

impl SessionArgs {
    fn name(&self) -> Result<String> {
        let names = list_sessions().unwrap_or_default();
        let by_id = |id: &str| running_sessions().ok()?.into_iter().find(|(_, run)| run.pid.to_string() == id);
        match (&self.session, names.as_slice()) {
            (Some(name), _) if names.contains(name) => Ok(name.clone()),
            (Some(id), _) => Ok(by_id(id).map_or_else(|| id.clone(), |(name, _)| name)),
            (None, [only]) => Ok(only.clone()),
            (None, []) => {
                bail!("you have no run on this machine; start one with `gpuscope launch` or `gpuscope monitor`")
            }
            (None, _) => bail!("choose a run with --session: {}", names.join(", ")),
        }
    }

    /// Sends a request, and prints what the reply says of a finished report. Returns the session's name and the reply.
    fn send(&self, request: &ControlRequest) -> Result<(String, ControlReply)> {
        let name = self.name()?;
        let reply = send_request(&name, request).map_err(|cause| match cause.kind() {
            ErrorKind::ConnectionRefused => {
                anyhow!("you have no run named `{name}`; `gpuscope sessions list` shows yours")
            }
            ErrorKind::WouldBlock => anyhow!("the run `{name}` does not answer; it may be suspended"),
            ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                anyhow!("the run `{name}` ended before it answered")
            }
            _ => anyhow!("the run `{name}` refused: {cause}"),
        })?;
        let _ = callbacks::SESSION.set(name.clone());
        reply.warnings.iter().for_each(message::warning);
        reply.finished.iter().for_each(|summary| output::finish_report(summary, "stats"));
        Ok((name, reply))
    }

    pub fn request(&self, request: &ControlRequest) -> Result<ExitCode> {
        self.send(request).map(|_| ExitCode::SUCCESS)
    }
}

pub fn start(args: &StartArgs) -> Result<ExitCode> {
    args.output.warnings().iter().for_each(message::warning);
    for flag in args.ignored.flags() {
        let is_for_launch = ["--sample", "--cpuctxsw", "--sampling-frequency", "--syscall"].contains(&flag.as_str());
        message::warning(if is_for_launch {
            format!("{flag} is ignored here; give it to `launch`")
        } else {
            ignored::warning(&flag)
        });
    }
    let CaptureRangeEnd { ignored, max_windows: windows, shuts_down } = args.capture_range_end;
    if ignored {
        bail!("--capture-range-end none is for `profile`; here, use repeat");
    }
    let by_nvtx = args.capture_range.eq_ignore_ascii_case("nvtx");
    let triggered =
        (!args.capture_range.eq_ignore_ascii_case("none")).then_some(TriggeredCapture { windows, by_nvtx, shuts_down });
    let (name, reply) = args.target.send(&start_request(args.output.destination(), triggered)?)?;
    let path = reply.path.unwrap_or_default();
    let name = shell_word(&name);
    message::note(format_args!("recording to {}; end it with: gpuscope stop --session {name}", path.display()));
    Ok(ExitCode::SUCCESS)
}

/// Prints the account of the dump, and then its path alone on standard output.
pub fn dump(target: &SessionArgs) -> Result<ExitCode> {
    let (_, reply) = target.send(&ControlRequest::Dump)?;
    reply.account.iter().skip(1).for_each(message::note);
    writeln!(io::stdout(), "{}", printable(&reply.path.unwrap_or_default().to_string_lossy()))?;
    Ok(ExitCode::SUCCESS)
}

pub fn shut_down(args: &ShutdownArgs) -> Result<ExitCode> {
    args.target.request(&ControlRequest::ShutDown { kill: args.kill.0 })
}

pub fn sessions(Sessions::List { show_header, output_format }: &Sessions) -> Result<ExitCode> {
    let running = running_sessions().context("cannot list the sockets in /proc/net/unix")?;
    let rows =
        running.into_iter().map(|(name, ControlReply { pid, command, age, is_capturing, is_monitor, path, .. })| {
            let state = if is_monitor {
                "Monitoring"
            } else if is_capturing {
                "Collection"
            } else if path.is_some() {
                "Waiting"
            } else {
                "Launched"
            };
            let time = format!("{:02}:{:02}", age.as_secs() / 60, age.as_secs() % 60);
            [pid.to_string(), time, state.to_owned(), name, command]
        });
    let mut out = io::stdout().lock();
    if output_format == "json" {
        // All keys but `command` are nsys's. Each session here has launched one program, and is the user's own.
        let objects = rows.map(|[id, duration, state, name, command]| {
            serde_json::json!({
                "id": id, "duration": duration, "state": state, "launch": "1", "name": name, "accessible": true,
                "command": command,
            })
        });
        writeln!(out, "{}", serde_json::Value::from_iter(objects))?;
        return Ok(ExitCode::SUCCESS);
    }
    let header = show_header.then(|| ["ID", "TIME", "STATE", "NAME", "COMMAND"].map(str::to_owned));
    for [id, time, state, name, command] in header.into_iter().chain(rows) {
        writeln!(out, "{id:>8} {time:>9}  {state:<10} {:<20} {}", printable(&name), printable(&command))?;
    }
    Ok(ExitCode::SUCCESS)
}
