//! The document of `analyze -f json`. Its keys are fixed; see `docs/analyze.md` and `docs/kernel-advice.md`.

use std::collections::BTreeMap;

use gpuscope_findings::{Finding, Source};
use gpuscope_kernel::rules::{self, Diagnosis};
use gpuscope_model::Loss;
use gpuscope_timeline::Analysis;
use gpuscope_timeline::job::Job;
use serde::Serialize;

use crate::dumps::Dumps;

/// The JSON document for a timeline, a report of counters or a job.
#[derive(Serialize)]
pub struct AnalysisDocument {
    schema: u32,
    file: String,
    complete: bool,
    loss: LossJson,
    #[serde(flatten)]
    body: Body,
    /// Only for the files of a monitor.
    #[serde(skip_serializing_if = "Option::is_none")]
    monitor: Option<Dumps>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Timeline(Box<Analysis>),
    /// `gpus` and `phases` describe a timeline. They are empty here, so that every document has the same keys.
    Counters {
        gpus: [(); 0],
        phases: [(); 0],
        kernels: Vec<KernelJson>,
    },
    Job {
        gpus: [(); 0],
        phases: [(); 0],
        kernels: [(); 0],
        job: Box<Job>,
    },
}

#[derive(Serialize)]
struct LossJson {
    dropped_records: u64,
    invalid_times: u64,
}

#[derive(Serialize)]
struct KernelJson {
    name: String,
    mangled_name: String,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    launches: Vec<u32>,
    duration_ns: Option<f64>,
    saved_ns: f64,
    owner: &'static str,
    bound: &'static str,
    roof: Option<RoofJson>,
    at_roof: bool,
    verdict: String,
    findings: Vec<FindingJson>,
    unchecked: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize)]
struct RoofJson {
    unit: &'static str,
    percent: f64,
}

#[derive(Serialize)]
struct FindingJson {
    rule: String,
    speedup: f64,
    message: String,
    fix: String,
    evidence: BTreeMap<String, f64>,
    source: Option<Source>,
    next_roof: Option<&'static str>,
    cause: Option<String>,
    together_with: Option<String>,
}

fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

impl AnalysisDocument {
    fn new(file: String, loss: &Loss, body: Body) -> Self {
        let lost = LossJson { dropped_records: loss.dropped_records, invalid_times: loss.invalid_times };
        Self { schema: 1, file, complete: loss.is_complete(), loss: lost, body, monitor: None }
    }

    /// Makes the document of a monitor's files whose timelines are not diagnosed.
    pub fn of_dumps(file: String, dumps: Dumps) -> Self {
        Self::new(file, &Loss::default(), Body::Counters { gpus: [], phases: [], kernels: Vec::new() })
            .with_dumps(Some(dumps))
    }

    pub fn with_dumps(self, monitor: Option<Dumps>) -> Self {
        Self { monitor, ..self }
    }

    pub fn of_timeline(file: String, loss: &Loss, analysis: Analysis) -> Self {
        Self::new(file, loss, Body::Timeline(analysis.into()))
    }

    pub fn of_counters(file: String, loss: &Loss, diagnoses: &[Diagnosis], max_findings: usize) -> Self {
        let kernels = diagnoses.iter().map(|diagnosis| kernel(diagnosis, max_findings)).collect();
        Self::new(file, loss, Body::Counters { gpus: [], phases: [], kernels })
    }

    /// Makes the document of a job. `file` is the name of the job's files together.
    pub fn of_job(file: String, job: Job) -> Self {
        let is_whole = job.missing.missing_ranks.is_empty() && job.missing.damaged.is_empty();
        let loss = job.loss;
        let body = Body::Job { gpus: [], phases: [], kernels: [], job: job.into() };
        Self { complete: is_whole, ..Self::new(file, &loss, body) }
    }
}

fn kernel(diagnosis: &Diagnosis, max_findings: usize) -> KernelJson {
    let rules::LaunchAdvice { launch, advice } = diagnosis.typical();
    let mut launches = Vec::from_iter(diagnosis.launches.iter().map(|advised| advised.launch.row.launch));
    launches.sort_unstable();
    KernelJson {
        name: launch.simple_name(),
        mangled_name: launch.row.mangled_name.clone(),
        grid: launch.grid(),
        block: launch.block(),
        launches,
        duration_ns: launch.duration(),
        saved_ns: diagnosis.time_saved().round(),
        owner: advice.owner.id(),
        bound: advice.bound.name(),
        roof: advice.roof.map(|(roof, share)| RoofJson { unit: roof.id, percent: hundredths(100.0 * share) }),
        at_roof: advice.is_at_roof() && advice.findings.is_empty(),
        verdict: advice.verdict(),
        findings: advice.findings.iter().take(max_findings).map(finding).collect(),
        unchecked: advice.unchecked.iter().map(|(gap, rules)| (gap.to_string(), rules.clone())).collect(),
    }
}

fn finding(finding: &Finding) -> FindingJson {
    FindingJson {
        rule: finding.rule.clone(),
        speedup: hundredths(finding.speedup),
        message: finding.message.clone(),
        fix: finding.fix.clone(),
        evidence: finding.evidence.iter().cloned().collect(),
        source: finding.source.clone(),
        next_roof: finding.next_roof.map(|roof| roof.id),
        cause: finding.cause.clone(),
        together_with: finding.together_with.clone(),
    }
}
