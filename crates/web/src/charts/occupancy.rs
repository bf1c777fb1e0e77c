//! Occupancy over the range of each variable, and the calculator.

use gpuscope_engine::kernel::Launch;
use gpuscope_engine::kernel::occupancy::{Architecture, Block, Error, Resource, Step, Variable};
use gpuscope_engine::stats::readable::{count, size};
use maud::{Markup, html};

use super::Subject;
use crate::compare::{Figure, per_cent};
use crate::place::Place;
use crate::visit::Visit;

const VARIABLES: [Variable; 3] = [Variable::Threads, Variable::Registers, Variable::SharedMemory];
/// The left, top, right and bottom of a plot.
const FRAME: [f64; 4] = [38.0, 8.0, 300.0, 128.0];

fn launched(launch: &Launch) -> Option<(Architecture, Block)> {
    Some((launch.compute_capability()?.parse().ok()?, Block::of(&launch.metrics)?))
}

fn as_given(block: Block, place: &Place) -> Block {
    Block {
        threads: place.threads.unwrap_or(block.threads),
        registers: place.registers.unwrap_or(block.registers),
        shared_memory: place.shared.unwrap_or(block.shared_memory),
        ..block
    }
}

pub fn calculator(visit: &Visit, subject: &Subject) -> Markup {
    let Some(block) = launched(subject.launch).map(|(_, block)| as_given(block, &visit.place)) else { return html! {} };
    let fields = [
        ("threads", "Threads", block.threads, 32),
        ("registers", "Registers", block.registers, 1),
        ("shared", "Shared bytes", block.shared_memory, 1024),
    ];
    html! {
        .calculator {
            @if visit.is_served() {
                form.toolbar data-fills="occupancy" novalidate {
                    strong { "What if" }
                    @for (name, label, value, step) in fields {
                        label {
                            (label)
                            " "
                            input type="number" name=(name) value=(value) min="0" step=(step);
                        }
                    }
                }
            }
            div aria-live="polite" {
                (outcome(&visit.place, subject.launch, subject.base.map(|(launch, _)| launch)))
            }
        }
    }
}

/// For the launch's block, with what the place changes.
pub fn outcome(place: &Place, launch: &Launch, base: Option<&Launch>) -> Markup {
    let Some((architecture, block)) = launched(launch) else { return html! {} };
    charts((architecture, as_given(block, place)), base.and_then(launched)).unwrap_or_else(|cause| {
        html! {
            p.warning { (cause) }
        }
    })
}

fn charts(own: (Architecture, Block), base: Option<(Architecture, Block)>) -> Result<Markup, Error> {
    let occupancy = own.0.occupancy(own.1)?;
    let base = base.filter(|(architecture, block)| architecture.occupancy(*block).is_ok());
    let before = base.map(|(architecture, block)| architecture.occupancy(block)).transpose()?;
    let percent =
        Figure::new(occupancy.percent(), per_cent).beside(before.map(|before| Figure::new(before.percent(), per_cent)));
    Ok(html! {
        p {
            output { (percent.own.text) }
            " occupancy: "
            (occupancy.blocks)
            " blocks and "
            (occupancy.warps)
            " warps on each SM, limited by "
            (Vec::from_iter(occupancy.limiters().into_iter().map(Resource::name)).join(" and "))
            ". "
            @if let Some(remark) = percent.remark() {
                span.base { "Baseline " (remark) }
            }
        }
        .charts {
            @for variable in VARIABLES { (curve(variable, own, base)?) }
        }
    })
}

fn curve(variable: Variable, own: (Architecture, Block), base: Option<(Architecture, Block)>) -> Result<Markup, Error> {
    let [left, top, right, bottom] = FRAME;
    let most = own.0.steps(own.1, variable)?.last().map_or(1, |step| step.to.max(1));
    let x = |value: u32| format!("{:.1}", left + (right - left) * (f64::from(value) / f64::from(most)).min(1.0));
    let y = |percent: f64| bottom + (top - bottom) * percent / 100.0;
    let show = if variable == Variable::SharedMemory { size } else { count };
    let line = |steps: Vec<Step>| -> String {
        let parts = steps.iter().map(|step| format!("V{:.1}H{}", y(step.occupancy.percent()), x(step.to)));
        parts.fold(format!("M{left},{bottom}"), |path, part| path + part.as_str())
    };
    Ok(html! {
        figure.curve {
            svg viewBox="0 0 320 166" role="img" aria-label={ "Occupancy by " (variable.name()) } {
                @for percent in [0.0, 25.0, 50.0, 75.0, 100.0] {
                    path.grid d={ "M" (left) "," (y(percent)) "H" (right) } {}
                    text.tick x=(left - 5.0) y=(y(percent) + 4.0) text-anchor="end" { (percent) "%" }
                }
                @for value in (0..=4).map(|quarter| (most * quarter).div_ceil(4)) {
                    text.tick x=(x(value)) y=(bottom + 15.0) text-anchor="middle" { (show(value.into())) }
                }
                text x=(left.midpoint(right)) y="162" text-anchor="middle" { (variable.name()) }
                @for ((architecture, block), is_base) in base.map(|base| (base, true)).into_iter().chain([(own, false)]) {
                    @let (value, percent) = (
                        variable.of(&architecture, block),
                        architecture.occupancy(block)?.percent(),
                    );
                    path.steps.before[is_base] d=(line(architecture.steps(block, variable)?)) {}
                    circle.point.level-0.before[is_base] cx=(x(value)) cy=(y(percent)) r="4.5" {
                        title { (show(value.into())) ": " (per_cent(percent)) }
                    }
                }
            }
        }
    })
}
