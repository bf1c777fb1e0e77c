//! The memory hierarchy, with what went over each link.

use gpuscope_engine::stats::readable::count;
use maud::{Markup, html};

use super::Subject;
use crate::compare::{Figure, Pair};

/// The tables of the section, and the columns of each.
const FROM_KERNEL: usize = 0;
const BETWEEN_LEVELS: usize = 1;
const BYTES: usize = 0;
const LOAD: usize = 2;

/// The left edge of each column of boxes. Links fill the gaps.
const KERNEL: f64 = 0.0;
const NEAR: f64 = 290.0;
const L2: f64 = 620.0;
const FAR: f64 = 900.0;
const BOX_WIDTH: f64 = 110.0;
const LINK_HEIGHT: f64 = 38.0;

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// Towards the kernel.
    In,
    Out,
    Both,
}

/// Its name, its way, and the rows that add up to it.
type Link = (&'static str, Way, &'static [&'static str]);

const TO_L1: [Link; 6] = [
    ("Global loads", Way::In, &["Global loads"]),
    ("Global stores", Way::Out, &["Global stores"]),
    ("Atomics", Way::Both, &["Global reductions", "Global atomics"]),
    ("Local", Way::Both, &["Local loads", "Local stores"]),
    ("Texture, surface", Way::Both, &["Texture", "Surface loads", "Surface stores"]),
    ("Async copies", Way::Out, &["Asynchronous copies"]),
];
const TO_SHARED: [Link; 4] = [
    ("Shared loads", Way::In, &["Shared loads", "Shared matrix loads"]),
    ("Shared stores", Way::Out, &["Shared stores", "Shared matrix stores"]),
    ("Shared atomics", Way::Both, &["Shared atomics"]),
    ("TMA", Way::Out, &["TMA loads", "TMA stores"]),
];
const L1_AND_L2: [Link; 2] = [("Reads", Way::In, &["L2 to L1"]), ("Writes", Way::Out, &["L1 to L2"])];
const SHARED_AND_L2: [Link; 4] = [
    ("TMA loads", Way::In, &["L2 to shared, TMA"]),
    ("TMA stores", Way::Out, &["Shared to L2, TMA stores", "Shared to L2, TMA reductions"]),
    ("Async copies", Way::In, &["L2 to shared, asynchronous"]),
    ("Cluster", Way::Both, &["From the cluster to shared", "From shared to the cluster"]),
];
const L2_AND_DRAM: [Link; 2] = [("Reads", Way::In, &["DRAM to L2"]), ("Writes", Way::Out, &["L2 to DRAM"])];
const L2_AND_HOST: [Link; 1] = [("", Way::Both, &["L2 and host memory"])];
const L2_AND_PEERS: [Link; 1] = [("", Way::Both, &["L2 and other GPUs"])];

/// A label, and its metric.
type Fact = (&'static str, &'static str);

const OF_L1: [Fact; 2] =
    [("hits", "l1tex__t_sector_hit_rate.pct"), ("load", "l1tex__throughput.avg.pct_of_peak_sustained_active")];
const OF_SHARED: [Fact; 1] = [("load", "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed")];
const OF_L2: [Fact; 2] =
    [("hits", "lts__t_sector_hit_rate.pct"), ("load", "lts__throughput.avg.pct_of_peak_sustained_elapsed")];
const OF_DRAM: [Fact; 1] = [("load", "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed")];

/// Of one column of some rows. `None` if the GPU has none of them.
fn sum(subject: &Subject, table: usize, rows: &[&str], column: usize, show: fn(f64) -> String) -> Option<Pair> {
    let cells = Vec::from_iter(rows.iter().filter_map(|row| subject.cell(table, row, column)));
    let add = |of: fn(&Pair) -> Option<f64>| cells.iter().filter_map(of).reduce(|a, b| a + b);
    let base = add(|pair| pair.base.as_ref()?.number).map(|sum| Figure::new(sum, show));
    Some(Figure::new(add(|pair| pair.own.number)?, show).beside(base))
}

/// Spread evenly between two heights, in the gap to the right of a column of boxes.
fn links(subject: &Subject, table: usize, links: &[Link], [from, to]: [f64; 2], [top, bottom]: [f64; 2]) -> Markup {
    let show: fn(f64) -> String =
        if table == FROM_KERNEL { |value| count(value) + " inst" } else { gpuscope_engine::stats::readable::size };
    let known = Vec::from_iter(links.iter().filter_map(|link| Some((link, sum(subject, table, link.2, BYTES, show)?))));
    let (left, right, middle) = (from + BOX_WIDTH + 3.0, to - 3.0, (from + BOX_WIDTH).midpoint(to));
    html! {
        @for (index, ((name, way, rows), traffic)) in known.iter().enumerate() {
            @let y = top.midpoint(bottom) + 5.0 + LINK_HEIGHT * (index as f64 - (known.len() - 1) as f64 / 2.0);
            @let load = sum(subject, table, rows, LOAD, |load| format!("{load:.0}%"))
                .filter(|_| traffic.own.number > Some(0.0));
            @let share = load.as_ref().and_then(|load| load.own.number).unwrap_or(0.0).clamp(0.0, 100.0);
            g.link.idle[traffic.own.number == Some(0.0)] style=(format!("--load:{share:.0}%")) {
                title {
                    (rows.join(", "))
                    @if let Some(load) = &load {
                        "\n"
                        (load.own.text)
                        " of the link's peak"
                        @if let Some(remark) = load.remark() { "; baseline " (remark) }
                    }
                }
                path.shaft d={ "M" (left + 6.0) "," (y) "H" (right - 6.0) } stroke-width=(1.5 + share / 22.0) {}
                @if *way != Way::Out {
                    path d={ "M" (left) "," (y) "l10,-6v12z" } {}
                }
                @if *way != Way::In {
                    path d={ "M" (right) "," (y) "l-10,-6v12z" } {}
                }
                text x=(middle) y=(y - 7.0) text-anchor="middle" {
                    tspan.tick { (name) }
                    " "
                    (traffic.own.text)
                    @if let Some(load) = &load { " · " (load.own.text) }
                }
                @if let Some(remark) =
                    traffic
                        .remark()
                        .filter(|_| {
                            traffic.own.number > Some(0.0) || traffic.change() != "±0%"
                        })
                {
                    text.base x=(middle) y=(y + 13.0) text-anchor="middle" { (remark) }
                }
            }
        }
    }
}

fn unit(subject: &Subject, name: &str, left: f64, [top, bottom]: [f64; 2], facts: &[Fact]) -> Markup {
    let facts = Vec::from_iter(
        facts
            .iter()
            .map(|(label, metric)| (label, subject.metric(metric)))
            .filter(|(_, pair)| pair.own.number.is_some()),
    );
    let (x, step) = (left + BOX_WIDTH / 2.0, if subject.base.is_some() { 32.0 } else { 17.0 });
    let y = top.midpoint(bottom) + 4.0 - step * facts.len() as f64 / 2.0;
    html! {
        rect.unit x=(left + 0.5) y=(top) width=(BOX_WIDTH - 1.0) height=(bottom - top) rx="6" {}
        text.name x=(x) y=(y) text-anchor="middle" { (name) }
        @for (index, (label, pair)) in facts.iter().enumerate() {
            @let y = y + 20.0 + step * index as f64;
            text x=(x) y=(y) text-anchor="middle" {
                tspan.tick { (label) " " }
                (pair.own.text)
            }
            @if let Some(remark) = pair.remark() {
                text.base x=(x) y=(y + 13.0) text-anchor="middle" { (remark) }
            }
        }
    }
}

pub fn diagram(subject: &Subject) -> Option<Markup> {
    subject.cell(BETWEEN_LEVELS, L1_AND_L2[0].2[0], BYTES)?;
    let (whole, l1, shared) = ([1.0, 409.0], [1.0, 237.0], [249.0, 409.0]);
    let (host, peers) = ([249.0, 323.0], [335.0, 409.0]);
    Some(html! {
        figure.memory {
            svg viewBox="0 0 1010 410" role="img" aria-label="The memory hierarchy, with the traffic on each link" {
                (unit(subject, "Kernel", KERNEL, whole, &[]))
                (unit(subject, "L1", NEAR, l1, &OF_L1))
                (unit(subject, "Shared", NEAR, shared, &OF_SHARED))
                (unit(subject, "L2", L2, whole, &OF_L2))
                (unit(subject, "DRAM", FAR, l1, &OF_DRAM))
                (unit(subject, "Host", FAR, host, &[]))
                (unit(subject, "Other GPUs", FAR, peers, &[]))
                (links(subject, FROM_KERNEL, &TO_L1, [KERNEL, NEAR], l1))
                (links(subject, FROM_KERNEL, &TO_SHARED, [KERNEL, NEAR], shared))
                (links(subject, BETWEEN_LEVELS, &L1_AND_L2, [NEAR, L2], l1))
                (links(subject, BETWEEN_LEVELS, &SHARED_AND_L2, [NEAR, L2], shared))
                (links(subject, BETWEEN_LEVELS, &L2_AND_DRAM, [L2, FAR], l1))
                (links(subject, BETWEEN_LEVELS, &L2_AND_HOST, [L2, FAR], host))
                (links(subject, BETWEEN_LEVELS, &L2_AND_PEERS, [L2, FAR], peers))
            }
            figcaption.muted { "A link gets thicker and warmer with its load, which is the per cent beside its bytes." }
        }
    })
}
