//! Defines the flags of `gpuscope kernels`, which follow those of ncu.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::BoolishValueParser;
use gpuscope_engine::ConfigOptions;
use gpuscope_engine::kernel::section::SectionLibrary;
use gpuscope_engine::kernel::{MetricChoice, MetricSelection};
use gpuscope_engine::select::{FilterMode, KernelId, LaunchFilter, NameBase, NamePattern, NvtxFilter};

use super::collecting::CollectArgs;
use super::ncu_only::NcuOnly;
use crate::advice::RuleArgs;
use crate::ignored::IgnoredFlags;
use crate::launching::CUPTI_VARIABLE;
use crate::switch::Switch;

/// The arguments of `gpuscope kernels`.
#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// The program to launch, and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, conflicts_with_all = ["import", "listing"])]
    pub program: Vec<OsString>,
    /// Read this report, in place of launching a program: .gsrep, .ncu-rep or .ncu-repz
    #[arg(short, long, value_name = "FILE")]
    pub import: Option<PathBuf>,
    /// Write NAME.gsrep, and print nothing unless a page is asked for. %p, %h, %q{VAR} and %n are as for `profile`
    #[arg(short = 'o', long, value_name = "NAME", conflicts_with = "import")]
    pub export: Option<OsString>,
    /// Replace a report of that name
    #[arg(short, long)]
    pub force_overwrite: bool,
    /// Send gpuscope's output, except errors, to this file, or to stdout or stderr
    #[arg(long, value_name = "FILE")]
    pub log_file: Option<PathBuf>,
    /// Use this libcupti, in place of the one that a search finds
    #[arg(long, value_name = "FILE", env = CUPTI_VARIABLE)]
    pub cupti: Option<PathBuf>,
    #[command(flatten)]
    pub content: ContentArgs,
    #[command(flatten)]
    pub launches: LaunchFilterArgs,
    #[command(flatten)]
    pub collect: CollectArgs,
    #[command(flatten)]
    pub print: PrintArgs,
    #[command(flatten)]
    pub advice: AdviceArgs,
    #[command(flatten)]
    pub list: ListArgs,
    #[command(flatten)]
    pub ignored: IgnoredFlags<NcuOnly>,
}

impl Args {
    pub fn config_options(&self) -> ConfigOptions {
        ConfigOptions {
            section_folders: self.content.section_folder.clone(),
            only_rules: self.advice.rule.clone(),
            ..self.advice.rules.options()
        }
    }
}

/// The flags that choose the sections and metrics to collect or show.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "What to collect or show")]
pub struct ContentArgs {
    /// The sections of a set: basic, detailed, full, roofline or advice
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub set: Vec<String>,
    /// A section, by its id or regex:EXPRESSION
    #[arg(long, value_name = "ID")]
    pub section: Vec<NamePattern>,
    /// Metrics, each a name, regex:EXPRESSION, breakdown:THROUGHPUT or group:NAME
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub metrics: Vec<MetricChoice>,
    /// Add the sections in this folder's .toml files, which replace built-in ones of the same id
    #[arg(long, value_name = "FOLDER")]
    pub section_folder: Vec<PathBuf>,
}

impl ContentArgs {
    pub fn choose<'l>(&self, library: &'l SectionLibrary) -> anyhow::Result<MetricSelection<'l>> {
        Ok(MetricSelection {
            library,
            sections: library.choose(&self.set, &self.section)?,
            metrics: self.metrics.clone(),
        })
    }
}

/// The forms of a kernel's name, for `--kernel-name-base` and `--print-kernel-base`.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum NameBaseFlag {
    Function,
    Demangled,
    Mangled,
}

/// The values of `--filter-mode`.
#[derive(Clone, Copy, Debug, ValueEnum)]
enum FilterModeFlag {
    Global,
    PerGpu,
    PerLaunchConfig,
}

