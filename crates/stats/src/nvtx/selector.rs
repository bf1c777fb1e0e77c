//! Picks one range by name, to filter by.

use std::convert::Infallible;
use std::str::FromStr;

use gpuscope_model::Trace;

use super::{NvtxRange, NvtxRanges};
use crate::{Error, Result, TimeWindow, View, ViewFilter};

/// The choice of one range as `TEXT[@DOMAIN][/INDEX]`, where the index counts the ranges of that name from zero, by
/// their start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RangeSelector {
    name: String,
    index: usize,
}

impl FromStr for RangeSelector {
    type Err = Infallible;

    fn from_str(text: &str) -> std::result::Result<Self, Infallible> {
        let indexed = text.rsplit_once('/').and_then(|(name, index)| Some((name, index.parse().ok()?)));
        let (name, index) = indexed.unwrap_or((text, 0));
        Ok(Self { name: name.to_owned(), index })
    }
}

impl RangeSelector {
    /// Narrows a filter to the range's time and process. As in nsys, a range on any thread but the main one also
    /// narrows it to that thread.
    pub fn narrow(&self, trace: &dyn Trace, filter: ViewFilter) -> Result<ViewFilter> {
        let filter = ViewFilter { window: TimeWindow::ALL, ..filter };
        let NvtxRange { start, end, thread, .. } = self.find(&View::new(trace, filter.clone()))?;
        let only_thread = (thread.tid() != thread.pid()).then_some(thread);
        Ok(ViewFilter { window: TimeWindow { start, end }, pids: vec![thread.pid()], thread: only_thread, ..filter })
    }

    fn find(&self, view: &View) -> Result<NvtxRange> {
        let ranges = NvtxRanges::load(view)?;
        let named = ranges
            .all
            .iter()
            .map(|range| (range, ranges.label(range.label)))
            .filter_map(|(range, label)| Some((range, self.name.strip_prefix(label.text()?)?, label.domain())));
        let is_match = |rest: &str, domain: &str| {
            if domain.is_empty() { rest.is_empty() } else { rest.strip_prefix('@') == Some(domain) }
        };
        let mut matches: Vec<_> = named.clone().filter(|(_, rest, domain)| is_match(rest, domain)).collect();
        matches.sort_by_key(|(range, ..)| range.start);
        if let Some((range, ..)) = matches.get(self.index) {
            return Ok(**range);
        }

        let name = &self.name;
        Err(Error::NoSuchRange(match (matches.len(), named.into_iter().find(|(_, rest, _)| rest.is_empty())) {
            (0, Some((.., domain))) => {
                format!("no NVTX range '{name}' is in the default domain; try '{name}@{domain}'")
            }
            (0, None) => format!("no NVTX range is called '{name}'; the report nvtx_sum lists them"),
            (count, _) => format!("the NVTX ranges called '{name}' have the indices 0 to {}", count - 1),
        }))
    }
}
