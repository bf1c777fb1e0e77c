//! The memory chart: the units of the memory hierarchy, and the traffic on each link between them.

use gpuscope_engine::stats::readable::count;
use maud::{Markup, html};

use super::section_data::SectionData;
use crate::display_value::{ComparedValue, DisplayValue};

/// The indices of the section's two tables.
const INSTRUCTION_TABLE: usize = 0;
const TRAFFIC_TABLE: usize = 1;
/// The indices of the columns that both tables have.
const AMOUNT_COLUMN: usize = 0;
const UTILIZATION_COLUMN: usize = 2;

/// The left edge of each column of boxes. Links are drawn in the gaps.
const KERNEL_X: f64 = 0.0;
const L1_X: f64 = 290.0;
const L2_X: f64 = 620.0;
const DRAM_X: f64 = 900.0;
const BOX_WIDTH: f64 = 110.0;
const LINK_HEIGHT: f64 = 38.0;

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    /// Data flows towards the kernel.
    In,
    Out,
    Both,
}

/// A link's label, its direction, and the labels of the table rows that add up to its traffic.
type MemoryLink = (&'static str, Direction, &'static [&'static str]);

const TO_L1: [MemoryLink; 6] = [
    ("Global loads", Direction::In, &["Global loads"]),
    ("Global stores", Direction::Out, &["Global stores"]),
    ("Atomics", Direction::Both, &["Global reductions", "Global atomics"]),
    ("Local", Direction::Both, &["Local loads", "Local stores"]),
    ("Texture, surface", Direction::Both, &["Texture", "Surface loads", "Surface stores"]),
    ("Async copies", Direction::Out, &["Asynchronous copies"]),
];
const TO_SHARED: [MemoryLink; 4] = [
    ("Shared loads", Direction::In, &["Shared loads", "Shared matrix loads"]),
    ("Shared stores", Direction::Out, &["Shared stores", "Shared matrix stores"]),
    ("Shared atomics", Direction::Both, &["Shared atomics"]),
    ("TMA", Direction::Out, &["TMA loads", "TMA stores"]),
];
const L1_AND_L2: [MemoryLink; 2] = [("Reads", Direction::In, &["L2 to L1"]), ("Writes", Direction::Out, &["L1 to L2"])];
const SHARED_AND_L2: [MemoryLink; 4] = [
    ("TMA loads", Direction::In, &["L2 to shared, TMA"]),
    ("TMA stores", Direction::Out, &["Shared to L2, TMA stores", "Shared to L2, TMA reductions"]),
    ("Async copies", Direction::In, &["L2 to shared, asynchronous"]),
    ("Cluster", Direction::Both, &["From the cluster to shared", "From shared to the cluster"]),
];
const L2_AND_DRAM: [MemoryLink; 2] =
    [("Reads", Direction::In, &["DRAM to L2"]), ("Writes", Direction::Out, &["L2 to DRAM"])];
const L2_AND_HOST: [MemoryLink; 1] = [("", Direction::Both, &["L2 and host memory"])];
const L2_AND_PEERS: [MemoryLink; 1] = [("", Direction::Both, &["L2 and other GPUs"])];

/// The label and the name of a metric that is shown in a unit's box.
type UnitMetric = (&'static str, &'static str);

const L1_METRICS: [UnitMetric; 2] =
    [("hits", "l1tex__t_sector_hit_rate.pct"), ("load", "l1tex__throughput.avg.pct_of_peak_sustained_active")];
const SHARED_METRICS: [UnitMetric; 1] =
    [("load", "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum.pct_of_peak_sustained_elapsed")];
const L2_METRICS: [UnitMetric; 2] =
    [("hits", "lts__t_sector_hit_rate.pct"), ("load", "lts__throughput.avg.pct_of_peak_sustained_elapsed")];
const DRAM_METRICS: [UnitMetric; 1] = [("load", "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed")];

/// Adds up one column of some rows. Returns `None` if the GPU has none of these rows.
fn sum(
    data: &SectionData,
    table: usize,
    rows: &[&str],
    column: usize,
    show: fn(f64) -> String,
) -> Option<ComparedValue> {
    let cells = Vec::from_iter(rows.iter().filter_map(|row| data.cell(table, row, column)));
    let add = |of: fn(&ComparedValue) -> Option<f64>| cells.iter().filter_map(of).reduce(|a, b| a + b);
    let base = add(|pair| pair.base.as_ref()?.number).map(|sum| DisplayValue::new(sum, show));
    Some(DisplayValue::new(add(|pair| pair.current.number)?, show).with_baseline(base))
}

/// Draws links between two columns of boxes, centered between `top` and `bottom`.
fn links(
    data: &SectionData,
    table: usize,
    links: &[MemoryLink],
    [from, to]: [f64; 2],
    [top, bottom]: [f64; 2],
) -> Markup {
    let show: fn(f64) -> String = if table == INSTRUCTION_TABLE {
        |value| count(value) + " inst"
    } else {
        gpuscope_engine::stats::readable::size
    };
    let present =
        Vec::from_iter(links.iter().filter_map(|link| Some((link, sum(data, table, link.2, AMOUNT_COLUMN, show)?))));
    let (left, right, middle) = (from + BOX_WIDTH + 3.0, to - 3.0, (from + BOX_WIDTH).midpoint(to));
    html! {
        @for (index, ((name, direction, rows), traffic)) in present.iter().enumerate() {
            @let y = top.midpoint(bottom) + 5.0 + LINK_HEIGHT * (index as f64 - (present.len() - 1) as f64 / 2.0);
            @let load = sum(data, table, rows, UTILIZATION_COLUMN, |load| format!("{load:.0}%"))
                .filter(|_| traffic.current.number > Some(0.0));
            @let share = load.as_ref().and_then(|load| load.current.number).unwrap_or(0.0).clamp(0.0, 100.0);
            g.link.idle[traffic.current.number == Some(0.0)] style=(format!("--load:{share:.0}%")) {
                title {
                    (rows.join(", "))
                    @if let Some(load) = &load {
                        "\n"
                        (load.current.text)
                        " of the link's peak"
                        @if let Some(text) = load.baseline_text() { "; baseline " (text) }
                    }
                }
                path.shaft d={ "M" (left + 6.0) "," (y) "H" (right - 6.0) } stroke-width=(1.5 + share / 22.0) {}
                @if *direction != Direction::Out {
                    path d={ "M" (left) "," (y) "l10,-6v12z" } {}
                }
                @if *direction != Direction::In {
                    path d={ "M" (right) "," (y) "l-10,-6v12z" } {}
                }
                text x=(middle) y=(y - 7.0) text-anchor="middle" {
                    tspan.tick { (name) }
                    " "
                    (traffic.current.text)
                    @if let Some(load) = &load { " · " (load.current.text) }
                }
                @if let Some(text) =
                    traffic
                        .baseline_text()
                        .filter(|_| {
                            traffic.current.number > Some(0.0) || traffic.change() != "±0%"
                        })
                {
                    text.base x=(middle) y=(y + 13.0) text-anchor="middle" { (text) }
                }
            }
        }
    }
}

/// Draws the box of one hardware unit, with its metrics.
fn unit(data: &SectionData, name: &str, left: f64, [top, bottom]: [f64; 2], metrics: &[UnitMetric]) -> Markup {
    let metrics = Vec::from_iter(
        metrics
            .iter()
            .map(|(label, metric)| (label, data.metric(metric)))
            .filter(|(_, pair)| pair.current.number.is_some()),
    );
    let x = left + BOX_WIDTH / 2.0;
    let step = if data.base.is_some() { 32.0 } else { 17.0 };
    let y = top.midpoint(bottom) + 4.0 - step * metrics.len() as f64 / 2.0;
    html! {
        rect.unit x=(left + 0.5) y=(top) width=(BOX_WIDTH - 1.0) height=(bottom - top) rx="6" {}
        text.name x=(x) y=(y) text-anchor="middle" { (name) }
        @for (index, (label, pair)) in metrics.iter().enumerate() {
            @let y = y + 20.0 + step * index as f64;
            text x=(x) y=(y) text-anchor="middle" {
                tspan.tick { (label) " " }
                (pair.current.text)
            }
            @if let Some(text) = pair.baseline_text() {
                text.base x=(x) y=(y + 13.0) text-anchor="middle" { (text) }
            }
        }
    }
}

/// Draws the memory chart. Returns `None` if the launch lacks its metrics.
pub fn diagram(data: &SectionData) -> Option<Markup> {
    data.cell(TRAFFIC_TABLE, L1_AND_L2[0].2[0], AMOUNT_COLUMN)?;
    let (full_height, l1, shared) = ([1.0, 409.0], [1.0, 237.0], [249.0, 409.0]);
    let (host, peers) = ([249.0, 323.0], [335.0, 409.0]);
    Some(html! {
        figure.memory {
            svg viewBox="0 0 1010 410" role="img" aria-label="The memory hierarchy, with the traffic on each link" {
                (unit(data, "Kernel", KERNEL_X, full_height, &[]))
                (unit(data, "L1", L1_X, l1, &L1_METRICS))
                (unit(data, "Shared", L1_X, shared, &SHARED_METRICS))
                (unit(data, "L2", L2_X, full_height, &L2_METRICS))
                (unit(data, "DRAM", DRAM_X, l1, &DRAM_METRICS))
                (unit(data, "Host", DRAM_X, host, &[]))
                (unit(data, "Other GPUs", DRAM_X, peers, &[]))
                (links(data, INSTRUCTION_TABLE, &TO_L1, [KERNEL_X, L1_X], l1))
                (links(data, INSTRUCTION_TABLE, &TO_SHARED, [KERNEL_X, L1_X], shared))
                (links(data, TRAFFIC_TABLE, &L1_AND_L2, [L1_X, L2_X], l1))
                (links(data, TRAFFIC_TABLE, &SHARED_AND_L2, [L1_X, L2_X], shared))
                (links(data, TRAFFIC_TABLE, &L2_AND_DRAM, [L2_X, DRAM_X], l1))
                (links(data, TRAFFIC_TABLE, &L2_AND_HOST, [L2_X, DRAM_X], host))
                (links(data, TRAFFIC_TABLE, &L2_AND_PEERS, [L2_X, DRAM_X], peers))
            }
            figcaption.muted {
                "The percentage on a link is its share of peak throughput, which also sets its width and colour."
            }
        }
    })
}