/// The flags that choose which kernel launches are measured or shown.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Which launches")]
pub struct LaunchFilterArgs {
    /// Kernels of this name, or that match regex:EXPRESSION
    #[arg(short, long, value_name = "NAME")]
    kernel_name: Option<NamePattern>,
    /// Which of a kernel's names is matched
    #[arg(long, alias = "kernel-regex-base", value_name = "BASE", default_value = "function")]
    kernel_name_base: NameBaseFlag,
    /// CONTEXT:STREAM:[regex:]NAME:INVOCATION, where any part may be empty
    #[arg(long, value_name = "ID")]
    kernel_id: Option<KernelId>,
    /// Skip this many matching launches
    #[arg(short = 's', long, value_name = "N", default_value_t = 0)]
    launch_skip: u64,
    /// Skip this many launches, matching or not
    #[arg(long, value_name = "N", default_value_t = 0)]
    launch_skip_before_match: u64,
    /// Stop after this many matching launches
    #[arg(short = 'c', long, value_name = "N")]
    launch_count: Option<u64>,
    /// Whether -s and -c count launches globally, per GPU or per launch configuration
    #[arg(long, value_name = "MODE", default_value = "global")]
    filter_mode: FilterModeFlag,
    /// Launches on these GPUs
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    devices: Vec<u32>,
    /// Launches inside these NVTX ranges: `a/` or `a/*/b` for push/pop, `a,b` for start/end, after an optional
    /// `DOMAIN@`
    #[arg(long, value_name = "RANGES")]
    nvtx_include: Vec<NvtxFilter>,
    /// Launches outside these NVTX ranges
    #[arg(long, value_name = "RANGES")]
    nvtx_exclude: Vec<NvtxFilter>,
    /// ncu requires this flag with `--nvtx-include` and `--nvtx-exclude`. Here it has no effect.
    #[arg(long = "nvtx", hide = true)]
    _nvtx: bool,
}

impl From<LaunchFilterArgs> for LaunchFilter {
    fn from(args: LaunchFilterArgs) -> Self {
        Self {
            name: args.kernel_name,
            name_base: match args.kernel_name_base {
                NameBaseFlag::Function => NameBase::Function,
                NameBaseFlag::Demangled => NameBase::Demangled,
                NameBaseFlag::Mangled => NameBase::Mangled,
            },
            id: args.kernel_id,
            devices: args.devices,
            nvtx_include: args.nvtx_include,
            nvtx_exclude: args.nvtx_exclude,
            skip_before_match: args.launch_skip_before_match,
            skip: args.launch_skip,
            count: args.launch_count,
            mode: match args.filter_mode {
                FilterModeFlag::Global => FilterMode::Global,
                FilterModeFlag::PerGpu => FilterMode::PerGpu,
                FilterModeFlag::PerLaunchConfig => FilterMode::PerLaunchConfig,
            },
        }
    }
}

/// The values of `--page`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum PageKind {
    /// Sections
    Details,
    /// Every metric by its name
    Raw,
    /// The machine, the processes and the GPUs
    Session,
    /// Each kernel's code, with the metrics of each line
    Source,
}

/// The values of `--print-source`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SourceLanguage {
    /// The lines of CUDA C++, Triton or Numba
    Cuda,
    Ptx,
    Sass,
    /// Each line with its instructions
    #[value(name = "cuda,sass", alias = "sass,cuda")]
    CudaAndSass,
}

/// The values of `--print-details`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DetailLevel {
    /// Each section's main values; the default for CSV
    Header,
    /// The header, and the most important rows of each table; the default otherwise
    Brief,
    /// Each section's whole tables, and the related metrics in the report
    Body,
    /// Both header and body, with help
    All,
}

/// The values of `--print-units`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum UnitMode {
    Auto,
    Base,
}

/// The values of `--print-metric-name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum MetricNaming {
    Label,
    Name,
    LabelName,
}

/// The values of `--print-metric-instances`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum InstanceMode {
    None,
    Values,
    /// Values with their keys
    Details,
}

/// The values of `--print-summary`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum SummaryMode {
    None,
    PerKernel,
    PerGpu,
    PerNvtx,
}

