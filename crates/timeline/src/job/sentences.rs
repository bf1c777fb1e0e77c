//! Describes the analysis of a job in sentences, for the terminal and for pages alike.

use gpuscope_findings::Source;
use gpuscope_stats::readable::{count, percent, time};

use super::memory;
use super::merged::Job;
use super::parallelism::{Parallelism, ParallelismSummary};
use crate::phase::TimeBreakdown;

/// A smaller bubble is not worth a fix.
const MIN_BUBBLE: f64 = 0.1;

/// One thing that slows a job down.
pub struct JobFinding<'j> {
    pub message: &'j str,
    pub source: Option<&'j Source>,
    pub fix: Option<&'j str>,
}

impl JobFinding<'_> {
    /// Returns the line of code, as in `train.py:12 in collate: x = decode(file)`.
    pub fn place(&self) -> Option<String> {
        let Source { line, text, function, .. } = self.source?;
        let function = function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
        let text = text.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        Some(format!("{}:{}{function}{text}", line.file_name(), line.line))
    }
}

impl std::fmt::Display for JobFinding<'_> {
    /// Writes the finding as one paragraph.
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}", self.message)?;
        self.source
            .iter()
            .try_for_each(|source| write!(out, " See {}:{}.", source.line.file_name(), source.line.line))?;
        self.fix.iter().try_for_each(|fix| write!(out, " Fix: {fix}"))
    }
}

fn share(part: i64, whole: i64) -> String {
    percent(part as f64 / (whole as f64).max(1.0))
}

/// Lists the parts of a time that matter, as in `compute 60%, host work 40%`.
fn shares(parts: &TimeBreakdown) -> String {
    let whole = parts.values().into_iter().fold(0, i64::saturating_add);
    let large = TimeBreakdown::LABELS.iter().zip(parts.values()).filter(|(_, part)| *part > whole / 200);
    Vec::from_iter(large.map(|(label, part)| format!("{label} {}", share(part, whole)))).join(", ")
}

fn describe_groups(ParallelismSummary { kind, groups, size }: &ParallelismSummary) -> String {
    let (noun, members) = if *kind == Parallelism::Pipeline { ("pipelines", "stages") } else { ("groups", "ranks") };
    let several = if *groups == 1 { String::new() } else { format!("{} {noun} of ", count(*groups as f64)) };
    format!("{} ({several}{} {members})", kind.label(), count(*size as f64))
}

impl Job {
    /// Says how many ranks there are, and how long they run.
    pub fn headline(&self) -> String {
        let hosts = if self.hosts > 1 { format!(" on {} hosts", count(self.hosts as f64)) } else { String::new() };
        let plural = if self.ranks.len() == 1 { "" } else { "s" };
        format!("{} rank{plural}{hosts}: {} each", count(self.ranks.len() as f64), time(self.span_ns as f64))
    }

    /// Says where the ranks' time goes, how they communicate, and how much memory they take.
    pub fn describe(&self) -> Vec<String> {
        [self.describe_time(), self.describe_collectives(), memory::describe(&self.ranks)].concat()
    }

    /// Says where the ranks' time goes.
    fn describe_time(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if let Some(steady) = &self.steady {
            sentences.push(format!("A steady step takes {}: {}.", time(steady.step_ns as f64), shares(&steady.time)));
        }
        let parts = Some(shares(&self.time)).filter(|parts| !parts.is_empty());
        sentences.extend(parts.map(|parts| format!("Average time per rank, over the whole run: {parts}.")));
        if self.bound != "unknown" {
            let bound = if self.bound == "gpu" { "GPU" } else { &self.bound };
            sentences.push(match bound {
                "mixed" => "The job is GPU bound.".to_owned(),
                _ => format!("The job is {bound} bound."),
            });
        }
        if self.communication_ns > 0 {
            let (total, overlap) = (time(self.communication_ns as f64), share(self.overlap_ns, self.communication_ns));
            sentences.push(format!("A rank communicates for {total}, of which {overlap} overlaps compute."));
        }
        sentences
    }

    /// Says how the ranks communicate, and whether any stands out.
    pub(crate) fn describe_collectives(&self) -> Vec<String> {
        if self.collectives == 0 {
            return vec![
                "No collective matches across ranks, so no clocks are aligned and no straggler can be named."
                    .to_owned(),
            ];
        }
        let [waiting, moving] = [self.waiting_ns, self.moving_ns].map(|part| time(part as f64));
        let unmatched = Some(self.unmatched_collectives).filter(|unmatched| *unmatched > 0);
        let unmatched = unmatched.map(|more| format!(" {} more do not match.", count(more as f64))).unwrap_or_default();
        let matched = count(self.collectives as f64);
        let mut sentences = vec![format!(
            "In {matched} collectives a rank waits {waiting} for the last rank, and moves data for {moving}.{unmatched}"
        )];
        if !self.parallelism.is_empty() {
            sentences.push(format!(
                "Parallelism: {}.",
                Vec::from_iter(self.parallelism.iter().map(describe_groups)).join(", ")
            ));
        }
        if let Some(error) = self.clock_error_ns {
            sentences.push(format!("The clocks are aligned on these collectives, to within {}.", time(error as f64)));
        }
        if self.stragglers.is_empty() {
            sentences.push("No rank stands out as a straggler.".to_owned());
        }
        sentences
    }

    /// Returns at most this many stragglers, and then the pipelines and the exposed communication.
    pub fn findings(&self, max_stragglers: usize) -> Vec<JobFinding<'_>> {
        let stragglers = self.stragglers.iter().take(max_stragglers);
        let stragglers = stragglers.map(|own| JobFinding {
            message: &own.message,
            source: own.source.as_ref(),
            fix: Some(&own.fix),
        });
        let pipelines = self.pipelines.iter().map(|own| {
            let needs_fix = self.stragglers.is_empty() && (own.bottleneck.is_some() || own.bubble >= MIN_BUBBLE);
            JobFinding { message: &own.message, source: None, fix: needs_fix.then_some(own.fix) }
        });
        let exposed = self.exposed_communication.iter();
        let exposed = exposed.map(|own| JobFinding { message: &own.message, source: None, fix: Some(own.fix) });
        stragglers.chain(pipelines).chain(exposed).collect()
    }
}
