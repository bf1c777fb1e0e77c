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
use gpuscope_engine::record::{self, Options, Update};

pub use flags::{Args, LaunchArgs};
pub use output::conclude;
pub use values::seconds;

use crate::{launching, message};

pub fn run((mut options, warnings): (Options, Vec<String>)) -> Result<ExitCode> {
    warnings.iter().for_each(message::warning);
    options.releases_standard_output = !options.output.as_ref().is_some_and(output::prints_reports);
    std::thread::scope(|scope| {
        let recorded = record::record(&options, |update| match update {
            // An export takes a while, and the program has to be looked after meanwhile.
            Update::Finished(summary) => {
                let summary = summary.clone();
                scope.spawn(move || output::conclude_beside_program(&summary));
            }
            other => launching::tell(other),
        });
        let (summary, program) = recorded?;
        summary::print(&summary, "stats");
        let ending = program.wait();
        output::grant_wishes(&summary);
        Ok(ending)
    })
    .map_or_else(launching::fail, |ending| Ok(launching::pass_on(ending)))
}
