//! One event of XLA's profiler, from either form of its trace.

use std::borrow::Cow;

/// The value of a stat.
#[derive(Clone, Debug)]
pub(super) enum Stat<'a> {
    Integer(i64),
    Text(Cow<'a, str>),
}

impl Stat<'_> {
    /// The value as a number. Trace JSON writes numbers as text, and an id that is not to be shown as one begins with `$$`.
    pub fn integer(&self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(*value),
            Self::Text(text) => text.trim_start_matches('$').parse::<i128>().ok().map(|value| value as i64),
        }
    }
}

/// Stats by name. Of several with one name, the first counts.
#[derive(Debug, Default)]
pub(super) struct Stats<'a>(pub Vec<(&'a str, Stat<'a>)>);

impl Stats<'_> {
    fn get(&self, name: &str) -> Option<&Stat<'_>> {
        self.0.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, stat)| stat)
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.get(name)?.integer()
    }

    /// An id, of which the tables keep 32 bits.
    pub fn id(&self, name: &str) -> Option<u32> {
        self.integer(name).map(|id| id as u32)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Stat::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }
}

/// An interval on a line, or an instant.
#[derive(Debug)]
pub(super) struct XlaEvent<'a> {
    pub name: &'a str,
    /// The start and duration, in nanoseconds.
    pub times: (i64, i64),
    pub stats: Stats<'a>,
}

/// One field of a stat such as `regs:32 grid:2,66,1 block:384,1,1`.
pub(super) fn detail<'d>(details: &'d str, key: &str) -> Option<&'d str> {
    details.split_whitespace().find_map(|field| field.strip_prefix(key)?.strip_prefix(':'))
}

/// What the name of a plane says that it records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plane {
    Host,
    Gpu(u32),
    /// A device that gpuscope does not understand, such as a TPU.
    OtherDevice,
    Other,
}

impl Plane {
    /// Parses a name such as `/device:GPU:0`. Trace JSON can have the host's name before it, and a description after it.
    pub fn of(name: &str) -> Self {
        let Some(path) = name.split(' ').find(|word| word.starts_with('/')) else { return Self::Other };
        match path.strip_prefix("/device:GPU:").and_then(|number| number.parse().ok()) {
            Some(device) => Self::Gpu(device),
            None if path.starts_with("/device:") && !path.starts_with("/device:CPU") => Self::OtherDevice,
            None if path.starts_with("/host:") => Self::Host,
            None => Self::Other,
        }
    }
}

/// The stream of a line such as `Stream #14(Memset,Compute)`. A GPU's other lines only sum up the events of its streams.
pub(super) fn stream_of(line: &str) -> Option<u32> {
    let digits = line.strip_prefix("Stream #")?.split('(').next()?;
    digits.trim().parse::<i128>().ok().map(|id| id as u32)
}
