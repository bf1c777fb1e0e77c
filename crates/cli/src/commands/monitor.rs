//! `gpuscope monitor`, which watches a program for as long as it runs.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use gpuscope_engine::stats::readable::time;
use gpuscope_engine::{ConfigOptions, MonitorOptions, MonitorUpdate, RunOptions, Settings};

use super::profile::{ProgramFlags, seconds};
use crate::launching::{self, CUPTI_VARIABLE};
use crate::{advice, message, size};

/// The longest time that a flag takes, which is a year.
const MAX_SECONDS: u64 = 365 * 24 * 3600;
const MIN_DUMP_BYTES: u64 = 1 << 20;

/// The flags of `gpuscope monitor`.
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
#[command(mut_arg("session_new", |name| name.help("The name by which dump and shutdown find this run")))]
#[group(skip)]
pub struct Args {
    /// The folder for dumps and the summary. %h is the host, and %q{NAME} a variable
    #[arg(short, long, value_name = "FOLDER", default_value = "gpuscope-dumps")]
    output: PathBuf,

    /// How much of the timeline is kept for a dump
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = positive_seconds)]
    keep: Duration,

    /// The share of the program's time that monitoring may cost
    #[arg(long, value_name = "PERCENT", default_value = "2", value_parser = percentage)]
    overhead: f64,

    /// A step is slow from this many times the median step
    #[arg(long, value_name = "FACTOR", default_value = "2", value_parser = factor)]
    slow: f64,

    /// How long the program must make no progress before it counts as hung
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = positive_seconds)]
    hang_after: Duration,

    /// After three dumps in a row, write at most one in this time
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
    dump_interval: Duration,

    /// The limit of all dumps of this run together. Its oldest are deleted to stay within it
    #[arg(long, value_name = "SIZE", default_value = "2G", value_parser = dump_bytes)]
    max_size: u64,

    /// Serve metrics at /metrics, on loopback for a PORT alone, or at HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    prometheus: Option<SocketAddr>,

    /// A TOML file with families of kernels, which go before the built-in ones
    #[arg(long, value_name = "FILE")]
    families: Option<PathBuf>,

    /// Use this libcupti, in place of the one that a search finds
    #[arg(long, value_name = "FILE", env = CUPTI_VARIABLE)]
    cupti: Option<PathBuf>,

    #[command(flatten)]
    program: ProgramFlags,
}

fn positive_seconds(text: &str) -> Result<Duration, String> {
    let is_valid = |time: &Duration| !time.is_zero() && time.as_secs() <= MAX_SECONDS;
    Some(seconds(text)?).filter(is_valid).ok_or("use more than 0 seconds, and at most a year".into())
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let percent =
        text.trim_end_matches('%').trim().parse::<f64>().ok().filter(|percent| (0.1..=100.0).contains(percent));
    percent.map(|percent| percent / 100.0).ok_or("use a percentage from 0.1 to 100, such as 2 or 2%")
}

fn factor(text: &str) -> Result<f64, &'static str> {
    let factor = text.trim_end_matches('x').parse::<f64>().ok().filter(|factor| *factor > 1.0 && factor.is_finite());
    factor.ok_or("use a factor above 1, such as 1.5")
}

fn dump_bytes(text: &str) -> Result<u64, &'static str> {
    Some(size::parse(text)?).filter(|bytes| *bytes >= MIN_DUMP_BYTES).ok_or("use at least 1M")
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let on_loopback =
        text.strip_prefix(':').unwrap_or(text).parse().ok().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    on_loopback
        .or_else(|| text.to_socket_addrs().ok()?.next())
        .ok_or("use PORT or HOST:PORT, such as 9400 or 0.0.0.0:9400")
}

pub fn run(args: Args) -> Result<ExitCode> {
    let collector =
        Settings { cupti: args.cupti.as_deref().map(std::path::absolute).transpose()?, ..Settings::default() };
    let run = RunOptions { collector, releases_standard_output: true, ..RunOptions::default() };
    let options = MonitorOptions {
        run: args.program.complete(run, "monitor")?,
        folder: args.output,
        keep: args.keep,
        overhead: args.overhead,
        slow_factor: args.slow,
        hang_after: args.hang_after,
        dump_interval: args.dump_interval,
        max_dump_bytes: args.max_size,
        prometheus: args.prometheus,
    };
    let config = advice::load_config(ConfigOptions { families: args.families, ..ConfigOptions::default() })?;
    gpuscope_engine::monitor(&options, &config, show)
        .map_or_else(launching::report_failure, |exit| Ok(launching::exit_as_program(exit)))
}

fn show(update: MonitorUpdate) {
    match update {
        MonitorUpdate::Run(update) => launching::show_update(update),
        MonitorUpdate::Serving(address) => message::note(format_args!("serving http://{address}/metrics")),
        MonitorUpdate::NoProcessYet(waited) => message::warning(format_args!(
            "nothing is monitored yet, as no process has started CUDA in {}. If the program runs under sudo, ssh, `env -i` \
             or a container, gpuscope has to go inside that wrapper",
            time(waited.as_nanos() as f64)
        )),
        MonitorUpdate::Resumed(stall) => {
            message::note(format_args!("the program has gone on, after {}", time(stall.as_nanos() as f64)))
        }
        MonitorUpdate::Written { account, file } => {
            account.iter().for_each(message::note);
            match file {
                Ok(path) => message::note(format_args!("wrote {}", path.display())),
                Err(cause) => message::warning(format_args!("no file was written for that: {cause}")),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_alone_is_on_loopback() {
        let parsed = ["9400", ":9400", "0.0.0.0:9400", "[::1]:9400"].map(|text| address(text).unwrap().to_string());
        assert_eq!(parsed, ["127.0.0.1:9400", "127.0.0.1:9400", "0.0.0.0:9400", "[::1]:9400"]);
        assert!(["", "70000", "127.0.0.1"].map(address).iter().all(Result::is_err));
    }

    #[test]
    fn a_percentage_may_have_its_sign() {
        assert_eq!(["2", "2%", "0.5 %"].map(percentage), [Ok(0.02), Ok(0.02), Ok(0.005)]);
        assert!(["0", "0.02", "-1", "101", "nan"].map(percentage).iter().all(Result::is_err));
    }
}
