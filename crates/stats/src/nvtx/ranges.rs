//! Reads the ranges among the NVTX events.

use std::sync::OnceLock;

use gpuscope_model::codes::{nvtx_category, nvtx_event};
use gpuscope_model::tables::nvtx;
use gpuscope_model::{Batch, ProcessId, Strings, ThreadId};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::origin::find_annotations;
use crate::numbering::Numbering;
use crate::summary::{CHUNK, Groups, Summary};
use crate::{Events, Result, View};

/// How a range was opened and closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RangeStyle {
    PushPop,
    StartEnd,
}

impl RangeStyle {
    fn of(event_type: u32) -> Option<Self> {
        match event_type {
            nvtx_event::PUSH_POP_RANGE | nvtx_event::TEXT_FILE_PUSH_POP_RANGE => Some(Self::PushPop),
            nvtx_event::START_END_RANGE | nvtx_event::TEXT_FILE_START_END_RANGE => Some(Self::StartEnd),
            _ => None,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PushPop => "PushPop",
            Self::StartEnd => "StartEnd",
        }
    }
}

/// One NVTX range on the host.
#[derive(Clone, Copy, Debug)]
pub struct NvtxRange {
    pub start: i64,
    pub end: i64,
    pub thread: ThreadId,
    /// The position of the range among all NVTX events, from one.
    pub id: u32,
    /// The number to pass to [`NvtxRanges::label`]. Equal labels may have different numbers.
    pub label: u32,
    pub style: RangeStyle,
    pub ends_on_another_thread: bool,
}

impl NvtxRange {
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }
}

/// The domain and text of a range.
#[derive(Debug)]
pub struct RangeLabel {
    /// The name in the form `DOMAIN:TEXT`.
    pub name: String,
    domain_len: usize,
    has_text: bool,
    /// The importer knows that the range is an operator, or another of a framework's own.
    pub(super) is_of_framework: bool,
}

impl RangeLabel {
    fn new(domain: &str, text: Option<&str>, is_of_framework: bool) -> Self {
        Self {
            name: [domain, text.unwrap_or_default()].join(":"),
            domain_len: domain.len(),
            has_text: text.is_some(),
            is_of_framework,
        }
    }

    /// The name of the domain, which is empty for the default domain.
    pub fn domain(&self) -> &str {
        &self.name[..self.domain_len]
    }

    pub fn text(&self) -> Option<&str> {
        self.has_text.then(|| &self.name[self.domain_len + 1..])
    }
}

/// The NVTX ranges of a trace, and the labels that they share.
#[derive(Debug, Default)]
pub struct NvtxRanges {
    /// The ranges, in stored order.
    pub all: Vec<NvtxRange>,
    labels: Vec<RangeLabel>,
    /// For each label, whether the program itself gave it.
    annotations: OnceLock<Vec<bool>>,
}

/// The columns that say what an event is and what it is called.
const NAMING_COLUMNS: [&str; 5] =
    [nvtx::EVENT_TYPE.name, nvtx::THREAD.name, nvtx::DOMAIN.name, nvtx::TEXT.name, nvtx::REGISTERED_TEXT.name];

type Domains = FxHashMap<(ProcessId, i64), String>;

impl NvtxRanges {
    /// Loads the ranges. One that was never closed ends with the trace, and is counted in the view.
    pub fn load(view: &View) -> Result<Self> {
        let strings = view.strings()?;
        let (domains, has_open_range) = find_domains_and_open_ranges(view, strings)?;
        let stated_end = view.stated_end()?;
        let end = if has_open_range { view.end()? } else { i64::MIN };
        let columns = [&NAMING_COLUMNS[..], &[nvtx::END_THREAD.name, nvtx::CATEGORY.name]].concat();
        let parts = view.scan_open_ended(nvtx::TABLE, &columns, end, |events| {
            // nsys closes an open range itself, at the very end of the recording.
            let (types, durations) = (events.column(nvtx::EVENT_TYPE), events.column(nvtx::DURATION));
            let ranges = events.iter().filter(|event| RangeStyle::of(types.value(event.row)).is_some());
            let unclosed = ranges.filter(|range| durations.get(range.row).is_none() || Some(range.end) == stated_end);
            (Self::of_part(events, &domains, strings), events.len(), unclosed.count())
        })?;
        view.note_unclosed_ranges(nvtx::TABLE, parts.iter().map(|(_, _, unclosed)| unclosed).sum());

        let mut ranges = Self::default();
        let mut earlier_rows = 0;
        for (part, rows, _) in parts {
            let earlier_labels = ranges.labels.len() as u32;
            let renumber = |range: NvtxRange| NvtxRange {
                id: earlier_rows + range.id,
                label: earlier_labels + range.label,
                ..range
            };
            ranges.all.extend(part.all.into_iter().map(renumber));
            ranges.labels.extend(part.labels);
            earlier_rows += rows as u32;
        }
        Ok(ranges)
    }

    /// Loads only the ranges that one thread both opens and closes, as no others can contain that thread's calls.
    pub fn load_within_threads(view: &View) -> Result<Self> {
        let mut ranges = Self::load(view)?;
        ranges.all.retain(|range| !range.ends_on_another_thread);
        Ok(ranges)
    }

    pub fn label(&self, label: u32) -> &RangeLabel {
        &self.labels[label as usize]
    }

    pub fn name(&self, range: &NvtxRange) -> &str {
        &self.label(range.label).name
    }

