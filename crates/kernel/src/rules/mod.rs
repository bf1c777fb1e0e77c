//! Rules: Rhai scripts that each look for one cause of a kernel's slowness. See `docs/advice.md` and `docs/rules.md`.

mod diagnosis;
mod finding;
mod limits;
mod roofs;
mod script;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use diagnosis::{Advised, Diagnosis, Lines, diagnose};
use finding::{RuleOutput, WORTHWHILE};
use gpuscope_findings::{Finding, files, read_text};
use limits::LimitedEngine;
use rhai::{AST, Dynamic, Engine, EvalAltResult, Position, Scope};
use roofs::{ATTAINABLE, Roofs};
pub use roofs::{Bound, COMPUTE, MEMORY, Roof};
use script::{Facts, Kernel, Lacks, MAX_CALL_DEPTH, MAX_ITEMS, MAX_STEPS, MAX_STRING_BYTES, OPCODES};

use crate::profile::DURATION;
use crate::section::Library;
use crate::source::LineLocator;
use crate::{FileError, Launch, Unknown};

macro_rules! built_in {
    ($($id:literal),+ $(,)?) => { [$(($id, include_str!(concat!("../../rules/", $id, ".rhai")))),+] };
}

const BUILT_IN: &[(&str, &str)] = &built_in![
    "uncoalesced-global",
    "bank-conflicts",
    "fp64",
    "divergence",
    "atomic-contention",
    "local-memory",
    "small-grid",
    "partial-warps",
    "tail-wave",
    "low-occupancy",
    "no-tensor-cores",
    "barrier-stall",
    "memory-latency",
    "cache-misses",
    "imbalance",
];

pub struct Rule {
    pub id: String,
    /// The first of the `//!` lines at the top of its file.
    pub title: String,
    /// The paragraphs of the others.
    pub help: Vec<String>,
    /// `None` for a built-in one.
    pub path: Option<PathBuf>,
    /// `None` once it has failed.
    script: Option<AST>,
}

#[derive(Clone, Debug)]
pub struct Advice {
    pub bound: Bound,
    /// The busiest unit, and the share of its peak that it had.
    pub roof: Option<(&'static Roof, f64)>,
    /// Best first.
    pub findings: Vec<Finding>,
    /// The rules that lacked a metric, by the flag that collects it.
    pub unchecked: BTreeMap<String, Vec<String>>,
    /// The way to find the source line of each of `findings`.
    locators: Vec<LineLocator>,
}

impl Advice {
    /// Only doing less work on its busiest unit would make it notably faster.
    pub fn is_at_roof(&self) -> bool {
        self.roof.is_some_and(|(_, share)| share * WORTHWHILE > ATTAINABLE)
    }

    pub fn verdict(&self) -> String {
        let Some((roof, share)) = self.roof else {
            return "There is no verdict without the kernel's throughputs.".into();
        };
        let (unit, share) = (roof.label, format!("{:.0}% of its peak", 100.0 * share));
        let bound = match self.bound {
            Bound::Memory => format!("Memory bound, by {unit} at {share}."),
            Bound::Compute => format!("Compute bound, by {unit} at {share}."),
            Bound::Latency | Bound::Unknown => format!("Latency bound: its nearest roof is {unit}, at {share}."),
        };
        match (self.findings.is_empty(), self.is_at_roof()) {
            (true, true) => format!("{bound} It is at its roof: only less work there would make it faster."),
            (true, false) => format!("{bound} No rule that ran found a gain of 10% or more."),
            (false, _) => bound,
        }
    }
}

pub struct Rulebook {
    /// It runs the built-in rules.
    engine: Engine,
    /// It runs the rules of users.
    limited: LazyCell<LimitedEngine>,
    rules: Vec<Rule>,
    library: Rc<Library>,
    /// The first section that collects each metric.
    sections: BTreeMap<String, String>,
    failures: Vec<FileError>,
}

impl Rulebook {
    /// The built-in rules, then the `.rhai` files of each folder. A later one replaces an earlier of its name.
    pub fn load(library: &Library, folders: &[PathBuf]) -> Result<Self, FileError> {
        let sections = library.sections().iter().rev().flat_map(|section| {
            library.all_metrics(&[section]).into_iter().map(|metric| (metric.to_owned(), section.id.clone()))
        });
        let mut book = Self {
            engine: script::engine(),
            limited: LazyCell::new(LimitedEngine::new),
            rules: Vec::new(),
            library: Rc::new(library.clone()),
            sections: sections.collect(),
            failures: Vec::new(),
        };
        BUILT_IN.iter().for_each(|(id, text)| book.add(id, text, None));
        for folder in folders {
            for path in files(folder, "rhai", "py")? {
                match read_text(&path) {
                    Ok(text) => book.add(&path.file_stem().unwrap_or_default().to_string_lossy(), &text, Some(&path)),
                    Err(error) => book.failures.push(error),
                }
            }
        }
        Ok(book)
    }

    fn add(&mut self, id: &str, text: &str, path: Option<&Path>) {
        let text = text.trim_start_matches('\u{feff}');
        let about = Vec::from_iter(text.trim_start().lines().map_while(|line| Some(line.strip_prefix("//!")?.trim())));
        let (title, help) = about.split_first().unwrap_or((&"", &[]));
        let help = help.split(|line| line.is_empty()).filter(|lines| !lines.is_empty()).map(|lines| lines.join(" "));
        let path = path.map(Path::to_owned);
        let mut rule = Rule { id: id.to_owned(), title: (*title).to_owned(), help: help.collect(), path, script: None };
        let engine = if rule.path.is_some() { &self.limited.engine } else { &self.engine };
        match engine.compile(text) {
            Ok(script) => rule.script = Some(script),
            Err(error) => {
                let message = limits::disabled_word_at(text, error.1).unwrap_or_else(|| error.0.to_string());
                self.failures.push(rule.failure(error.1, message));
            }
        }
        self.rules.retain(|known| known.id != id);
        self.rules.push(rule);
    }

    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    pub fn rule(&self, id: &str) -> Result<&Rule, Unknown> {
        let found = self.rules.iter().find(|rule| rule.id == id);
        found.ok_or_else(|| Unknown::among(id, self.rules.iter().map(|rule| rule.id.as_str())))
    }

