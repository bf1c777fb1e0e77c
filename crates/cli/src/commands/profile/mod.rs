//! `gpuscope profile` and `launch`, and the commands that control such a run from another shell.

mod flags;
mod nsys_only;
mod output;
mod program;
pub mod remote;
mod sources;
mod summary;
mod values;

use std::process::ExitCode;

use anyhow::Result;
use gpuscope_engine::{ProfileOptions, RecordingStart, RunUpdate};

pub use flags::{Args, LaunchArgs};
pub use output::finish_report;
pub use program::ProgramFlags;
pub use values::seconds;

use crate::{launching, message};

/// Records a program, and ends as the program did.
pub fn run((mut options, warnings): (ProfileOptions, Vec<String>)) -> Result<ExitCode> {
    warnings.iter().for_each(message::warning);
    options.run.releases_standard_output = match &options.start {
        RecordingStart::Scheduled { destination, .. } => !destination.post_actions.print_stats,
        RecordingStart::OnRequest { .. } => true,
    };
    std::thread::scope(|scope| {
        let recorded = gpuscope_engine::profile(options, |update| match update {
            // An export takes a while, and the program has to be supervised meanwhile.
            RunUpdate::Finished(summary) => {
                let summary = summary.clone();
                scope.spawn(move || output::finish_report_beside_program(&summary));
            }
            other => launching::show_update(other),
        });
        let (summary, program) = recorded?;
        summary::print(&summary, "stats");
        let exit = program.wait();
        output::run_post_actions(&summary);
        Ok(exit)
    })
    .map_or_else(launching::report_failure, |exit| Ok(launching::exit_as_program(exit)))
}
