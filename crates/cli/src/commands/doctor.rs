//! `gpuscope doctor`, which checks that this machine can record.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use gpuscope_engine::doctor::{self, CheckStatus};

use crate::message;
use crate::table::TerminalInfo;

/// The flags of `gpuscope doctor`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Check this libcupti, in place of the one that a search finds
    #[arg(long, value_name = "FILE", env = crate::launching::CUPTI_VARIABLE)]
    cupti: Option<PathBuf>,

    /// Be the program that the check records
    #[arg(long, hide = true)]
    trial: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.trial {
        doctor::run_trial()?;
        return Ok(ExitCode::SUCCESS);
    }
    let program = crate::own_program().context("cannot find the gpuscope executable")?;
    let cupti = args.cupti.map(std::path::absolute).transpose()?;
    let checks = doctor::run_checks((program.into(), vec!["doctor".into(), "--trial".into()]), cupti);

    let mut out = std::io::stdout().lock();
    for check in &checks {
        let status = match check.status {
            CheckStatus::Good => "ok",
            CheckStatus::Warning => "warning",
            CheckStatus::Failed => "FAILED",
        };
        let heading = format!("{status:<9}{:<13}", check.subject);
        let width = TerminalInfo::stdout().width.unwrap_or(usize::MAX);
        let finding = message::wrap(&message::printable(&check.finding), &" ".repeat(heading.len()), width);
        writeln!(out, "{heading}{}", finding.trim())?;
    }
    Ok(if checks.iter().any(|check| check.status == CheckStatus::Failed) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