    /// Drops the other rules, unless there are no ids.
    pub fn keep_only(&mut self, ids: &[String]) -> Result<(), Unknown> {
        ids.iter().try_for_each(|id| self.rule(id).map(drop))?;
        self.rules.retain(|rule| ids.is_empty() || ids.contains(&rule.id));
        Ok(())
    }

    /// Whether rules read this metric's instances.
    pub fn reads_instances_of(metric: &str) -> bool {
        metric == OPCODES
    }

    /// The errors of scripts since the last call. A script that has failed is not run again.
    pub fn take_failures(&mut self) -> Vec<FileError> {
        std::mem::take(&mut self.failures)
    }

    pub fn advise(&mut self, launch: &Launch) -> Advice {
        let facts = Rc::new(Facts {
            metrics: launch.metrics.clone(),
            roofs: Roofs::of(&launch.metrics),
            library: self.library.clone(),
            name: launch.simple_name(),
            architecture: launch.compute_capability().and_then(|capability| capability.parse().ok()),
        });
        let (mut findings, mut unchecked) = (Vec::new(), BTreeMap::<String, Vec<String>>::new());
        for rule in &mut self.rules {
            let outcome = match rule.path {
                Some(_) => self.limited.run(|engine| rule.run(engine, &facts)),
                None => rule.run(&self.engine, &facts),
            };
            match outcome {
                Ok(finding) => findings.extend(finding),
                Err(Stop::Lacks(metric)) => {
                    let section = self.sections.get(&metric).map(|section| format!("--section {section}"));
                    unchecked
                        .entry(section.unwrap_or(format!("--metrics {metric}")))
                        .or_default()
                        .push(rule.id.clone());
                }
                Err(Stop::Failed(position, message)) => {
                    self.failures.push(rule.failure(position, message));
                    rule.script = None;
                }
            }
        }
        let verdict = facts.roofs.as_ref().map(Roofs::verdict);
        let findings = facts.roofs.as_ref().map(|roofs| finding::worthwhile(findings, roofs, &facts.metrics));
        let ranked = finding::rank(findings.unwrap_or_default());
        let (findings, locators) = ranked.into_iter().map(|output| (output.finding, output.locator)).unzip();
        Advice {
            bound: verdict.map_or(Bound::Unknown, |(bound, ..)| bound),
            roof: verdict.map(|(_, roof, share)| (roof, share)),
            findings,
            locators,
            unchecked,
        }
    }
}

enum Stop {
    Lacks(String),
    Failed(Position, String),
}

impl Rule {
    fn run(&self, engine: &Engine, facts: &Rc<Facts>) -> Result<Option<RuleOutput>, Stop> {
        let Some(script) = &self.script else { return Ok(None) };
        facts.get(DURATION).ok_or_else(|| Stop::Lacks(DURATION.to_owned()))?;
        let roofs = facts.roofs.as_ref().ok_or_else(|| Stop::Lacks(COMPUTE.to_owned()))?;
        let mut scope = Scope::new();
        scope.push("kernel", Kernel(facts.clone()));
        let returned: Dynamic = engine.eval_ast_with_scope(&mut scope, script).map_err(|error| stop(*error))?;
        if returned.is_unit() {
            return Ok(None);
        }
        // What a script returns is nearly always its last statement.
        let last = || script.statements().last().map_or(Position::NONE, rhai::Stmt::position);
        RuleOutput::read(&self.id, returned, facts, roofs).map(Some).map_err(|message| Stop::Failed(last(), message))
    }

    fn failure(&self, position: Position, message: String) -> FileError {
        let path = self.path.clone().unwrap_or_else(|| format!("{}.rhai", self.id).into());
        FileError::Invalid { path, line: position.line().unwrap_or(1), message }
    }
}

fn stop(mut error: EvalAltResult) -> Stop {
    let position = error.take_position();
    match error {
        EvalAltResult::ErrorInFunctionCall(.., inner, _) => match stop(*inner) {
            Stop::Failed(inner, message) => Stop::Failed(inner.or_else(position), message),
            lacks => lacks,
        },
        EvalAltResult::ErrorRuntime(value, _) => match value.try_cast_result::<Lacks>() {
            Ok(Lacks(metric)) => Stop::Lacks(metric),
            Err(thrown) => Stop::Failed(position, thrown.to_string()),
        },
        EvalAltResult::ErrorTooManyOperations(_) => {
            Stop::Failed(position, format!("the rule took more than {MAX_STEPS} steps"))
        }
        EvalAltResult::ErrorTerminated(limit, _) => Stop::Failed(position, limit.to_string()),
        EvalAltResult::ErrorStackOverflow(_) => {
            Stop::Failed(position, format!("the rule nests more than {MAX_CALL_DEPTH} calls"))
        }
        EvalAltResult::ErrorDataTooLarge(..) => {
            let limit = format!("{} KiB of text or {MAX_ITEMS} items", MAX_STRING_BYTES >> 10);
            Stop::Failed(position, format!("a value holds more than {limit}"))
        }
        error => Stop::Failed(position, error.to_string()),
    }
}
