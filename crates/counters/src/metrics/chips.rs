//! Lists what a chip can measure, and plans the metrics that sections need on it. This needs CUPTI, but no GPU.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gpuscope_cuda::{Chip, CounterApi, Cupti, Driver, MetricConfig, MetricHost, MetricKind};
use gpuscope_kernel::{MetricChoice, MetricSelection, UnknownName};

use super::one_pass;
use super::target::PassLimit;

/// The prefixes of metrics that come from the launch and the driver, and cost no pass.
const LAUNCH_METRIC_PREFIXES: [&str; 4] =
    ["launch__", "device__attribute_", "sm__maximum_warps_", "smsp__maximum_warps_"];

/// The reason why chips or their metrics cannot be listed or planned.
#[derive(Debug, thiserror::Error)]
pub enum ChipError {
    #[error("found no CUPTI from CUDA 12.6 or later that runs here. To get one, {advice}, or name one with --cupti")]
    NoCupti { advice: String },
    #[error("this CUPTI is too old: counters need one from CUDA 12.6 or later. To get one, {advice}")]
    OldCupti { advice: String },
    #[error(transparent)]
    Cupti(#[from] gpuscope_cuda::Error),
    #[error("found no GPU ({0}); name a chip with --chips, as in --chips gh100")]
    NoGpu(gpuscope_cuda::Error),
    #[error("CUPTI knows no chip {0} (--list-chips names them all)")]
    UnknownChip(UnknownName),
    #[error("no chip has a metric {0}")]
    UnknownMetric(UnknownName),
}

type Result<T> = std::result::Result<T, ChipError>;

/// A metric as CUPTI describes it.
#[derive(Clone, Debug)]
pub struct ChipMetric {
    pub name: String,
    pub kind: &'static str,
    pub unit: String,
    pub description: String,
}

/// The metrics to collect on one chip. Every name includes its suffix.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MetricPlan {
    /// The metrics that the hardware counts.
    pub counters: BTreeSet<String>,
    /// The metrics that come from the launch and the driver.
    pub launch_metrics: BTreeSet<String>,
    /// Each throughput that is shown with its breakdown, and the `counters` that it consists of.
    pub breakdowns: Vec<(String, Vec<String>)>,
    /// The metrics that were asked for, and that this chip lacks.
    pub unavailable: BTreeSet<String>,
    /// The metrics that need a patched kernel, where patching is not allowed.
    pub left_out: BTreeSet<String>,
    /// The metrics that do not fit, where a launch gets only one pass.
    pub beyond_one_pass: BTreeSet<String>,
    /// The number of times that each kernel must run.
    pub passes: usize,
    /// The number of passes in which CUPTI adds instructions to the kernel.
    pub patched_passes: usize,
}

/// The catalog of chips and metrics in one CUPTI library.
#[derive(Debug)]
pub struct Chips {
    path: PathBuf,
    /// CUPTI's host API. It is slow to load, so that waits until first use, and a program can start meanwhile.
    host: OnceLock<MetricHost>,
    /// The metrics of all chips together, without suffixes.
    every_metric: OnceLock<BTreeSet<String>>,
}

impl Chips {
    /// Uses this CUPTI, or the first that a search finds and that is new enough.
    pub fn load(cupti: Option<&Path>) -> Result<Self> {
        let advice = gpuscope_cuda::cupti_advice_for_this_machine;
        let path = cupti.map(Path::to_owned).or_else(MetricHost::find);
        let path = path.ok_or_else(|| ChipError::NoCupti { advice: advice() })?;
        log::debug!("planning metrics with {}", path.display());
        match MetricHost::is_offered_by(&Cupti::load(&path)?)? {
            true => Ok(Self::at(path)),
            false => Err(ChipError::OldCupti { advice: advice() }),
        }
    }

    /// Uses this CUPTI without checking it. One that is too old fails only when a chip is needed.
    pub fn at(path: PathBuf) -> Self {
        Self { path, host: OnceLock::new(), every_metric: OnceLock::new() }
    }

