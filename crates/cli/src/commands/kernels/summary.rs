//! Prints `--print-summary`: the minimum, maximum and average of each metric over a group of launches.

use std::collections::BTreeSet;
use std::io;

use gpuscope_engine::kernel::section::MetricEntry;
use gpuscope_engine::kernel::{Grouping, Launch, MetricSelection, ValueSummary, group_launches};
use rustc_hash::FxHashMap;

use super::flags::PageKind;
use super::heading::{self, LaunchColumn};
use super::output::{KernelPageWriter, number_column, text_column};
use super::values;

const VALUE_HEADINGS: [&str; 5] = ["Metric Name", "Metric Unit", "Minimum", "Maximum", "Average"];

/// One metric, with its minimum, maximum and average over a group of launches.
struct SummaryRow {
    /// The title of the metric's section, which is empty on the raw page.
    section: String,
    entry: MetricEntry,
    spread: ValueSummary,
}

pub fn print(
    launches: &[Launch],
    grouping: Grouping,
    content: &MetricSelection,
    out: &mut KernelPageWriter,
) -> io::Result<()> {
    let has_sections = out.flags.page() == PageKind::Details;
    let mut fields = LaunchColumn::all(launches);
    fields.retain(|(field, _)| match field {
        LaunchColumn::Id | LaunchColumn::Context | LaunchColumn::Stream => false,
        LaunchColumn::PushPopRanges | LaunchColumn::StartEndRanges => grouping == Grouping::Nvtx,
        _ => true,
    });
    if out.flags.csv {
        let headings = fields.iter().map(|(_, heading)| *heading).chain(["Invocations"]);
        out.record(headings.chain(has_sections.then_some("Section Name")).chain(VALUE_HEADINGS))?;
    }
    for group in group_launches(launches, grouping) {
        let lines = lines(&group, content, has_sections);
        let group_value = |field: LaunchColumn, out: &KernelPageWriter| match field {
            LaunchColumn::Device | LaunchColumn::Capability => {
                Vec::from_iter(group.iter().map(|launch| field.of(launch, out)).collect::<BTreeSet<_>>()).join(" ")
            }
            _ => field.of(group[0], out),
        };
        if out.flags.csv {
            let mut prefix: Vec<String> = fields.iter().map(|(field, _)| group_value(*field, out)).collect();
            prefix.push(group.len().to_string());
            for line in &lines {
                let cells = cells(line, out);
                out.record(prefix.iter().chain(has_sections.then_some(&line.section)).chain(&cells))?;
            }
            continue;
        }
        heading::print(
            group[0],
            &format!("{} ×", group.len()),
            &[("GPU", group_value(LaunchColumn::Device, out))],
            out,
        )?;
        if grouping == Grouping::Nvtx {
            heading::print_ranges(group[0], out)?;
        }
        for lines in lines.chunk_by(|a, b| a.section == b.section) {
            out.blank()?;
            let columns = [text_column(&lines[0].section), text_column("Unit")]
                .into_iter()
                .chain(VALUE_HEADINGS[2..].iter().map(|name| number_column(name)));
            let rows = lines.iter().map(|line| cells(line, out)).collect();
            out.table(1, columns.collect(), rows)?;
        }
        out.blank()?;
    }
    Ok(())
}

/// Returns a row for each numeric metric, in the order in which the metrics first appear.
fn lines(group: &[&Launch], content: &MetricSelection, has_sections: bool) -> Vec<SummaryRow> {
    let entries = |launch: &&Launch| -> Vec<(String, MetricEntry)> {
        if !has_sections {
            return content.raw(launch).into_iter().map(|entry| (String::new(), entry)).collect();
        }
        let parts = content.details(launch);
        parts
            .iter()
            .flat_map(|part| part.reading.values.iter().map(|entry| (part.title().to_owned(), entry.clone())))
            .collect()
    };
    let mut lines = Vec::<SummaryRow>::new();
    let mut row_indices = FxHashMap::default();
    for (section, entry) in group.iter().flat_map(entries) {
        let Some(value) = entry.value.number() else { continue };
        let index = *row_indices.entry((section.clone(), entry.label.clone())).or_insert(lines.len());
        match lines.get_mut(index) {
            Some(line) => line.spread = line.spread.with(value),
            None => lines.push(SummaryRow { section, entry, spread: ValueSummary::of(value) }),
        }
    }
    lines
}

fn cells(SummaryRow { entry, spread, .. }: &SummaryRow, out: &KernelPageWriter) -> Vec<String> {
    let unit = out.unit(&entry.unit, Some(spread.max));
    let numbers = [spread.min, spread.max, spread.mean()].map(|value| out.grouped(values::number(value, &unit, 2)));
    [out.name(&entry.label, &entry.metric), unit.name].into_iter().chain(numbers).collect()
}
