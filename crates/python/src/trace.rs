//! An open file of any kind, or the tables of a job.

use std::path::PathBuf;
use std::sync::Arc;

use gpuscope_engine::documents::{Document, comparison};
use gpuscope_engine::kernel::diff::{Comparison, Pair};
use gpuscope_engine::kernel::rules::Rulebook;
use gpuscope_engine::kernel::section::Library;
use gpuscope_engine::kernel::timeline::{Families, analyze};
use gpuscope_engine::model::tables::profiled_launch;
use gpuscope_engine::stats::readable::{describe_gaps, describe_loss};
use gpuscope_engine::stats::{Filter, RangeSelector, Report, Request, View, Window, rules};
use gpuscope_engine::{ArrowTable, Database, KernelReport, arrow_tables, has_only_counters, read_side};
use gpuscope_web::{Settings, Site};
use pyo3::prelude::*;

use crate::failure::{Failure, Result};
use crate::kernels::Kernels;
use crate::table::Table;
use crate::work;

/// A result, and what the user should be warned of.
pub type Warned<T> = (T, Vec<String>);

/// `gpuscope.Filter`
#[derive(FromPyObject)]
pub struct Narrowing {
    start_ns: Option<i64>,
    end_ns: Option<i64>,
    nvtx: Option<String>,
    devices: Vec<u32>,
    pids: Vec<u32>,
}

impl Narrowing {
    pub fn resolve(&self, trace: &dyn gpuscope_engine::model::Trace) -> gpuscope_engine::stats::Result<Filter> {
        let whole = Window::default();
        let window = Window { start: self.start_ns.unwrap_or(whole.start), end: self.end_ns.unwrap_or(whole.end) };
        let filter = Filter { window, devices: self.devices.clone(), pids: self.pids.clone(), thread: None };
        let Some(range) = &self.nvtx else { return Ok(filter) };
        let range = range
            .parse::<RangeSelector>()
            .map_err(|cause| gpuscope_engine::stats::Error::NoSuchRange(cause.to_string()))?;
        range.narrow(trace, filter)
    }
}

#[pyclass(frozen, module = "gpuscope._native")]
pub struct Trace {
    pub path: PathBuf,
    pub trace: Arc<dyn gpuscope_engine::model::Trace>,
}

fn known_reports() -> Vec<&'static Report> {
    gpuscope_engine::stats::reports::ALL.iter().copied().chain(rules::ALL.map(|rule| &rule.report)).collect()
}

pub fn rulebook(folders: &[PathBuf]) -> Result<Rulebook> {
    Ok(Rulebook::load(&Library::load(&[])?, folders)?)
}

pub fn failures(rules: &mut Rulebook) -> Vec<String> {
    rules.take_failures().iter().map(|failure| format!("{failure}; the rule is left out")).collect()
}

impl Trace {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn timeline(&self, filter: &Narrowing) -> Result<View<'_>> {
        if !self.has_timeline() {
            return Err(Failure::no_data(format_args!("{} holds counters of kernels and no timeline", self.name())));
        }
        Ok(View::new(&*self.trace, filter.resolve(&*self.trace)?))
    }

    fn counters(&self) -> Result<KernelReport> {
        let lacking = || Failure::no_data(format_args!("{} holds no counters of kernels", self.name()));
        KernelReport::of(&self.path, self.trace.clone()).ok_or_else(lacking)
    }

    fn gaps(&self) -> Result<Vec<String>> {
        Ok(describe_gaps(&View::new(&*self.trace, Filter::default()))?)
    }
}

#[pymethods]
impl Trace {
    #[new]
    fn open(py: Python, path: PathBuf) -> Result<Self> {
        work::run(py, || Ok(Self { trace: gpuscope_engine::open(&path)?.into(), path }))
    }

    fn has_timeline(&self) -> bool {
        !has_only_counters(&*self.trace)
    }

    fn has_counters(&self) -> bool {
        self.trace.part_count(profiled_launch::TABLE.name) > 0
    }

    fn stats(&self, py: Python, name: &str, filter: Narrowing) -> Result<Warned<Table>> {
        work::run(py, || {
            let (request, view) = (Request::parse(name, &known_reports())?, self.timeline(&filter)?);
            let table = Table(ArrowTable::of_report(&request.run(&view)?));
            let missing = request
                .report
                .missing_data(&*self.trace)
                .map(|data| format!("{name} is empty: the trace has no {data}"));
            let is_blind = request.report.is_blind_to_graphs_of(&*self.trace);
            let blind =
                is_blind.then(|| "CUDA graphs were traced as a whole, and their kernels are left out".to_owned());
            Ok((table, describe_gaps(&view)?.into_iter().chain(missing).chain(blind).collect()))
        })
    }

