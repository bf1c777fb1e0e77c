//! Writes the log messages that `GPUSCOPE_LOG` selects to the program's standard error.

use log::{LevelFilter, Log, Metadata, Record};

/// Uses `env_logger` only as the filter. Its writer takes a lock, which a forked child could inherit held.
struct LockFreeLogger(env_logger::Logger);

impl Log for LockFreeLogger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.0.enabled(metadata)
    }

    fn log(&self, record: &Record) {
        if self.0.matches(record) {
            let line =
                format!("[{} {} pid {}] {}\n", record.level(), record.target(), std::process::id(), record.args());
            // SAFETY: the pointer and the length describe the line. One write keeps the lines of processes apart.
            unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
        }
    }

    fn flush(&self) {}
}

/// Installs the logger, which a forked child inherits.
///
/// This reads the environment, so it must run inside a call of the program and never on the background thread.
pub fn init() {
    let filter = env_logger::Logger::from_env(env_logger::Env::new().filter_or("GPUSCOPE_LOG", "off"));
    let level = filter.filter();
    if level != LevelFilter::Off && log::set_boxed_logger(Box::new(LockFreeLogger(filter))).is_ok() {
        log::set_max_level(level);
    }
}
