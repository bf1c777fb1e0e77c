//! What changed between two reports of any kind. See `docs/diff.md`.

mod matching;
mod reading;
mod times;

use std::collections::BTreeSet;

use gpuscope_kernel::Metrics;
use gpuscope_kernel::rules::{Advice, COMPUTE, Diagnosis, MEMORY};
use matching::Matcher;
pub(crate) use matching::is_same_kernel;
pub use matching::{Pair, Unpaired};
pub(crate) use reading::compare;
pub use reading::{Diff, DiffError};
use rustc_hash::FxHashMap;
pub use times::{Difference, Times, Verdict};

/// Clocks that differ by less than this share count as equal.
const CLOCK_TOLERANCE: f64 = 0.03;

/// The metrics that best tell why a kernel's time changed, each under the names that chips give it.
const TELLING: [(&str, &[&str]); 9] = [
    ("Compute throughput (%)", &[COMPUTE]),
    ("Memory throughput (%)", &[MEMORY]),
    ("Achieved occupancy (%)", &["sm__warps_active.avg.pct_of_peak_sustained_active"]),
    ("Registers", &["launch__registers_per_thread"]),
    ("Instructions", &["smsp__inst_executed.sum"]),
    ("Shared-memory wavefronts", &["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"]),
    ("L2 sectors", &["lts__t_sectors.sum"]),
    ("Bytes read from DRAM", &["dram__bytes_read.sum", "dram__bytes_op_read.sum"]),
    ("Bytes written to DRAM", &["dram__bytes_write.sum", "dram__bytes_op_write.sum"]),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Kernel,
    /// Copies or memsets of one direction.
    Memory,
    Range,
}

/// All runs of one thing in one report.
#[derive(Clone, Debug)]
pub struct Item {
    pub kind: Kind,
    pub name: String,
    pub short_name: String,
    pub mangled_name: Option<String>,
    /// A kernel's grid and block.
    pub shape: Option<[[u32; 3]; 2]>,
    pub times: Times,
    counters: Option<(Advice, [Option<f64>; TELLING.len()])>,
}

impl Item {
    pub fn named(kind: Kind, name: &str, times: Times) -> Self {
        let (name, short_name) = (name.to_owned(), name.to_owned());
        Self { kind, name, short_name, mangled_name: None, shape: None, times, counters: None }
    }

    pub fn kernel(
        demangled: &str,
        short: &str,
        mangled: Option<&str>,
        shape: Option<[[u32; 3]; 2]>,
        times: Times,
    ) -> Self {
        let (name, mangled_name) = (gpuscope_cubin::simplify(demangled), mangled.map(str::to_owned));
        Self { name, mangled_name, shape, ..Self::named(Kind::Kernel, short, times) }
    }

    /// `None` if no launch has a duration.
    pub fn diagnosed(diagnosis: &Diagnosis) -> Option<Self> {
        let mut times = Times::default();
        diagnosis.launches.iter().filter_map(|each| each.launch.duration()).for_each(|time| times.add(Times::of(time)));
        let typical = diagnosis.typical();
        let (launch, row) = (typical.launch, &typical.launch.row);
        let shape = launch.grid().zip(launch.block()).map(Into::into);
        let item = Self::kernel(&row.demangled_name, &row.short_name, Some(&row.mangled_name), shape, times);
        (times.count > 0).then(|| Self { counters: Some((typical.advice.clone(), telling(&launch.metrics))), ..item })
    }

    /// The one with more time gives the name and the counters.
    fn pooled(self, other: Self) -> Self {
        let (mut larger, smaller) = if self.times.total >= other.times.total { (self, other) } else { (other, self) };
        larger.times.add(smaller.times);
        larger.shape = larger.shape.filter(|shape| Some(*shape) == smaller.shape);
        larger
    }

    /// The rules that found something here, and ran and found nothing in the other.
    fn findings_not_in<'i>(&'i self, other: &Self) -> Vec<&'i str> {
        let (Some((own, _)), Some((other, _))) = (&self.counters, &other.counters) else { return Vec::new() };
        let is_clear = |rule: &&str| {
            other
                .findings
                .iter()
                .map(|finding| &finding.rule)
                .chain(other.unchecked.values().flatten())
                .all(|id| id != rule)
        };
        own.findings.iter().map(|finding| finding.rule.as_str()).filter(is_clear).collect()
    }
}

/// One item for each name, and each shape that `shape` tells apart.
fn pool(items: impl IntoIterator<Item = Item>, shape: fn(&Item) -> Option<[[u32; 3]; 2]>) -> Vec<Item> {
    let mut pools = FxHashMap::<_, Vec<Item>>::default();
    for item in items {
        let name = item.mangled_name.clone().unwrap_or_else(|| item.name.clone());
        pools.entry((item.kind, name, shape(&item))).or_default().push(item);
    }
    pools.into_values().filter_map(|pool| pool.into_iter().reduce(Item::pooled)).collect()
}

fn telling(metrics: &Metrics) -> [Option<f64>; TELLING.len()] {
    TELLING.map(|(_, names)| names.iter().find_map(|name| metrics.number(name)))
}

/// One report.
#[derive(Clone, Debug, Default)]
struct Side {
    /// At most one for each name and shape.
    pub items: Vec<Item>,
    pub gpus: BTreeSet<String>,
    /// Of the SMs, in hertz: measured with counters, and nominal in a timeline.
    pub clock: Option<f64>,
    pub clocks_locked: Option<bool>,
    pub has_counters: bool,
}