/// The flags that say how a kernel report is printed.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "How to print")]
pub struct PrintArgs {
    /// The page to print [default: details]
    #[arg(long)]
    page: Option<PageKind>,
    /// What the source page shows [default: cuda, or sass for code without line information]
    #[arg(long, value_name = "LANGUAGE")]
    pub print_source: Option<SourceLanguage>,
    /// Where to look for source files that the report does not hold, and that have moved
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub source_folders: Vec<PathBuf>,
    /// Print comma-separated values, in ncu's columns
    #[arg(long)]
    pub csv: bool,
    /// In CSV, keep text that a spreadsheet would take for a formula as it is
    #[arg(long)]
    pub raw_text: bool,
    /// Scale units to fit the values, or print base units [default: base for CSV, else auto]
    #[arg(long, alias = "units", value_name = "UNITS")]
    pub print_units: Option<UnitMode>,
    /// How much of each section to print
    #[arg(long, value_name = "PART")]
    pub print_details: Option<DetailLevel>,
    /// Whether the details page shows each metric's label, its name, or both
    #[arg(long, value_name = "NAMING", default_value = "label")]
    pub print_metric_name: MetricNaming,
    /// On the raw page, follow a metric with its values for each instruction, opcode or sample
    #[arg(long, value_name = "WHAT", default_value = "none")]
    pub print_metric_instances: InstanceMode,
    /// Print the minimum, maximum and average over the launches of each kernel, grid and block size
    #[arg(long, alias = "summary", value_name = "GROUPS", default_value = "none")]
    pub print_summary: SummaryMode,
    /// Which of a kernel's names to print
    #[arg(long, value_name = "BASE", default_value = "demangled")]
    pub print_kernel_base: NameBaseFlag,
    /// Drop namespaces and casts from demangled names
    #[arg(long, value_name = "BOOL", default_value = "true", action = clap::ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub rename_kernels: bool,
}

impl PrintArgs {
    pub fn page(&self) -> PageKind {
        self.page.unwrap_or(if self.print_source.is_some() { PageKind::Source } else { PageKind::Details })
    }

    /// Returns whether a flag asks for a page, which is then printed even when `-o` writes a report.
    pub fn asks_for_output(&self) -> bool {
        self.page.is_some() || self.print_source.is_some() || self.csv || self.print_summary != SummaryMode::None
    }
}

/// The flags that choose the rules for the details page.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Advice")]
pub struct AdviceArgs {
    /// End each launch on the details page with a verdict and findings
    #[arg(long, switch = true)]
    pub apply_rules: bool,
    /// Apply only these rules
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    pub rule: Vec<String>,
    #[command(flatten)]
    pub rules: RuleArgs,
}

/// The values of `--query-metrics-mode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum QueryMode {
    /// Names without suffixes
    Base,
    /// Names with every suffix
    #[value(alias = "all")]
    Suffix,
}

/// The flags that list sets, sections, rules, chips or metrics.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Listings, which need no report")]
pub struct ListArgs {
    /// List the sets of sections
    #[arg(long, group = "listing")]
    pub list_sets: bool,
    /// List the sections
    #[arg(long, group = "listing")]
    pub list_sections: bool,
    /// List the rules; `gpuscope analyze --help-rules ID` explains one
    #[arg(long, group = "listing")]
    pub list_rules: bool,
    /// List the metrics that the chosen sections read; with --chips, those to collect and their number of passes
    #[arg(long, group = "listing")]
    pub list_metrics: bool,
    /// List the chips that CUPTI supports
    #[arg(long, group = "listing")]
    pub list_chips: bool,
    /// List the metrics of this machine's GPUs or of --chips, or those of them that --metrics names
    #[arg(long, group = "listing")]
    pub query_metrics: bool,
    /// What --query-metrics lists
    #[arg(long, value_name = "MODE", default_value = "base")]
    pub query_metrics_mode: QueryMode,
    /// Chips such as gh100, for --list-metrics and --query-metrics
    #[arg(long, alias = "chip", value_name = "LIST", value_delimiter = ',', requires = "listing")]
    pub chips: Vec<String>,
}