    /// Returns the path of the CUPTI library.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn host(&self) -> Result<&MetricHost> {
        if let Some(host) = self.host.get() {
            return Ok(host);
        }
        let host = MetricHost::new(Cupti::load(&self.path)?)?;
        Ok(self.host.get_or_init(|| host))
    }

    /// Returns the names of all chips that CUPTI knows.
    pub fn names(&self) -> Result<Vec<String>> {
        Ok(self.host()?.chips()?)
    }

    /// Returns the chips of this machine's GPUs.
    pub fn present(&self) -> Result<BTreeSet<String>> {
        let find = || -> gpuscope_cuda::Result<_> {
            let driver = Driver::load()?;
            driver.init()?;
            let api = CounterApi::new(Box::leak(Box::new(Cupti::load(&self.path)?)))?;
            (0..driver.device_count()?).map(|device| api.chip_name(device).map(|name| name.to_lowercase())).collect()
        };
        find().map_err(ChipError::NoGpu)
    }

    fn chip(&self, name: &str) -> Result<Chip<'_>> {
        let names = self.names()?;
        match names.iter().find(|known| known.eq_ignore_ascii_case(name)) {
            Some(known) => Ok(self.host()?.chip(known)?),
            None => Err(ChipError::UnknownChip(UnknownName::among(name, names.iter().map(String::as_str)))),
        }
    }

    /// Returns the metrics that match one of the choices, or all metrics if there is no choice.
    pub fn query(&self, chip: &str, choices: &[MetricChoice], with_suffixes: bool) -> Result<Vec<ChipMetric>> {
        let chip = self.chip(chip)?;
        let mut chosen = BTreeSet::new();
        for choice in choices {
            chosen.extend(self.expand(&chip, choice)?.iter().map(|name| split(name).0.to_owned()));
        }
        let mut found = Vec::new();
        for (base, kind) in chip.metrics().iter().filter(|(name, _)| choices.is_empty() || chosen.contains(*name)) {
            let kind = match kind {
                MetricKind::Counter => "Counter",
                MetricKind::Ratio => "Ratio",
                MetricKind::Throughput => "Throughput",
            };
            for suffix in if with_suffixes { chip.suffixes(base)? } else { vec![String::new()] } {
                let name = format!("{base}{suffix}");
                let info = chip.describe(&name)?;
                found.push(ChipMetric { name, kind, unit: info.unit, description: info.description });
            }
        }
        Ok(found)
    }

    /// Returns the metrics and passes that the content needs on a chip.
    pub fn plan(&self, chip: &str, content: &MetricSelection) -> Result<MetricPlan> {
        self.configure(chip, content, true, PassLimit::None).map(|(plan, _)| plan)
    }

    /// Returns the plan and, if it has hardware counters, their configuration for the chip.
    pub(crate) fn configure(
        &self,
        chip: &str,
        content: &MetricSelection,
        may_patch: bool,
        pass_limit: PassLimit,
    ) -> Result<(MetricPlan, Option<MetricConfig<'_>>)> {
        let chip = self.chip(chip)?;
        let exists = |name: &str| is_launch_metric(name) || has(&chip, name);
        let needs = content.library.needs(&content.sections, &exists);
        let mut names: BTreeSet<String> = needs.metrics.into_iter().map(str::to_owned).collect();
        let mut plan = MetricPlan {
            unavailable: needs.unavailable.into_iter().map(str::to_owned).collect(),
            ..MetricPlan::default()
        };
        for throughput in needs.breakdowns {
            let parts = breakdown(&chip, throughput)?;
            names.extend(parts.iter().cloned());
            plan.breakdowns.push((throughput.to_owned(), parts));
        }
        let mut named = Vec::new();
        for choice in &content.metrics {
            let found = match content.library.inputs_of(&choice.to_string(), &exists) {
                Some(inputs) => inputs.into_iter().map(str::to_owned).collect(),
                None => self.expand(&chip, choice)?,
            };
            if found.is_empty() {
                plan.unavailable.insert(choice.to_string());
            }
            named.extend(found);
        }
        names.extend(named.iter().cloned());
        (plan.launch_metrics, plan.counters) = names.into_iter().partition(|name| is_launch_metric(name));
        if !may_patch {
            (plan.left_out, plan.counters) = plan.counters.into_iter().partition(|name| is_patched(name));
        }
        if pass_limit != PassLimit::None {
            // The metrics that the user named come first, and then each section in turn. Breakdowns never fit in full.
            let of_section = |section| content.library.needs(std::slice::from_ref(section), &exists).metrics;
            let shown = Vec::from_iter(content.sections.iter().flat_map(of_section));
            let mut seen = BTreeSet::new();
            let is_countable = |name: &&str| {
                let is_valid = pass_limit == PassLimit::One || !one_pass::depends_on_elapsed_time(name);
                is_valid && plan.counters.contains(*name) && !is_patched(name) && seen.insert(name.to_string())
            };
            let candidates = Vec::from_iter(named.iter().map(String::as_str).chain(shown).filter(is_countable));
            let chosen = one_pass::choose(&chip, &candidates)?;
            (plan.counters, plan.beyond_one_pass) = plan.counters.into_iter().partition(|name| chosen.contains(name));
        }
        let configuration =
            (!plan.counters.is_empty()).then(|| chip.configure(&Vec::from_iter(&plan.counters))).transpose()?;
        plan.passes = configuration.as_ref().map_or(0, |configuration| configuration.passes);
        let patched = Vec::from_iter(plan.counters.iter().filter(|name| is_patched(name)));
        plan.patched_passes = if patched.is_empty() { 0 } else { chip.configure(&patched)?.passes };
        Ok((plan, configuration))
    }

    /// Fails for a metric that no chip has, and suggests the nearest name. This needs no GPU, so it can run before the
    /// program.
    pub fn check_spelling(&self, content: &MetricSelection) -> Result<()> {
        /// Any chip will do, as a name that it lacks is looked for in all chips. This one has the most metrics.
        const TYPICAL: &str = "GH100";
        let named = |choice: &&MetricChoice| content.library.inputs_of(&choice.to_string(), &|_| true).is_none();
        let choices: Vec<&MetricChoice> = content.metrics.iter().filter(named).collect();
        if !choices.is_empty() {
            let chip = self.chip(TYPICAL)?;
            choices.into_iter().try_for_each(|choice| self.expand(&chip, choice).map(drop))?;
        }
        Ok(())
    }

    /// Returns the full metric names that a choice stands for. Fails for a name that no other chip has either.
    fn expand(&self, chip: &Chip, choice: &MetricChoice) -> Result<Vec<String>> {
        let name = match choice {
            MetricChoice::List(_) => return choice.breakdown().map_or(Ok(Vec::new()), |name| breakdown(chip, name)),
            MetricChoice::Regex(_) => {
                let mut found = Vec::new();
                for base in chip.metrics().keys() {
                    let names = usual_names(chip, base);
                    found.extend(names.into_iter().filter(|name| choice.matches(base) || choice.matches(name)));
                }
                return Ok(found);
            }
            MetricChoice::Name(name) => name,
        };
        let (base, suffix) = split(name);
        if is_launch_metric(name) || has(chip, name) {
            return Ok(vec![name.clone()]);
        } else if chip.metrics().contains_key(base) && suffix.is_empty() {
            return Ok(usual_names(chip, base));
        } else if !chip.metrics().contains_key(base) && self.any_chip_has(base)? {
            return Ok(Vec::new());
        }
        let mut near: Vec<String> = chip.metrics().keys().map(|base| format!("{base}{suffix}")).collect();
        near.extend(chip.suffixes(base)?.iter().map(|suffix| format!("{base}{suffix}")));
        Err(ChipError::UnknownMetric(UnknownName::among(
            name,
            near.iter().map(String::as_str).filter(|near| near != name),
        )))
    }

    fn any_chip_has(&self, base: &str) -> Result<bool> {
        let names = self.names()?;
        let chips = names.iter().filter_map(|name| self.host().ok()?.chip(name).ok());
        let every_metric =
            self.every_metric.get_or_init(|| chips.flat_map(|chip| chip.metrics().clone().into_keys()).collect());
        Ok(every_metric.contains(base))
    }
}

