//! Shows the progress of a collection: one changing line on a terminal, and elsewhere a line for each launch.

use std::io::IsTerminal;

use gpuscope_engine::{CollectionNotice, CollectionUpdate, CounterProgress};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{launching, message};

/// Shows the progress and the messages of a counter collection.
pub struct ProgressDisplay {
    bar: Option<ProgressBar>,
    is_quiet: bool,
    /// Whether each launch gets a line when there is no terminal.
    lists_launches: bool,
    finished: u64,
    /// The number of launches that are wanted, where that is known.
    wanted: Option<u64>,
}

pub fn passes(count: u32) -> String {
    format!("{count} {}", if count == 1 { "pass" } else { "passes" })
}

impl ProgressDisplay {
    pub fn new(wanted: Option<u64>, is_quiet: bool, is_logged: bool) -> Self {
        let style = || ProgressStyle::with_template("{elapsed:>4} {prefix} {wide_msg}").expect("the template is valid");
        let has_bar = !is_quiet && !is_logged && std::io::stderr().is_terminal();
        Self {
            bar: has_bar.then(|| ProgressBar::no_length().with_style(style())),
            is_quiet,
            lists_launches: true,
            finished: 0,
            wanted,
        }
    }

    /// Returns a display that prints no line for each launch.
    pub fn brief() -> Self {
        let mut display = Self::new(None, false, false);
        display.lists_launches = false;
        display
    }

    pub fn show(&mut self, update: CollectionUpdate) {
        match (update, &self.bar) {
            (CollectionUpdate::Notice(notice), _) => self.show_notice(notice),
            (CollectionUpdate::Progress(_), _) if self.is_quiet => {}
            (CollectionUpdate::Progress(progress), _) => self.advance(progress),
            (CollectionUpdate::Run(update), Some(bar)) => bar.suspend(|| launching::show_update(update)),
            (CollectionUpdate::Run(update), None) => launching::show_update(update),
        }
    }

    /// Notices come before the launch, when the progress line has not been drawn yet.
    fn show_notice(&mut self, notice: CollectionNotice) {
        match notice {
            CollectionNotice::RangeRunsProgramAgain => message::note(
                "CUPTI cannot capture API calls, so --replay-mode range runs the program again for each pass, as \
                 app-range does",
            ),
            CollectionNotice::KernelFiltersIgnored => {
                message::warning("-k and --kernel-id are ignored, as a range is measured with all its kernels")
            }
            CollectionNotice::LaunchFiltersIgnored => message::warning(
                "-s, --launch-skip-before-match, --kernel-id and --filter-mode are ignored, as rotation measures each \
                 kernel once",
            ),
            CollectionNotice::NoCounters(cause) => {
                self.bar = None;
                message::warning(format_args!("kernels get no counters: {cause}"));
            }
        }
    }

    fn advance(&mut self, progress: &CounterProgress) {
        self.finished += u64::from(matches!(progress, CounterProgress::Finished { .. }));
        let left =
            self.wanted.map(|wanted| format!(", {} left", wanted.saturating_sub(self.finished))).unwrap_or_default();
        match (progress, &self.bar) {
            (CounterProgress::Run { pass, passes }, _) => {
                self.note(&format!("running the program again, for pass {} of {passes}", pass + 1))
            }
            (CounterProgress::Rerun { launches }, _) => self.note(&format!(
                "running the program again, to replay the kernels that did not repeat often enough ({launches})"
            )),
            (CounterProgress::Measuring { name, pass, passes: count }, Some(bar)) => {
                bar.set_prefix(format!("{} measured{left};", self.finished));
                bar.set_message(format!(
                    "{} left of {}",
                    passes(count.saturating_sub(*pass)),
                    message::printable(name)
                ));
            }
            (CounterProgress::Finished { name, passes: count }, None) if self.lists_launches => {
                let how = if *count == 0 { "without counters".to_owned() } else { format!("in {}", passes(*count)) };
                message::note(format_args!("measured launch {}, {name}, {how}{left}", self.finished - 1));
            }
            (CounterProgress::Measuring { .. }, None) | (CounterProgress::Finished { .. }, _) => {}
        }
    }

    fn note(&self, text: &str) {
        self.bar.as_ref().map_or_else(|| message::note(text), |bar| bar.suspend(|| message::note(text)));
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
