//! The columns of counts beside a source line or an instruction, with their heat bars.

use gpuscope_engine::kernel::source::{Count, Counts, Instruction, Listing};
use gpuscope_engine::stats::readable::count;
use maud::{Markup, html};

use crate::display_value::{ComparedValue, DisplayValue};

/// The definition of one column of counts.
struct CountColumn {
    title: &'static str,
    help: &'static str,
    count: Count,
    /// If this is set, the column shows the excess of `count` over this count.
    ideal: Option<Count>,
}

const COLUMNS: [CountColumn; 5] = [
    CountColumn { title: "Samples", help: "The PC samples at this location", count: Count::Samples, ideal: None },
    CountColumn { title: "Executed", help: "Warp-level instructions executed", count: Count::Executed, ideal: None },
    CountColumn {
        title: "Excess sectors",
        help: "Global memory sectors beyond those of a fully coalesced access",
        count: Count::Sectors,
        ideal: Some(Count::IdealSectors),
    },
    CountColumn {
        title: "Conflicts",
        help: "Shared memory wavefronts beyond the ideal, caused by bank conflicts",
        count: Count::Wavefronts,
        ideal: Some(Count::IdealWavefronts),
    },
    CountColumn { title: "Local sectors", help: "Sectors of local memory", count: Count::LocalSectors, ideal: None },
];

impl CountColumn {
    fn of(&self, counts: &Counts) -> f64 {
        let get = |count| counts.get(count).unwrap_or(0);
        get(self.count).saturating_sub(self.ideal.map_or(0, get)) as f64
    }
}

/// The columns that have a nonzero count in the kernel or its baseline, each with the kernel's total.
pub struct CountColumns(Vec<(&'static CountColumn, f64)>);

pub fn total(instructions: &[&Instruction]) -> Counts {
    instructions.iter().map(|instruction| &instruction.counts).sum()
}

/// Formats a count in about three digits, to leave room for the code.
fn abbreviate(value: f64) -> String {
    let scaled = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|(size, _)| value >= *size);
    match scaled {
        Some((size, prefix)) => format!("{:.*}{prefix}", usize::from(value / size < 99.95), value / size),
        None if value == 0.0 => String::new(),
        None => value.to_string(),
    }
}

fn heat(share: f64) -> String {
    format!("--heat:{:.1}%", 100.0 * share)
}

impl CountColumns {
    pub fn new(listing: &Listing, base: Option<&Listing>) -> Self {
        let total = listing.total();
        let baseline = base.map(Listing::total).unwrap_or_default();
        let shown = COLUMNS.iter().filter(|column| column.of(&total) + column.of(&baseline) > 0.0);
        Self(shown.map(|column| (column, column.of(&total).max(1.0))).collect())
    }

    pub fn headings(&self) -> Markup {
        html! {
            @for (column, _) in &self.0 {
                th.number title=(column.help) { (column.title) }
                @if column.count == Count::Samples {
                    th title="The most frequent stall reason among the samples" { "Main stall" }
                }
            }
        }
    }

    /// Renders the header of a table that has a row for each line of source or PTX.
    pub fn line_table_header(&self) -> Markup {
        html! {
            thead {
                tr {
                    th.number { "Line" }
                    (self.headings())
                    th { "Code" }
                }
            }
        }
    }

    pub fn cells(&self, counts: Option<&Counts>, base: Option<&Counts>) -> Markup {
        let zero = Counts::default();
        let counts = counts.unwrap_or(&zero);
        html! {
            @for (column, total) in &self.0 {
                @let value = column.of(counts);
                @let baseline = base.filter(|base| column.of(base) + column.of(counts) > 0.0);
                @if value > 0.0 || baseline.is_some() {
                    td.number
                        .heat
                        .excess[column.ideal.is_some()]
                        style=(heat(value / total))
                        title={ (count(value)) (format!(", {:.1}% of the kernel's", 100.0 * value / total)) }
                    {
                        (ComparedValue::of(counts, baseline, |counts| DisplayValue::new(column.of(counts), abbreviate)))
                    }
                } @else {
                    td {}
                }
                @if column.count == Count::Samples { (stalls(counts, *total)) }
            }
        }
    }
}

fn stalls(counts: &Counts, total: f64) -> Markup {
    let mut stalls = Vec::from_iter(counts.stalls());
    stalls.sort_by_key(|(_, samples)| std::cmp::Reverse(*samples));
    let all = Vec::from_iter(stalls.iter().map(|(reason, samples)| format!("{reason}: {samples}"))).join("\n");
    html! {
        @match stalls.first() {
            Some((reason, samples)) => td.heat.muted style=(heat(*samples as f64 / total)) title=(all) {
                (reason.replace('_', " "))
            },
            None => td {},
        }
    }
}
