//! Applies the launch filters, and keeps the counts that `--launch-skip` and `--launch-count` need.

use std::collections::HashMap;

use crate::{KernelId, NamePattern, NvtxFilter, OpenRange};

/// Which of a kernel's names is matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NameBase {
    #[default]
    Function,
    Demangled,
    Mangled,
}

/// Which launches share one count for [`LaunchFilter::skip`] and [`LaunchFilter::count`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FilterMode {
    #[default]
    Global,
    PerGpu,
    PerLaunchConfig,
}

/// The conditions that a launch must meet to be selected. The default selects every launch.
#[derive(Clone, Debug, Default)]
pub struct LaunchFilter {
    pub name: Option<NamePattern>,
    pub name_base: NameBase,
    pub id: Option<KernelId>,
    /// The devices to select. An empty list selects all.
    pub devices: Vec<u32>,
    /// If there are any of these filters, at least one must match.
    pub nvtx_include: Vec<NvtxFilter>,
    pub nvtx_exclude: Vec<NvtxFilter>,
    /// The number of launches to skip first, whether they match or not.
    pub skip_before_match: u64,
    /// The number of matching launches to skip.
    pub skip: u64,
    pub count: Option<u64>,
    pub mode: FilterMode,
}

impl LaunchFilter {
    pub fn admits_ranges(&self, ranges: &[OpenRange]) -> bool {
        let any_matches = |filters: &[NvtxFilter]| filters.iter().any(|filter| filter.matches(ranges));
        (self.nvtx_include.is_empty() || any_matches(&self.nvtx_include)) && !any_matches(&self.nvtx_exclude)
    }
}

/// A launch that may be selected, with what is known of it before it runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct FilterInput<'a> {
    pub function: &'a str,
    pub demangled: &'a str,
    pub mangled: &'a str,
    pub device: Option<u32>,
    pub context: Option<u32>,
    pub stream: Option<u32>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_memory: u64,
    pub ranges: &'a [OpenRange<'a>],
}

/// The grid, the block and the shared memory of a launch.
type LaunchConfig = ([u32; 3], [u32; 3], u64);

impl FilterInput<'_> {
    fn launch_config(&self) -> LaunchConfig {
        (self.grid, self.block, self.shared_memory)
    }
}

/// The launches that share one count for the invocation number of `--kernel-id`.
#[derive(Debug, PartialEq, Eq, Hash)]
struct InvocationKey {
    name: String,
    launch_config: LaunchConfig,
    context: Option<u32>,
    stream: Option<u32>,
}

/// A [`LaunchFilter`] together with its launch counts. It must see every launch, in order.
#[derive(Debug)]
pub struct Selector {
    filter: LaunchFilter,
    seen: u64,
    invocations: HashMap<InvocationKey, u64>,
    matches: HashMap<(Option<u32>, Option<LaunchConfig>), u64>,
}

impl Selector {
    pub fn new(filter: LaunchFilter) -> Self {
        Self { filter, seen: 0, invocations: HashMap::new(), matches: HashMap::new() }
    }

    /// Counts a launch, and returns whether it is selected.
    pub fn admits(&mut self, launch: &FilterInput) -> bool {
        if !self.matches_without_counting(launch) {
            return false;
        }
        let group = match self.filter.mode {
            FilterMode::Global => (None, None),
            FilterMode::PerGpu => (launch.device, None),
            FilterMode::PerLaunchConfig => (None, Some(launch.launch_config())),
        };
        let matches = self.matches.entry(group).or_default();
        *matches += 1;
        *matches > self.filter.skip && self.filter.count.is_none_or(|count| *matches - self.filter.skip <= count)
    }

    /// Whether a launch matches the filter. Call it in place of [`admits`](Self::admits) for a launch that must not use
    /// up `skip` or `count`.
    pub fn matches_without_counting(&mut self, launch: &FilterInput) -> bool {
        self.seen += 1;
        let name = self.name_of(launch);
        self.matches_kernel_id(launch, name)
            && self.seen > self.filter.skip_before_match
            && self.matches_name_device_and_ranges(launch, name)
    }

    /// Whether no further launch of this kernel will be selected or counted, so that the selector need not see them.
    pub fn is_done_with(&self, launch: &FilterInput) -> bool {
        let patterns = [self.filter.name.as_ref(), self.filter.id.as_ref().and_then(|id| id.name.as_ref())];
        self.seen >= self.filter.skip_before_match
            && patterns.into_iter().flatten().any(|name| !name.matches(self.name_of(launch)))
    }

    /// Whether no launch at all will be admitted any more.
    pub fn is_done(&self) -> bool {
        let matches = self.matches.get(&(None, None)).copied().unwrap_or(0);
        self.filter.mode == FilterMode::Global
            && self.filter.count.is_some_and(|count| matches >= self.filter.skip.saturating_add(count))
    }

    fn name_of<'a>(&self, launch: &FilterInput<'a>) -> &'a str {
        match self.filter.name_base {
            NameBase::Function => launch.function,
            NameBase::Demangled => launch.demangled,
            NameBase::Mangled => launch.mangled,
        }
    }

    fn matches_name_device_and_ranges(&self, launch: &FilterInput, name: &str) -> bool {
        let devices = &self.filter.devices;
        self.filter.name.as_ref().is_none_or(|pattern| pattern.matches(name))
            && (devices.is_empty() || launch.device.is_some_and(|device| devices.contains(&device)))
            && self.filter.admits_ranges(launch.ranges)
    }

    fn matches_kernel_id(&mut self, launch: &FilterInput, name: &str) -> bool {
        let Some(id) = &self.filter.id else { return true };
        let fits = |pattern: &Option<NamePattern>, number: Option<u64>| {
            pattern.as_ref().is_none_or(|pattern| number.is_some_and(|number| pattern.matches(&number.to_string())))
        };
        if !(fits(&id.context, launch.context.map(u64::from))
            && fits(&id.stream, launch.stream.map(u64::from))
            && id.name.as_ref().is_none_or(|pattern| pattern.matches(name)))
        {
            return false;
        }
        let invocation = InvocationKey {
            name: name.to_owned(),
            launch_config: launch.launch_config(),
            context: id.context.as_ref().and(launch.context),
            stream: id.stream.as_ref().and(launch.stream),
        };
        let count = self.invocations.entry(invocation).or_default();
        *count += 1;
        fits(&id.invocation, Some(*count))
    }
}
