//! The grouping of calls that the MPI reports share.

use std::collections::BTreeMap;

use gpuscope_model::StringId;
use gpuscope_model::tables::mpi_call;

use crate::summary::{Groups, Summary};
use crate::{Cell, Column, RequiredData, Unit, cells};

pub(crate) const CALLS: RequiredData = RequiredData { what: "MPI calls", any_of: &[mpi_call::TABLE] };

pub(crate) const FUNCTION: Column = Column::new("Name", Unit::None, "The MPI function");

/// The text of the Source column, and the function.
pub(crate) type CallKey = (&'static str, Option<StringId>);

/// Values by key, of which some may be unknown: the time of a call that never returned, or an unrecorded size.
#[derive(Default)]
pub(crate) struct CallValues {
    known: Groups<CallKey>,
    unknown: Vec<CallKey>,
}

impl FromIterator<(CallKey, Option<i64>)> for CallValues {
    fn from_iter<I: IntoIterator<Item = (CallKey, Option<i64>)>>(values: I) -> Self {
        let mut samples = Self::default();
        for (key, value) in values {
            match value {
                Some(value) => samples.known.add(key, value),
                None => samples.unknown.push(key),
            }
        }
        samples
    }
}

/// The count and statistics of one group of calls. Unknown values are counted, but have no part in the statistics.
#[derive(Default)]
pub(crate) struct CallSummary {
    pub count: usize,
    known: Option<Summary>,
}

impl CallSummary {
    /// Makes one summary for each key, in the order of the keys.
    pub fn of(parts: Vec<CallValues>) -> Vec<(CallKey, Self)> {
        let mut summaries: BTreeMap<CallKey, Self> = BTreeMap::new();
        for key in parts.iter().flat_map(|part| &part.unknown) {
            summaries.entry(*key).or_default().count += 1;
        }
        for (key, summary) in Groups::merge(parts.into_iter().map(|part| part.known)).summarize() {
            let summary_of_calls = summaries.entry(key).or_default();
            *summary_of_calls = Self { count: summary_of_calls.count + summary.count, known: Some(summary) };
        }
        summaries.into_iter().collect()
    }

    pub fn total(&self) -> Option<i64> {
        self.known.map(|summary| summary.total)
    }

    /// The total, the count, and the cells of [`spread_columns`](crate::summary::spread_columns).
    pub fn cells<'a>(&self) -> impl Iterator<Item = Cell<'a>> + use<'a> {
        let nothing = [Cell::Null, Cell::Null, Cell::Null, Cell::Null, Cell::from(0.0)];
        cells![self.total(), self.count].into_iter().chain(self.known.map_or(nothing, |summary| summary.spread()))
    }
}
