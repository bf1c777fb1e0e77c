//! The counts beside a line or an instruction, with their heat bars.

use gpuscope_engine::kernel::source::{Count, Counts, Instruction, Listing};
use gpuscope_engine::stats::readable::count;
use maud::{Markup, html};

use crate::compare::{Figure, Pair};

struct Column {
    title: &'static str,
    help: &'static str,
    count: Count,
    /// It shows what is beyond this.
    ideal: Option<Count>,
}

const COLUMNS: [Column; 5] = [
    Column { title: "Samples", help: "The PC samples that found a warp here", count: Count::Samples, ideal: None },
    Column { title: "Executed", help: "How often a warp ran it", count: Count::Executed, ideal: None },
    Column {
        title: "Excess sectors",
        help: "Sectors of global memory beyond what adjacent addresses would take",
        count: Count::Sectors,
        ideal: Some(Count::IdealSectors),
    },
    Column {
        title: "Conflicts",
        help: "Wavefronts of shared memory beyond the ideal",
        count: Count::Wavefronts,
        ideal: Some(Count::IdealWavefronts),
    },
    Column { title: "Local sectors", help: "Sectors of local memory", count: Count::LocalSectors, ideal: None },
];

impl Column {
    fn of(&self, counts: &Counts) -> f64 {
        let get = |count| counts.get(count).unwrap_or(0);
        get(self.count).saturating_sub(self.ideal.map_or(0, get)) as f64
    }
}

/// Those with something to show, each with the kernel's total.
pub struct Columns(Vec<(&'static Column, f64)>);

pub fn total(instructions: &[&Instruction]) -> Counts {
    instructions.iter().map(|instruction| &instruction.counts).sum()
}

/// In three digits, as the code needs the room.
fn brief(value: f64) -> String {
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

impl Columns {
    pub fn new(listing: &Listing, base: Option<&Listing>) -> Self {
        let (total, before) = (listing.total(), base.map(Listing::total).unwrap_or_default());
        let shown = COLUMNS.iter().filter(|column| column.of(&total) + column.of(&before) > 0.0);
        Self(shown.map(|column| (column, column.of(&total).max(1.0))).collect())
    }

    pub fn headings(&self) -> Markup {
        html! {
            @for (column, _) in &self.0 {
                th.number title=(column.help) { (column.title) }
                @if column.count == Count::Samples {
                    th title="What most of those warps waited for" { "Main stall" }
                }
            }
        }
    }

    /// For a table with a row for each line of text.
    pub fn head_of_lines(&self) -> Markup {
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
        let nothing = Counts::default();
        let counts = counts.unwrap_or(&nothing);
        html! {
            @for (column, total) in &self.0 {
                @let (value, before) = (
                    column.of(counts),
                    base.filter(|base| column.of(base) + column.of(counts) > 0.0),
                );
                @if value > 0.0 || before.is_some() {
                    td.number
                        .heat
                        .excess[column.ideal.is_some()]
                        style=(heat(value / total))
                        title={ (count(value)) (format!(", {:.1}% of the kernel's", 100.0 * value / total)) }
                    {
                        (Pair::of(counts, before, |counts| Figure::new(column.of(counts), brief)))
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
