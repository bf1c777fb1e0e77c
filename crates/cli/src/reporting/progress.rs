//! Shows a progress bar on a terminal when work takes long.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gpuscope_engine::stats::Progress;
use indicatif::{ProgressBar, ProgressStyle};

/// Work that ends within this time shows no bar.
const SHOW_DELAY: Duration = Duration::from_millis(500);
const REFRESH_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `work`, and shows its `progress` on standard error if that is a terminal.
pub fn show<T>(label: &str, progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let done_before = progress.done();
    let (working, finished) = mpsc::channel::<()>();
    let still_working = move |wait| finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if !still_working(SHOW_DELAY) {
                return;
            }
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {elapsed}");
            let bar =
                ProgressBar::new(0).with_style(style.expect("the template is valid")).with_message(label.to_owned());
            while still_working(REFRESH_INTERVAL) {
                bar.set_length(progress.planned() - done_before);
                bar.set_position(progress.done() - done_before);
            }
            bar.finish_and_clear();
        });
        let _working = working;
        work()
    })
}
