//! `gpuscope shims` creates links named `nsys` and `ncu` that run gpuscope.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::drop_in::TOOLS;
use crate::launching::shell_word;
use crate::message;

/// The arguments of `gpuscope shims`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to put the links. It is made if it is missing
    folder: PathBuf,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let executable = crate::executable::own_program()?;
    let folder = std::path::absolute(&args.folder)?;
    let links = TOOLS.map(|tool| folder.join(tool));
    for link in &links {
        let is_ours = link.read_link().is_ok_and(|target| target == executable || target.ends_with("gpuscope"));
        ensure!(is_ours || link.symlink_metadata().is_err(), "{} exists, and is no link to gpuscope", link.display());
    }
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for link in &links {
        _ = std::fs::remove_file(link);
        symlink(&executable, link).with_context(|| format!("cannot make {}", link.display()))?;
    }
    message::note(format_args!(
        "made nsys and ncu; to use them: export PATH={}:\"$PATH\"",
        shell_word(&folder.to_string_lossy())
    ));
    Ok(ExitCode::SUCCESS)
}