    /// The name of a range without its domain.
    pub fn text(&self, range: &NvtxRange) -> &str {
        self.label(range.label).text().unwrap_or_default()
    }

    /// Whether the program marked this range itself. Operators, autograd nodes, the names of `emit_nvtx` and the ranges
    /// of libraries are no annotations, and so never phases or steps.
    pub fn is_annotation(&self, range: &NvtxRange) -> bool {
        self.annotations.get_or_init(|| find_annotations(&self.labels))[range.label as usize]
    }

    /// The distinct names in order, and for each label the index of its name among them.
    pub fn sorted_names(&self) -> (Vec<String>, Vec<u32>) {
        let mut names = Vec::from_iter(self.labels.iter().map(|label| label.name.as_str()));
        names.sort_unstable();
        names.dedup();
        let indices = self.labels.iter().map(|label| names.partition_point(|name| **name < *label.name) as u32);
        (names.iter().map(|name| (*name).to_owned()).collect(), indices.collect())
    }

    /// The durations of the ranges of some styles, by name and style.
    pub fn durations(&self, styles: &[RangeStyle]) -> Groups<(String, RangeStyle)> {
        let parts = self.all.par_chunks(CHUNK).map(|ranges| {
            let wanted = ranges.iter().filter(|range| styles.contains(&range.style));
            wanted.map(|range| ((range.label, range.style), range.duration())).collect()
        });
        Groups::merge(parts.collect::<Vec<_>>()).rekey(|(label, style)| (self.label(label).name.clone(), style))
    }

    fn of_part(events: &Events, domains: &Domains, strings: &Strings) -> Self {
        let (types, domain_ids) = (events.column(nvtx::EVENT_TYPE), events.column(nvtx::DOMAIN));
        let (threads, end_threads) = (events.column(nvtx::THREAD), events.column(nvtx::END_THREAD));
        let text = text_reader(events, strings);
        let categories = events.column(nvtx::CATEGORY);
        let is_of_framework = |row| matches!(categories.value(row), nvtx_category::OPERATOR | nvtx_category::FRAMEWORK);
        let mut labels = Numbering::default();
        let all = events.iter().filter_map(|event| {
            let style = RangeStyle::of(types.value(event.row))?;
            let thread = threads.value(event.row);
            Some(NvtxRange {
                start: event.start,
                end: event.end,
                thread,
                id: event.row as u32 + 1,
                label: labels.number((
                    (thread.process(), domain_ids.value(event.row)),
                    text(event.row),
                    is_of_framework(event.row),
                )),
                style,
                ends_on_another_thread: end_threads.get(event.row).is_some_and(|end_thread| end_thread != thread),
            })
        });
        let label = |(domain, text, is_of_framework)| {
            RangeLabel::new(domains.get(&domain).map_or("", String::as_str), text, is_of_framework)
        };
        Self { all: all.collect(), labels: labels.into_keys().into_iter().map(label).collect(), ..Self::default() }
    }
}

/// The durations of NVTX ranges on the host, summarized by name and style.
///
/// A name is `DOMAIN:TEXT`, so one in the default domain starts with a colon.
pub fn range_summaries(view: &View) -> Result<Vec<((String, RangeStyle), Summary)>> {
    Ok(NvtxRanges::load(view)?.durations(&[RangeStyle::PushPop, RangeStyle::StartEnd]).summarize())
}

/// Replaces each number in a name with `#`.
pub fn without_numbers(name: &str) -> String {
    let mut pattern = String::new();
    for c in name.chars().map(|c| if c.is_ascii_digit() { '#' } else { c }) {
        if c != '#' || !pattern.ends_with('#') {
            pattern.push(c);
        }
    }
    pattern
}

fn text_reader<'a>(events: &'a Batch, strings: &'a Strings) -> impl Fn(usize) -> Option<&'a str> {
    let (texts, registered) = (events.text(nvtx::TEXT), events.column(nvtx::REGISTERED_TEXT));
    move |row| registered.get(row).and_then(|id| strings.get(id)).or_else(|| texts.get(row))
}

/// Finds the names of the domains, which no filter may hide, and whether any range is open.
fn find_domains_and_open_ranges(view: &View, strings: &Strings) -> Result<(Domains, bool)> {
    let columns = [&NAMING_COLUMNS[..], &[nvtx::DURATION.name]].concat();
    let parts = view.trace().map_batches(nvtx::TABLE, &columns, |events| {
        let (types, durations) = (events.column(nvtx::EVENT_TYPE), events.column(nvtx::DURATION));
        let (threads, ids) = (events.column(nvtx::THREAD), events.column(nvtx::DOMAIN));
        let text = text_reader(&events, strings);
        let creations = (0..events.len()).filter(|row| types.value(*row) == nvtx_event::DOMAIN_CREATE);
        let named =
            creations.filter_map(|row| Some(((threads.value(row).process(), ids.value(row)), text(row)?.to_owned())));
        let is_open = |row| RangeStyle::of(types.value(row)).is_some() && durations.get(row).is_none();
        (named.collect::<Vec<_>>(), (0..events.len()).any(is_open))
    })?;
    let has_open_range = parts.iter().any(|(_, has_open_range)| *has_open_range);
    // Backwards, so that a domain's first name is the one that stays.
    Ok((parts.into_iter().flat_map(|(named, _)| named).rev().collect(), has_open_range))
}
