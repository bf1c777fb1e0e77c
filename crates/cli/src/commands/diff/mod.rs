//! `gpuscope diff`

mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use gpuscope_engine::documents::comparison;
use gpuscope_engine::kernel::diff::{Comparison, Difference, Kind, Pair, Verdict};
use gpuscope_engine::kernel::rules::Rulebook;
use gpuscope_engine::kernel::section::Library;
use gpuscope_engine::read_side;

use crate::page::Page;
use crate::reporting::describe_loss;
use crate::table::{Format, Shape, shorten};
use crate::{advice, message};

/// 1 is for errors, and 2 for wrong flags.
const REGRESSED: u8 = 3;
const MOST_NAMED: usize = 10;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The earlier report: a timeline or counters of kernels, in any format
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Take two kernels for the same, whatever their shapes. Each is a name or regex:EXPRESSION
    #[arg(long, value_name = "BEFORE=AFTER")]
    pair: Vec<Pair>,
    /// Exit with 3 if a kernel, or all together, got slower by more than this and more than the noise
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// Also show what did not change
    #[arg(long)]
    all: bool,
    /// column, table, csv, tsv or json
    #[arg(short, long, default_value = "column")]
    format: Format,
    /// In CSV and TSV, put no apostrophe before text that starts with =, +, - or @
    #[arg(long)]
    raw_text: bool,
    /// Add the rules in this folder's .rhai files
    #[arg(long, value_name = "FOLDER")]
    rule_folder: Vec<PathBuf>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|number: &f64| (0.0..f64::INFINITY).contains(number)).ok_or("it must be a number from 0 up")
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    let mut rules = Rulebook::load(&Library::load(&[])?, &args.rule_folder)?;
    let mut read = |path: &PathBuf| -> Result<_> {
        let (side, loss) = read_side(path, &mut rules)?;
        describe_loss(&loss).iter().for_each(|loss| message::warning(format_args!("{}: {loss}", path.display())));
        Ok(side)
    };
    let comparison = Comparison::new(read(&args.before)?, read(&args.after)?, &args.pair)?;
    advice::warn_of_failures(&mut rules);
    comparison.caveats.iter().for_each(message::warning);

    args.format.raw_text = args.raw_text;
    let mut page = Page::new(None);
    let printed = match args.format.shape {
        Shape::Json => page.json(&comparison::document(&comparison)),
        Shape::Column | Shape::Table => text::print(&comparison, args.all, args.format, &mut page),
        _ => page.typed_table(0, &text::records(&comparison), args.format, &[]),
    };
    let printed = printed.and_then(|()| page.flush());
    // A closed pipe must not hide a regression.
    if args.fail_above.is_some_and(|limit| tell_regressions(&comparison, limit)) {
        return Ok(ExitCode::from(REGRESSED));
    }
    Ok(printed.map(|()| ExitCode::SUCCESS)?)
}

/// Returns whether there were any.
fn tell_regressions(comparison: &Comparison, limit: f64) -> bool {
    let kernels = comparison.changes.iter().filter(|change| change.item().kind == Kind::Kernel);
    let kernels = kernels.filter_map(|change| Some((shorten(&change.item().name, 80), change.difference()?)));
    let all = [("all kernels together".to_owned(), comparison.kernel_time.1)].into_iter().chain(kernels);
    let is_over = |(_, found): &(_, Difference)| found.verdict == Verdict::Slower && 100.0 * found.change > limit;
    let over: Vec<_> = all.filter(is_over).collect();
    for (name, difference) in over.iter().take(MOST_NAMED) {
        message::error(format_args!("{name}: {} is over the limit of {limit}%", text::signed(difference.change)));
    }
    if over.len() > MOST_NAMED {
        message::error(format_args!("{} more are over the limit", over.len() - MOST_NAMED));
    }
    !over.is_empty()
}