impl Side {
    fn kernels(&self) -> impl Iterator<Item = &Times> {
        self.items.iter().filter(|item| item.kind == Kind::Kernel).map(|item| &item.times)
    }

    fn kernel_time(&self, later: &Self) -> ([f64; 2], Difference) {
        let [before, after] = [self, later].map(|side| side.kernels().fold(0.0, |total, times| total + times.total));
        let variance = |times: &Times| Some(times.variance_of_mean()? * (times.count as f64).powi(2));
        let variance = self.kernels().chain(later.kernels()).filter_map(variance).reduce(|a, b| a + b);
        let margin = variance.map(|variance| times::student(f64::INFINITY) * variance.sqrt());
        ([before, after], Difference::of(before, after, margin))
    }

    /// Why times would differ even if the programs did not.
    fn caveats(&self, later: &Self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.gpus != later.gpus && !self.gpus.is_empty() && !later.gpus.is_empty() {
            let [before, after] = [self, later].map(|side| Vec::from_iter(side.gpus.iter().cloned()).join(" and "));
            caveats.push(format!("the GPUs differ: {before}, then {after}"));
        }
        if self.has_counters != later.has_counters {
            caveats.push(
                "one report is a timeline, and in the other each kernel ran alone and by default with empty caches"
                    .into(),
            );
        } else if let Some((before, after)) = self.clock.zip(later.clock)
            && (after - before).abs() > CLOCK_TOLERANCE * before
        {
            caveats.push(format!("the clocks differ: {:.0} MHz, then {:.0} MHz", before / 1e6, after / 1e6));
        }
        if self.clocks_locked.zip(later.clocks_locked).is_some_and(|(before, after)| before != after) {
            caveats.push("the clocks were locked for only one of the reports".into());
        }
        caveats
    }
}

/// An item in one report or both.
#[derive(Clone, Debug)]
pub enum Change {
    Matched(Box<[Item; 2]>),
    Vanished(Item),
    Appeared(Item),
}

impl Change {
    /// Before and after.
    pub fn sides(&self) -> [Option<&Item>; 2] {
        match self {
            Self::Matched(items) => items.each_ref().map(Some),
            Self::Vanished(item) => [Some(item), None],
            Self::Appeared(item) => [None, Some(item)],
        }
    }

    /// The later, if there are two.
    pub fn item(&self) -> &Item {
        match self {
            Self::Matched(items) => &items[1],
            Self::Vanished(item) | Self::Appeared(item) => item,
        }
    }

    fn both(&self) -> Option<&[Item; 2]> {
        if let Self::Matched(items) = self { Some(items) } else { None }
    }

    pub fn difference(&self) -> Option<Difference> {
        self.both().map(|[before, after]| before.times.difference_to(&after.times))
    }

    /// Over all its runs, in nanoseconds.
    pub fn added_time(&self) -> f64 {
        let [before, after] = self.sides().map(|side| side.map_or(0.0, |item| item.times.total));
        after - before
    }

    pub fn fixed_findings(&self) -> Vec<&str> {
        self.both().map(|[before, after]| before.findings_not_in(after)).unwrap_or_default()
    }

    pub fn new_findings(&self) -> Vec<&str> {
        self.both().map(|[before, after]| after.findings_not_in(before)).unwrap_or_default()
    }

    /// Each with its label, and its value before and after.
    pub fn metrics(&self) -> Vec<(&'static str, f64, f64)> {
        let [Some((_, before)), Some((_, after))] = self.sides().map(|side| side?.counters.as_ref()) else {
            return Vec::new();
        };
        (0..TELLING.len()).filter_map(|at| Some((TELLING[at].0, before[at]?, after[at]?))).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Comparison {
    /// By kind, then the largest change in time first.
    pub changes: Vec<Change>,
    pub caveats: Vec<String>,
    /// The time of all kernels, before and after, and how that differs.
    pub kernel_time: ([f64; 2], Difference),
}

impl Comparison {
    fn new(before: Side, after: Side, pairs: &[Pair]) -> Result<Self, Unpaired> {
        let (caveats, kernel_time) = (before.caveats(&after), before.kernel_time(&after));
        let mut matcher = Matcher::new([before.items, after.items]);
        pairs.iter().try_for_each(|pair| matcher.pair(pair))?;
        let [vanished, appeared] = matcher.finish();
        let mut changes = Vec::from_iter(matcher.matched.into_iter().map(|items| Change::Matched(items.into())));
        changes.extend(vanished.into_iter().map(Change::Vanished).chain(appeared.into_iter().map(Change::Appeared)));
        changes.retain(|change| before.has_counters == after.has_counters || change.item().kind == Kind::Kernel);
        changes.sort_by(|a, b| {
            let by_time = b.added_time().abs().total_cmp(&a.added_time().abs());
            let by_name = || (&a.item().name, a.item().shape).cmp(&(&b.item().name, b.item().shape));
            a.item().kind.cmp(&b.item().kind).then(by_time).then_with(by_name)
        });
        Ok(Self { changes, caveats, kernel_time })
    }

    /// The kernels that got slower by more than the noise and by more than `percent`, each with its difference. A
    /// first entry without an item stands for all kernels together.
    pub fn regressions(&self, percent: f64) -> Vec<(Option<&Item>, Difference)> {
        let kernels = self.changes.iter().filter(|change| change.item().kind == Kind::Kernel);
        let kernels = kernels.filter_map(|change| Some((Some(change.item()), change.difference()?)));
        let all = [(None, self.kernel_time.1)].into_iter().chain(kernels);
        all.filter(|(_, found)| found.verdict == Verdict::Slower && 100.0 * found.change > percent).collect()
    }
}
