//! Defines the flags of `gpuscope analyze`.

use std::path::PathBuf;

use anyhow::Result;
use gpuscope_engine::timeline::WhatIf;
use gpuscope_engine::{Config, ConfigOptions};

use crate::advice::{self, RuleArgs};
use crate::reporting;

/// The arguments of `gpuscope analyze`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Timelines (.gsrep, nsys SQLite exports, .nsys-rep, PyTorch traces) or counters of kernels (.gsrep, .ncu-rep).
    /// The ranks of a job, or a folder of them, are analyzed together, and other files separately
    #[arg(value_name = "FILE", required_unless_present = "help_rules")]
    pub(super) files: Vec<PathBuf>,

    /// Run only these rules. For a timeline, print the tables of these rules of nsys, or of `all`, in place of the
    /// diagnosis; they take options after colons, as in gpu_gaps:gap=10:rows=5
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    pub(super) rule: Vec<String>,

    /// List the rules, or explain one of them, or ALL
    #[arg(long, visible_alias = "list-rules", value_name = "NAME", num_args = 0..=1, default_missing_value = "")]
    pub(super) help_rules: Option<String>,

    /// A TOML file that groups kernels into families by name; it takes precedence over the built-in families
    #[arg(long, value_name = "FILE")]
    pub(super) families: Option<PathBuf>,

    /// A TOML file with formulas for the FLOPs and bytes of your own operators
    #[arg(long, value_name = "FILE")]
    pub(super) formulas: Option<PathBuf>,

    /// Give the details of this phase, in place of the longest
    #[arg(long, value_name = "NAME")]
    pub(super) phase: Vec<String>,

    /// Simulate a change, and print the time after it: kernel:NAME=N, operator:NAME=N or module:PATH=N for N times
    /// faster, no-host-gaps, or hide-communication. Several are also simulated together
    #[arg(long, value_name = "CHANGE")]
    pub(super) what_if: Vec<WhatIf>,

    #[command(flatten)]
    pub(super) reporting: reporting::Args,

    #[command(flatten, next_help_heading = "Findings")]
    pub(super) rules: RuleArgs,
}

impl Args {
    pub(super) fn load_config(&self) -> Result<Config> {
        let only_rules = self.rule.clone();
        advice::load_config(ConfigOptions {
            only_rules,
            families: self.families.clone(),
            formulas: self.formulas.clone(),
            what_if: self.what_if.clone(),
            ..self.rules.options()
        })
    }
}
