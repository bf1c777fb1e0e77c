//! Inputs that must not take more time or memory than their job needs, or that pass a stated limit.

mod inputs;
mod names;
mod ranges;
mod rules;

use std::process::Command;

use crate::support::{Folder, Output, run};

/// Runs gpuscope in the folder, with 768 MiB of address space.
fn capped(folder: &Folder, args: &str) -> Output {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -v 786432 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_gpuscope")]);
    // Each thread takes address space, so their number must not depend on the machine.
    command.env("RAYON_NUM_THREADS", "2").env("MALLOC_ARENA_MAX", "1");
    run(command.args(args.split_whitespace()).current_dir(folder.path("")))
}

#[track_caller]
fn succeed_capped(folder: &Folder, args: &str) -> Output {
    let output = capped(folder, args);
    assert!(output.succeeded, "{args}: {}", output.stderr);
    output
}
