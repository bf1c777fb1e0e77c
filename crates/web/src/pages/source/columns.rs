//! The columns of counts beside a source line or an instruction, with their heat bars.

use gpuscope_engine::kernel::source::{Count, Counts, Instruction, Listing};
use gpuscope_engine::stats::readable::count;
use maud::{Markup, html};

use crate::display_value::{ComparedValue, DisplayValue};
use crate::page_url::PageUrl;

/// What a column shows of the counts of a line or an instruction.
#[derive(Clone, Copy)]
enum ColumnValue {
    Total(Count),
    /// The excess of the first count over the second, which is its ideal.
    Excess(Count, Count),
    MainStall,
    /// The mean number of threads in a warp that executed an instruction.
    ActiveThreads,
}

/// The definition of one column of counts.
struct CountColumn {
    /// The column's name in a URL.
    key: &'static str,
    title: &'static str,
    help: &'static str,
    measure: ColumnValue,
}

/// The columns that are shown unless the user chooses others.
const DEFAULT_KEYS: &str = "samples,stall,executed,excess,conflicts,local";

const COLUMNS: [CountColumn; 9] = [
    CountColumn {
        key: "samples",
        title: "Samples",
        help: "The PC samples at this location",
        measure: ColumnValue::Total(Count::Samples),
    },
    CountColumn {
        key: "stall",
        title: "Main stall",
        help: "The most frequent stall reason among the samples",
        measure: ColumnValue::MainStall,
    },
    CountColumn {
        key: "executed",
        title: "Executed",
        help: "Warp-level instructions executed",
        measure: ColumnValue::Total(Count::Executed),
    },
    CountColumn {
        key: "threads",
        title: "Threads",
        help: "The mean number of active threads in a warp",
        measure: ColumnValue::ActiveThreads,
    },
    CountColumn {
        key: "sectors",
        title: "Sectors",
        help: "Sectors of global memory",
        measure: ColumnValue::Total(Count::Sectors),
    },
    CountColumn {
        key: "excess",
        title: "Excess sectors",
        help: "Global memory sectors beyond those of a fully coalesced access",
        measure: ColumnValue::Excess(Count::Sectors, Count::IdealSectors),
    },
    CountColumn {
        key: "wavefronts",
        title: "Wavefronts",
        help: "Wavefronts of shared memory",
        measure: ColumnValue::Total(Count::Wavefronts),
    },
    CountColumn {
        key: "conflicts",
        title: "Conflicts",
        help: "Shared memory wavefronts beyond the ideal, caused by bank conflicts",
        measure: ColumnValue::Excess(Count::Wavefronts, Count::IdealWavefronts),
    },
    CountColumn {
        key: "local",
        title: "Local sectors",
        help: "Sectors of local memory",
        measure: ColumnValue::Total(Count::LocalSectors),
    },
];

impl CountColumn {
    fn of(&self, counts: &Counts) -> f64 {
        let get = |count| counts.get(count).unwrap_or(0) as f64;
        match self.measure {
            ColumnValue::Total(count) => get(count),
            ColumnValue::Excess(count, ideal) => (get(count) - get(ideal)).max(0.0),
            ColumnValue::MainStall => get(Count::Samples),
            ColumnValue::ActiveThreads => get(Count::Threads) / get(Count::Executed).max(1.0),
        }
    }

    /// Renders the column's cell. `total` is the column's value for the whole kernel.
    fn cell(&self, counts: &Counts, base: Option<&Counts>, total: f64) -> Markup {
        let value = self.of(counts);
        let base = base.filter(|base| self.of(base) + value > 0.0);
        let compared = |show: fn(f64) -> String| {
            ComparedValue::of(counts, base, |counts| DisplayValue::new(self.of(counts), show))
        };
        html! {
            @match self.measure {
                ColumnValue::MainStall => (stalls(counts, total)),
                _ if value == 0.0 && base.is_none() => td {},
                ColumnValue::ActiveThreads => td.number { (compared(|threads| format!("{threads:.1}"))) },
                measure => td.number.heat.excess[matches!(measure, ColumnValue::Excess(..))]
                    style=(heat(value / total))
                    title={ (count(value)) (format!(", {:.1}% of the kernel's", 100.0 * value / total)) }
                { (compared(abbreviate)) },
            }
        }
    }
}

/// The columns of one kernel's tables.
pub struct CountColumns {
    /// The columns that have a nonzero count in the kernel or its baseline.
    available: Vec<&'static CountColumn>,
    /// The keys of the columns that the user wants, whether or not this kernel has them.
    chosen: Vec<String>,
    total: Counts,
}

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
    /// Takes the chosen columns as a URL has them.
    pub fn new(listing: &Listing, base: Option<&Listing>, chosen: Option<&str>) -> Self {
        let total = listing.total();
        let baseline = base.map(Listing::total).unwrap_or_default();
        let available = COLUMNS.iter().filter(|column| column.of(&total) + column.of(&baseline) > 0.0).collect();
        Self { available, chosen: chosen.unwrap_or(DEFAULT_KEYS).split(',').map(str::to_owned).collect(), total }
    }

    fn is_chosen(&self, column: &CountColumn) -> bool {
        self.chosen.iter().any(|key| key == column.key)
    }

    fn shown(&self) -> impl Iterator<Item = &CountColumn> {
        self.available.iter().copied().filter(|column| self.is_chosen(column))
    }

    /// Renders a link for each column that switches it on or off.
    pub fn switches(&self, url: &PageUrl) -> Markup {
        html! {
            @for column in &self.available {
                @let toggled = COLUMNS.iter().filter(|other| self.is_chosen(other) != (other.key == column.key));
                // An empty parameter would stand for the default.
                @let keys = toggled.map(|other| other.key.to_owned()).reduce(|all, key| format!("{all},{key}"));
                @let url = PageUrl { counts: keys.or(Some("none".to_owned())), ..url.clone() };
                a.button href=(url.to_relative()) title=(column.help) aria-current=[self.is_chosen(column).then_some("true")] {
                    (column.title)
                }
            }
        }
    }

    /// Returns the count by which the hottest line is found: the samples or, if the kernel has none, the executions.
    pub fn hotness(&self, counts: &Counts) -> Option<u64> {
        let has_samples = self.total.get(Count::Samples) > Some(0);
        counts.get(if has_samples { Count::Samples } else { Count::Executed }).filter(|count| *count > 0)
    }

    pub fn headings(&self) -> Markup {
        html! {
            @for column in self.shown() {
                th.number[!matches!(column.measure, ColumnValue::MainStall)] title=(column.help) { (column.title) }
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
        html! {
            @for column in self.shown() { (column.cell(counts.unwrap_or(&zero), base, column.of(&self.total).max(1.0))) }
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
