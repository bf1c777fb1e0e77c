//! The operators of the model, as a table and on a roofline.

use std::collections::BTreeMap;

use gpuscope_engine::model::tables::gpu;
use gpuscope_engine::stats::operators::{Device, OperatorSummary};
use gpuscope_engine::stats::readable::{count, time};
use maud::{Markup, html};
use rustc_hash::FxHashMap;

use super::scope::{Scope, of_roof};
use crate::Result;
use crate::charts::operator_roofline::{OperatorPoint, operator_roofline};
use crate::display_value::{DisplayValue, format_quantity};
use crate::page_context::{PageContext, symbol};
use crate::page_url::PageUrl;
use crate::pages::common::sortable;

const MAX_OPERATORS: usize = 200;
/// Operators and roofs with less than this share of the time would only crowd the chart.
const MIN_PLOTTED_SHARE: f64 = 0.002;

/// Identifies an operator by its name and shapes, as the table shows them.
fn key(operator: &OperatorSummary) -> (String, String) {
    (operator.signature.name.clone(), operator.signature.brief_shapes())
}

/// Returns, for each operator, the timeline's URL of one launch of its longest kernel.
fn launch_urls(context: &PageContext, scope: &Scope, operators: &[OperatorSummary]) -> Vec<Option<PageUrl>> {
    let attribution = scope.times.attribution;
    let mut first_starts = FxHashMap::default();
    for (lane, ops) in &scope.ops {
        for (at, op) in ops.clone().zip(scope.lanes.lanes[*lane].ops.range(ops.clone())) {
            first_starts.entry((attribution.of(*lane, at), op.kind)).or_insert(op.start);
        }
    }
    let url = |operator: &OperatorSummary| {
        let mut calls = scope.times.calls.iter().filter(|work| work.kernel == operator.kernel);
        let call = calls.find(|work| std::ptr::eq(attribution.signature(work.call), operator.signature))?;
        let kinds = (0..).zip(&scope.lanes.kinds).filter(|(_, kind)| kind.name == operator.kernel);
        let start = kinds.filter_map(|(kind, _)| first_starts.get(&(Some(call.index), kind))).min()?;
        Some(context.url.timeline_event(operator.kernel, *start))
    };
    operators.iter().map(url).collect()
}

/// Lists the compute roofs that the operators are held against, the highest first.
fn peaks(scope: &Scope, device: &Device) -> Vec<(String, f64)> {
    let mut peaks = BTreeMap::<u64, (String, f64)>::new();
    for work in &scope.times.calls {
        let Some(cost) = scope.times.attribution.cost(work.index) else { continue };
        let plain = device.peak_flops(cost.dtype, false);
        let is_beyond = cost.suits_tensor_cores() && work.totals.flop_rate().is_some_and(|rate| rate > plain);
        let peak = device.peak_flops(cost.dtype, is_beyond || Device::applies_tensor_peak(cost, work.kernel));
        let name =
            || if peak > plain { format!("Tensor cores, {}", cost.dtype.name()) } else { "Other cores".to_owned() };
        peaks.entry(peak as u64).or_insert_with(|| (name(), 0.0)).1 += work.totals.time();
    }
    let least = MIN_PLOTTED_SHARE * scope.times.total().time();
    peaks
        .into_iter()
        .rev()
        .filter(|(_, (_, time))| *time >= least)
        .map(|(peak, (name, _))| (name, peak as f64))
        .collect()
}

