//! The GPU work that the page of the model is about.

use gpuscope_engine::stats::cuda::{GpuLanes, LaunchedOp};
use gpuscope_engine::stats::operators::{CodeLine, ModelTimes, OpRange, Totals, keep_steps_with_shapes};
use gpuscope_engine::stats::readable::{percent, time};
use maud::{Markup, html};

use crate::Result;
use crate::display_value::{DisplayValue, format_percent};
use crate::file_set::CachedFile;
use crate::page_url::PageUrl;

/// The work of a span, or else of the steady steps, or else of the whole run.
pub struct Scope<'v> {
    pub times: ModelTimes<'v>,
    pub lanes: &'v GpuLanes<'v>,
    pub ops: Vec<OpRange>,
    /// The number of steady steps, over all GPUs, if the scope is those.
    pub steps: Option<usize>,
    /// The GPU time of the scope before it is narrowed to a module or a line.
    pub whole: f64,
}

/// Returns the runs of ops that start within a span.
fn ops_within(lanes: &GpuLanes, (from, to): (i64, i64)) -> Vec<OpRange> {
    let is_within = |op: &LaunchedOp| (from..to).contains(&op.start);
    let mut ranges = Vec::new();
    for (index, lane) in lanes.lanes.iter().enumerate() {
        let runs = lane.ops.chunk_by(|a, b| is_within(a) == is_within(b));
        ranges.extend(runs.filter(|run| is_within(&lane.ops.at(run.start))).map(|run| (index, run)));
    }
    ranges
}

impl<'v> Scope<'v> {
    pub fn load(file: &'v CachedFile, span: Option<(i64, i64)>) -> Result<Self> {
        let work = file.work()?;
        let steady = work.loops.main().filter(|_| span.is_none()).map(|main| {
            let mut steps = Vec::from_iter(main.steady_steps().map(|step| (step.lane, step.ops.clone())));
            keep_steps_with_shapes(&mut steps, &work.lanes, &work.attribution, Clone::clone);
            steps
        });
        let steps = steady.as_ref().map(Vec::len);
        let ops = steady.unwrap_or_else(|| ops_within(&work.lanes, span.unwrap_or((i64::MIN, i64::MAX))));
        let times = ModelTimes::of(file.view, &work.lanes, &work.attribution, ops.iter().cloned())?;
        Ok(Self { whole: times.total().time().max(1.0), times, lanes: &work.lanes, ops, steps })
    }

    /// Keeps the work of the module that the URL names, if it names one.
    pub fn in_module(mut self, url: &PageUrl) -> Self {
        url.module.iter().for_each(|path| self.times.keep_module(path));
        self
    }

    /// Keeps the work of the line that the URL names, if it names one.
    pub fn at_line(mut self, url: &PageUrl) -> Self {
        if let Some(chosen) = &url.line {
            let is_chosen = |line: &CodeLine| line.to_string() == *chosen;
            self.times.calls.retain(|work| work.call.source.iter().chain(&work.call.library_source).any(is_chosen));
            self.times.unattributed = Totals::default();
        }
        self
    }

    pub fn per_step(&self, sum: f64) -> f64 {
        sum / self.steps.unwrap_or(1) as f64
    }

    /// Formats a sum of times as that of one step.
    pub fn duration(&self, sum: f64) -> DisplayValue {
        DisplayValue::new(self.per_step(sum), |mean| if mean == 0.0 { "–".to_owned() } else { time(mean) })
    }

    /// Renders a time's share of the whole as a table cell with a bar.
    pub fn share_cell(&self, sum: f64) -> Markup {
        let share = format_percent(100.0 * sum / self.whole);
        html! { td.number.share data-value=(sum) style={ "--share:" (share) } { (share) } }
    }
}

/// Says how near some work is to its roof, as in `82% memory`.
pub fn of_roof(totals: &Totals) -> DisplayValue {
    let describe =
        |(roof, share): (_, f64)| DisplayValue { number: Some(share), text: format!("{} {roof}", percent(share)) };
    totals.roof().map(|(roof, share)| (roof.label(), share)).map(describe).unwrap_or_default()
}
