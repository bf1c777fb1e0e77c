//! A progress bar for work that turns out to be long.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use gpuscope_engine::stats::Progress;
use indicatif::{ProgressBar, ProgressStyle};

const PATIENCE: Duration = Duration::from_millis(500);
const REFRESH: Duration = Duration::from_millis(100);

pub fn show<T>(label: &str, progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let earlier = progress.done();
    let (working, finished) = mpsc::channel::<()>();
    let still_working = move |wait| finished.recv_timeout(wait) == Err(RecvTimeoutError::Timeout);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if !still_working(PATIENCE) {
                return;
            }
            let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {elapsed}");
            let bar =
                ProgressBar::new(0).with_style(style.expect("the template is valid")).with_message(label.to_owned());
            while still_working(REFRESH) {
                bar.set_length(progress.planned() - earlier);
                bar.set_position(progress.done() - earlier);
            }
            bar.finish_and_clear();
        });
        let _working = working;
        work()
    })
}
