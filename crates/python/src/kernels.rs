//! The profiled launches of a report. Each is addressed by its place among them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use gpuscope_engine::kernel::source::{Count, Instruction};
use gpuscope_engine::kernel::{Launch, Value, explain, unit_of};
use gpuscope_engine::select::Filter;
use gpuscope_engine::{KernelReport, disassembler};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use serde_json::json;

use crate::failure::{Failure, Result};
use crate::trace::Warned;
use crate::work;

#[derive(IntoPyObject)]
pub enum Scalar<'a> {
    Integer(i64),
    Real(f64),
    Text(&'a str),
}

fn scalar(value: &Value) -> Option<Scalar<'_>> {
    match value {
        Value::Integer(integer) => Some(Scalar::Integer(*integer)),
        Value::Real(real) => Some(Scalar::Real(*real)),
        Value::Text(text) => Some(Scalar::Text(text)),
        Value::Missing(_) => None,
    }
}

type Instances<'a> = (Vec<Option<Scalar<'a>>>, Vec<Option<Scalar<'a>>>);

#[pyclass(frozen, module = "gpuscope._native")]
pub struct Kernels {
    report: KernelReport,
    launches: Vec<Launch>,
    /// Instances are most of a report, and many scripts want none.
    with_instances: OnceLock<Vec<Launch>>,
}

fn nth(launches: &[Launch], index: usize) -> Result<&Launch> {
    Ok(launches.get(index).ok_or_else(|| PyIndexError::new_err("there is no such launch"))?)
}

fn describe(instruction: &Instruction) -> serde_json::Value {
    let Instruction { function, offset, address, lines, first_line, ptx, sass, counts } = instruction;
    json!({
        "function": **function,
        "offset": offset,
        "address": address,
        "line": instruction.line().map(|line| (&*line.path, line.line)),
        "inlined": Vec::from_iter(lines.iter().map(|line| (&*line.path, line.line))),
        "first_line": first_line.as_ref().map(|line| (&*line.path, line.line)),
        "ptx": ptx.as_ref().map(|ptx| &*ptx.text),
        "sass": sass.as_ref().map(|sass| &sass.text),
        "live_registers": sass.as_ref().and_then(|sass| sass.live_registers),
        "samples": counts.get(Count::Samples),
        "executed": counts.get(Count::Executed),
        "stalls": BTreeMap::from_iter(counts.stalls()),
    })
}

impl Kernels {
    pub fn load(report: KernelReport) -> Result<Self> {
        let launches = report.profile(Default::default(), &|_| false)?.launches;
        Ok(Self { report, launches, with_instances: OnceLock::new() })
    }
}

#[pymethods]
impl Kernels {
    fn launches(&self) -> String {
        let describe = |launch: &Launch| {
            let ranges = launch.ranges.iter().map(|range| (&range.domain, &range.name, range.range_id.is_none()));
            let row = &launch.row;
            json!({
                "id": row.launch,
                "name": row.short_name,
                "demangled_name": row.demangled_name,
                "mangled_name": row.mangled_name,
                "grid": launch.grid(),
                "block": launch.block(),
                "pid": row.thread.pid(),
                "device": row.device,
                "stream": row.stream,
                "ranges": Vec::from_iter(ranges),
            })
        };
        serde_json::Value::from_iter(self.launches.iter().map(describe)).to_string()
    }

    fn metric_names(&self, launch: usize) -> Result<Vec<&str>> {
        Ok(nth(&self.launches, launch)?.metrics.iter_all().map(|(name, _)| name).collect())
    }

    /// With the reason if it has no value. `None` if the launch has no such metric.
    fn metric(&self, launch: usize, name: &str) -> Result<Option<(Option<Scalar<'_>>, Option<&str>)>> {
        Ok(nth(&self.launches, launch)?.metrics.get(name).map(|value| match value {
            Value::Missing(reason) => (None, Some(&**reason)),
            _ => (scalar(value), None),
        }))
    }

    /// Their keys, and their values.
    fn instances(&self, py: Python, launch: usize, name: &str) -> Result<Instances<'_>> {
        let launches = match self.with_instances.get() {
            Some(launches) => launches,
            None => {
                let loaded = work::run(py, || Ok(self.report.profile(Default::default(), &|_| true)?.launches))?;
                self.with_instances.get_or_init(|| loaded)
            }
        };
        let instances = nth(launches, launch)?.metrics.instances(name).iter();
        Ok(instances.map(|instance| (scalar(&instance.key), scalar(&instance.value))).unzip())
    }

    /// The ids of the launches.
    fn choose_by_nvtx(&self, py: Python, includes: Vec<String>, excludes: Vec<String>) -> Result<Vec<u32>> {
        work::run(py, || {
            let parse =
                |texts: &[String]| texts.iter().map(|text| text.parse().map_err(Failure::value)).collect::<Result<_>>();
            let filter =
                Filter { nvtx_include: parse(&includes)?, nvtx_exclude: parse(&excludes)?, ..Filter::default() };
            Ok(self.report.profile(filter, &|_| false)?.launches.iter().map(|launch| launch.row.launch).collect())
        })
    }

    /// Its instructions and its source files. The warning is for instructions without their SASS.
    fn code(&self, py: Python, launch: usize) -> Result<Warned<String>> {
        work::run(py, || {
            let mut launches = [nth(&self.launches, launch)?.clone()];
            let (mut modules, [launch]) = (self.report.modules(&mut launches)?, &launches);
            let failure =
                modules.disassemble(launch, &disassembler()).err().map(|cause| format!("there is no SASS: {cause}"));
            let text = |path| String::from_utf8_lossy(modules.file(launch, path).unwrap_or_default());
            let files = BTreeMap::from_iter(modules.paths(launch).map(|path| (path, text(path))));
            let instructions = Vec::from_iter(modules.listing(launch).instructions.iter().map(describe));
            let code = serde_json::to_string(&(instructions, files)).map_err(Failure::internal)?;
            Ok((code, failure.into_iter().collect()))
        })
    }
}

/// Its unit, and what it counts.
#[pyfunction]
pub fn describe_metric(name: &str) -> (String, Option<String>) {
    (unit_of(name), explain(name))
}
