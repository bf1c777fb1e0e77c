//! The document of `analyze -f json`. Its keys are fixed; see `docs/analyze.md` and `docs/advice.md`.

use std::collections::BTreeMap;

use gpuscope_kernel::job::Job;
use gpuscope_kernel::rules::{self, Diagnosis, Source};
use gpuscope_kernel::timeline::Analysis;
use gpuscope_model::Loss;
use serde::Serialize;

#[derive(Serialize)]
pub struct Document {
    schema: u32,
    file: String,
    complete: bool,
    loss: Lost,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Timeline(Box<Analysis>),
    /// The first two describe a timeline, which a report of counters has not.
    Counters {
        gpus: [(); 0],
        phases: [(); 0],
        kernels: Vec<Kernel>,
    },
    Job {
        gpus: [(); 0],
        phases: [(); 0],
        kernels: [(); 0],
        job: Box<Job>,
    },
}

#[derive(Serialize)]
struct Lost {
    dropped_records: u64,
    invalid_times: u64,
}

#[derive(Serialize)]
struct Kernel {
    name: String,
    mangled_name: String,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
    launches: Vec<u32>,
    duration_ns: Option<f64>,
    saved_ns: f64,
    bound: &'static str,
    roof: Option<Roof>,
    at_roof: bool,
    verdict: String,
    findings: Vec<Finding>,
    unchecked: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize)]
struct Roof {
    unit: &'static str,
    percent: f64,
}

#[derive(Serialize)]
struct Finding {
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

impl Document {
    fn new(file: String, loss: &Loss, body: Body) -> Self {
        let lost = Lost { dropped_records: loss.dropped_records, invalid_times: loss.invalid_times };
        Self { schema: 1, file, complete: loss.is_complete(), loss: lost, body }
    }

    pub fn of_timeline(file: String, loss: &Loss, analysis: Analysis) -> Self {
        Self::new(file, loss, Body::Timeline(analysis.into()))
    }

    pub fn of_counters(file: String, loss: &Loss, diagnoses: &[Diagnosis], most: usize) -> Self {
        let kernels = diagnoses.iter().map(|diagnosis| kernel(diagnosis, most)).collect();
        Self::new(file, loss, Body::Counters { gpus: [], phases: [], kernels })
    }

    /// `file` names the job's files together.
    pub fn of_job(file: String, job: Job) -> Self {
        let is_whole = job.gaps.missing_ranks.is_empty() && job.gaps.damaged.is_empty();
        let (loss, body) = (job.loss, Body::Job { gpus: [], phases: [], kernels: [], job: job.into() });
        Self { complete: is_whole, ..Self::new(file, &loss, body) }
    }
}

fn kernel(diagnosis: &Diagnosis, most: usize) -> Kernel {
    let rules::Advised { launch, advice } = diagnosis.typical();
    let mut launches = Vec::from_iter(diagnosis.launches.iter().map(|advised| advised.launch.row.launch));
    launches.sort_unstable();
    Kernel {
        name: launch.simple_name(),
        mangled_name: launch.row.mangled_name.clone(),
        grid: launch.grid(),
        block: launch.block(),
        launches,
        duration_ns: launch.duration(),
        saved_ns: diagnosis.time_saved().round(),
        bound: advice.bound.name(),
        roof: advice.roof.map(|(roof, share)| Roof { unit: roof.id, percent: hundredths(100.0 * share) }),
        at_roof: advice.is_at_roof() && advice.findings.is_empty(),
        verdict: advice.verdict(),
        findings: advice.findings.iter().take(most).map(finding).collect(),
        unchecked: advice.unchecked.clone(),
    }
}

fn finding(finding: &rules::Finding) -> Finding {
    Finding {
        rule: finding.rule.clone(),
        speedup: hundredths(finding.estimate.speedup),
        message: finding.message.clone(),
        fix: finding.fix.clone(),
        evidence: finding.evidence.iter().cloned().collect(),
        source: finding.source.clone(),
        next_roof: finding.estimate.next_roof.map(|roof| roof.id),
        cause: finding.cause.clone(),
        together_with: finding.together_with.clone(),
    }
}