    fn tables(&self, py: Python) -> Result<Vec<String>> {
        work::run(py, || arrow_tables::table_names(&*self.trace).map_err(Failure::format))
    }

    fn table(&self, py: Python, name: &str) -> Result<Warned<Table>> {
        work::run(py, || {
            let unknown = || Failure::unknown(format_args!("there is no table {name}; tables() lists those with rows"));
            let (schema, batches) =
                arrow_tables::read_table(&*self.trace, name).map_err(Failure::format)?.ok_or_else(unknown)?;
            Ok((Table(ArrowTable { schema, batches }), self.gaps()?))
        })
    }

    fn query(&self, py: Python, sql: &str) -> Result<Warned<Table>> {
        work::run(py, || {
            let database = Database::new(self.trace.clone()).map_err(Failure::format)?;
            Ok((Table(ArrowTable::of_query(database.prepare(sql)?)?), self.gaps()?))
        })
    }

    fn analyze_timeline(
        &self,
        py: Python,
        filter: Narrowing,
        families: Option<PathBuf>,
        rule_folders: Vec<PathBuf>,
    ) -> Result<Warned<String>> {
        work::run(py, || {
            let view = self.timeline(&filter)?;
            let mut analysis = analyze(&view, &Families::load(families.as_deref())?)?;
            let mut warnings = describe_gaps(&view)?;
            if gpuscope_engine::has_counters(view.trace()) {
                let mut rules = rulebook(&rule_folders)?;
                analysis.add_counters(view.trace(), &mut rules)?;
                warnings.extend(failures(&mut rules));
            }
            let document = Document::of_timeline(self.name(), &view.loss()?, analysis);
            Ok((serde_json::to_string(&document).map_err(Failure::internal)?, warnings))
        })
    }

    fn analyze_counters(&self, py: Python, findings: usize, rule_folders: Vec<PathBuf>) -> Result<Warned<String>> {
        work::run(py, || {
            let (report, mut rules) = (self.counters()?, rulebook(&rule_folders)?);
            let launches = report.profile(Default::default(), &Rulebook::reads_instances_of)?.launches;
            let (diagnoses, loss) = (report.diagnose(&launches, &mut rules)?, report.loss()?);
            let document = Document::of_counters(self.name(), &loss, &diagnoses, findings);
            let warnings = [failures(&mut rules), report.notices()?, describe_loss(&loss)].concat();
            Ok((serde_json::to_string(&document).map_err(Failure::internal)?, warnings))
        })
    }

    fn kernels(&self, py: Python) -> Result<Warned<Kernels>> {
        work::run(py, || Ok((Kernels::load(self.counters()?)?, self.gaps()?)))
    }

    fn html(&self, py: Python, rooflines_of: Option<u32>) -> Result<String> {
        work::run(py, || {
            let (library, families) = (Library::load(&[])?, Families::load(None)?);
            let settings = Settings { library, families, rule_folders: Vec::new(), source_folders: Vec::new() };
            // A notebook gets shared, and the folders of this machine are no part of it.
            let name = self.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let files = [(name, View::new(&*self.trace, Filter::default()))];
            Ok(gpuscope_web::excerpt(&Site::new(&files, &settings), rooflines_of)?)
        })
    }
}

#[pyfunction]
pub fn reports() -> Vec<(&'static str, &'static str)> {
    known_reports().into_iter().map(|report| (report.name, report.help)).collect()
}

#[pyfunction]
pub fn diff(
    py: Python,
    before: PathBuf,
    after: PathBuf,
    pairs: Vec<String>,
    rule_folders: Vec<PathBuf>,
) -> Result<Warned<String>> {
    work::run(py, || {
        let pairs =
            pairs.iter().map(|pair| pair.parse::<Pair>().map_err(Failure::value)).collect::<Result<Vec<_>>>()?;
        let (mut rules, mut warnings) = (rulebook(&rule_folders)?, Vec::new());
        let mut read = |path: &PathBuf| -> Result<_> {
            let (side, loss) = read_side(path, &mut rules)?;
            warnings.extend(describe_loss(&loss).iter().map(|loss| format!("{}: {loss}", path.display())));
            Ok(side)
        };
        let compared = Comparison::new(read(&before)?, read(&after)?, &pairs).map_err(Failure::unknown)?;
        Ok((comparison::document(&compared).to_string(), [warnings, failures(&mut rules)].concat()))
    })
}
