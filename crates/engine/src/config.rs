//! The sections, rules and kernel families with which reports are analyzed.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gpuscope_kernel::rules::KernelRules;
use gpuscope_kernel::section::{self, SectionLibrary};
use gpuscope_kernel::{FileError, UnknownName};
use gpuscope_roofline::Formulas;
use gpuscope_timeline::{Families, WhatIf};

use crate::formulas::FormulaFile;

/// The user's additions to the built-in sections, rules and kernel families. The default adds nothing.
#[derive(Clone, Debug, Default)]
pub struct ConfigOptions {
    /// Folders of `.toml` sections, which replace built-in ones of the same id.
    pub section_folders: Vec<PathBuf>,
    /// Folders of `.rhai` kernel rules, which replace built-in ones of the same name.
    pub rule_folders: Vec<PathBuf>,
    /// The ids of the only kernel rules to run. All rules run if it is empty.
    pub only_rules: Vec<String>,
    /// A TOML file with kernel families, which are matched before the built-in ones.
    pub families: Option<PathBuf>,
    /// A TOML file with formulas for the FLOPs and bytes of operators, which go before the built-in ones.
    pub formulas: Option<PathBuf>,
    /// Folders in which to look for source files that a report lacks.
    pub source_folders: Vec<PathBuf>,
    /// The changes whose gain the diagnosis of a timeline simulates, besides the fixes of its findings.
    pub what_if: Vec<WhatIf>,
}

impl ConfigOptions {
    /// The files that [`Config::load`] reads, so that no output may replace them.
    pub fn input_files(&self) -> Vec<PathBuf> {
        let sections = files_in(&self.section_folders, "toml");
        let rules = files_in(&self.rule_folders, "rhai");
        sections.into_iter().chain(rules).chain(self.families.clone()).chain(self.formulas.clone()).collect()
    }
}

fn files_in(folders: &[PathBuf], extension: &str) -> Vec<PathBuf> {
    let entries = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let is_read = |path: &PathBuf| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension));
    entries.map(|entry| entry.path()).filter(is_read).collect()
}

/// The reason why a [`Config`] could not be loaded.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    Section(#[from] section::Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error("for counters of kernels there is no rule {0}")]
    UnknownRule(UnknownName),
}

/// The sections, rules and kernel families that every analysis uses. The default has only the built-in ones.
pub struct Config {
    options: ConfigOptions,
    /// The built-in sections alone are parsed on first use, as most timelines need none.
    sections: OnceLock<SectionLibrary>,
    families: Families,
    formulas: Formulas,
    rule_failures: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self::load(ConfigOptions::default()).expect("the built-in families are valid")
    }
}

impl Config {
    /// Reads and checks all of the user's files, so that a mistake is found before a long run.
    pub fn load(options: ConfigOptions) -> Result<Self, ConfigError> {
        log::debug!("loading {options:?}");
        let sections = match options.section_folders.as_slice() {
            [] => OnceLock::new(),
            folders => SectionLibrary::load(folders)?.into(),
        };
        let families = Families::load(options.families.as_deref())?;
        let formulas = options.formulas.as_deref().map(FormulaFile::load).transpose()?.map(|file| Arc::new(file) as _);
        let mut config = Self { options, sections, families, formulas, rule_failures: Vec::new() };
        if !config.options.rule_folders.is_empty() || !config.options.only_rules.is_empty() {
            config.rule_failures = take_failures(&mut config.rulebook()?);
        }
        Ok(config)
    }

    /// The built-in sections and the user's.
    pub fn sections(&self) -> &SectionLibrary {
        self.sections.get_or_init(|| SectionLibrary::load(&[]).expect("the built-in sections are valid"))
    }

    /// A warning for each of the user's rules that does not compile. Such a rule is left out.
    pub fn rule_failures(&self) -> &[String] {
        &self.rule_failures
    }

    /// The user's formulas for the costs of operators.
    pub fn formulas(&self) -> &Formulas {
        &self.formulas
    }

    pub(crate) fn families(&self) -> &Families {
        &self.families
    }

    pub(crate) fn what_if(&self) -> &[WhatIf] {
        &self.options.what_if
    }

    pub(crate) fn source_folders(&self) -> &[PathBuf] {
        &self.options.source_folders
    }

    /// Compiles the kernel rules. Compiled scripts cannot be shared between threads, so each analysis has its own.
    pub(crate) fn rulebook(&self) -> Result<KernelRules, ConfigError> {
        let mut rules = KernelRules::load(self.sections(), &self.options.rule_folders)?;
        rules.keep_only(&self.options.only_rules).map_err(ConfigError::UnknownRule)?;
        Ok(rules)
    }
}

/// Returns a warning for each rule that has failed to compile or to run.
pub(crate) fn take_failures(rules: &mut KernelRules) -> Vec<String> {
    rules.take_failures().iter().map(|failure| format!("{failure}; the rule is left out")).collect()
}