pub(crate) fn is_launch_metric(name: &str) -> bool {
    LAUNCH_METRIC_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns whether CUPTI adds instructions to the kernel to count this metric.
fn is_patched(name: &str) -> bool {
    name.contains("_sass_")
}

/// Splits a metric into its base name and its suffix, which includes the dot.
fn split(name: &str) -> (&str, &str) {
    // A name may start with a group, as in `SM_A.Triage.sm__cycles_active`.
    let start = name.find("__").unwrap_or_default();
    name.split_at(name[start..].find('.').map_or(name.len(), |dot| start + dot))
}

fn has(chip: &Chip, name: &str) -> bool {
    let (base, suffix) = split(name);
    chip.suffixes(base).is_ok_and(|suffixes| suffixes.iter().any(|known| known == suffix))
}

/// Returns the metrics that a name without a suffix stands for.
fn usual_names(chip: &Chip, base: &str) -> Vec<String> {
    let suffixes: &[&str] = match chip.metrics().get(base) {
        Some(MetricKind::Counter) => &["avg", "max", "min", "sum"],
        Some(MetricKind::Ratio) => &["max_rate", "pct", "ratio"],
        Some(MetricKind::Throughput) => &["avg.pct_of_peak_sustained_active", "avg.pct_of_peak_sustained_elapsed"],
        None => &[],
    };
    suffixes.iter().map(|suffix| format!("{base}.{suffix}")).collect()
}

fn breakdown(chip: &Chip, throughput: &str) -> Result<Vec<String>> {
    let (base, suffix) = split(throughput);
    let suffix = if suffix.is_empty() { ".avg.pct_of_peak_sustained_elapsed" } else { suffix };
    Ok(chip.breakdown(base)?.iter().map(|counter| format!("{counter}{suffix}")).collect())
}