fn roofline(
    context: &PageContext,
    scope: &Scope,
    operators: &[OperatorSummary],
    urls: &[Option<PageUrl>],
) -> Result<Markup> {
    let gpus = context.file.view.trace().rows::<gpu::Row>()?;
    let Some(device) = scope.lanes.lanes.first().and_then(|lane| Device::numbered(&gpus, lane.device)) else {
        return Ok(html! { p.muted { "There is no roofline, as the peaks of this GPU are not known." } });
    };
    let total = scope.times.total().time();
    let points = (1..).zip(operators).zip(urls).filter_map(|((number, operator), url)| {
        let (totals, (name, shapes)) = (&operator.totals, key(operator));
        let (mean, roof) = (scope.duration(totals.time()).text, of_roof(totals).text);
        let point = OperatorPoint {
            number,
            tooltip: format!("{number}. {name} {shapes}\n{mean}, {roof} roof"),
            href: url.as_ref().and_then(|url| context.href(url)),
            intensity: totals.flops / totals.bytes,
            rate: totals.flop_rate()?,
            share: totals.time() / total,
        };
        (point.share >= MIN_PLOTTED_SHARE && point.intensity.is_normal() && point.rate.is_normal()).then_some(point)
    });
    Ok(operator_roofline(&Vec::from_iter(points), device.memory_bandwidth, &peaks(scope, &device)))
}

pub fn table_and_roofline(context: &PageContext, scope: &Scope, base: Option<&Scope>) -> Result<Markup> {
    let all = scope.times.by_operator();
    let operators = &all[..all.len().min(MAX_OPERATORS)];
    let urls = launch_urls(context, scope, operators);
    let mut base_times = FxHashMap::<_, f64>::default();
    for operator in base.iter().flat_map(|base| base.times.by_operator()) {
        *base_times.entry(key(&operator)).or_default() += operator.totals.time();
    }
    let rate =
        |rate: Option<f64>, unit| DisplayValue::new(rate, |rate| format_quantity(rate, unit)).with_baseline(None);
    Ok(html! {
        (roofline(context, scope, operators, &urls)?)
        .scroll.bounded {
            table {
                thead {
                    tr {
                        (sortable("#", "Its rank by GPU time", true))
                        (sortable("Operator", "Select one to see its kernel on the timeline", false))
                        (sortable("Share", "Its share of all GPU time", true))
                        (sortable("GPU time", "The time of its kernels, copies and memsets", true))
                        (sortable("Calls", "Its calls that launched GPU work", true))
                        (sortable("Each", "The GPU time of one call", true))
                        (sortable("Of roof", "Its least time at the GPU's peaks, as a share of its GPU time", true))
                        (sortable("FLOP/s", "Its FLOPs over its GPU time", true))
                        (sortable("Bandwidth", "Its least bytes over its GPU time", true))
                        (sortable("Shapes", "Its tensors", false))
                    }
                }
                tbody {
                    @for ((number, operator), url) in (1..).zip(operators).zip(&urls) {
                        @let (totals, key) = (&operator.totals, key(operator));
                        @let before = base.map(|base| base.duration(base_times.get(&key).copied().unwrap_or_default()));
                        @let calls = scope.per_step(totals.instances as f64);
                        tr {
                            td.number.muted data-value=(number) { (number) }
                            td { @if let Some(url) = url { (context.link(url, symbol(&key.0))) } @else { (symbol(&key.0)) } }
                            (scope.share_cell(totals.time()))
                            (scope.duration(totals.time()).with_baseline(before).cell())
                            (rate(Some(calls), "").cell())
                            (DisplayValue::new(totals.time() / totals.instances as f64, time).with_baseline(None).cell())
                            @if totals.roof().is_some() { (of_roof(totals).with_baseline(None).cell()) } @else {
                                td.number.muted title=(operator.model) { "no model" }
                            }
                            (rate(totals.flop_rate(), "flop/s").cell())
                            (rate(totals.byte_rate(), "byte/s").cell())
                            td.symbol { (key.1) }
                        }
                    }
                }
            }
        }
        @if all.len() > operators.len() {
            p.muted {
                "These are the longest " (MAX_OPERATORS) " of " (count(all.len() as f64)) ". The report "
                (context.link(&context.url.of_report("op_sum"), "op_sum")) " has all, for the whole run."
            }
        }
    })
}
