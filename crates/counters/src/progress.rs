//! The events of a collection that its caller is told of.

use gpuscope_record::RunUpdate;

/// An event of a collection.
#[derive(Debug)]
pub enum CollectUpdate<'a> {
    /// An event that any run can have.
    Run(RunUpdate<'a>),
    Progress(&'a CounterProgress),
}

/// A step of a collection, for a progress display.
#[derive(Clone, Debug)]
pub enum CounterProgress {
    /// The program starts again, for pass `pass` of `passes`. Passes count from zero.
    Run { pass: u32, passes: u32 },
    /// The program starts again, to replay this many launches that rotation did not measure.
    Rerun { launches: usize },
    /// A launch is in pass `pass` of `passes`.
    Measuring { name: String, pass: u32, passes: u32 },
    /// A launch is in the report, with the next launch id.
    Finished { name: String, passes: u32 },
}
