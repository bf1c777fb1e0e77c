//! Prints the details page, which shows the sections of each launch.

use std::collections::BTreeSet;
use std::io;

use gpuscope_engine::kernel::section::{MetricEntry, RowValues, TableValues};
use gpuscope_engine::kernel::{DetailsPart, Launch, MetricSelection};

use super::flags::{DetailLevel, MetricNaming};
use super::heading::{self, LaunchColumn};
use super::output::{KernelPageWriter, number_column, text_column};
use crate::message;

const RELATED_TITLE: &str = "Related metrics in the report";
/// Tables leave out these units, because the column's heading already says what is counted.
const IMPLIED_UNITS: [&str; 4] = ["inst", "sector", "request", "cycle"];

/// Prints the sections of each launch. Except in CSV, it calls `after` at the end of each launch.
pub fn print(
    launches: &[Launch],
    content: &MetricSelection,
    out: &mut KernelPageWriter,
    after: impl Fn(&Launch, &mut KernelPageWriter) -> io::Result<()>,
) -> io::Result<()> {
    if out.flags.csv {
        return csv(launches, content, out.flags.print_details.unwrap_or(DetailLevel::Header), out);
    }
    let depth = out.flags.print_details.unwrap_or(DetailLevel::Brief);
    for launch in launches {
        heading::print_launch(launch, out)?;
        for part in content.details(launch) {
            let related = if matches!(depth, DetailLevel::Body | DetailLevel::All) {
                content.related(&part, launch)
            } else {
                Vec::new()
            };
            print_part(&part, &related, depth, out)?;
        }
        after(launch, out)?;
        out.blank()?;
    }
    if content.is_everything() {
        out.flush()?;
        note_other_sections(launches, content);
    }
    Ok(())
}

fn note_other_sections(launches: &[Launch], content: &MetricSelection) {
    let is_other = |id: &&str| !id.contains(' ') && content.library.sections().iter().all(|section| section.id != *id);
    let others = Vec::from_iter(launches.iter().flat_map(Launch::sections).filter(is_other).collect::<BTreeSet<_>>());
    if !others.is_empty() {
        message::note(format_args!("the metrics of these sections are only on `--page raw`: {}", others.join(", ")));
    }
}

fn print_part(
    part: &DetailsPart,
    related: &[MetricEntry],
    depth: DetailLevel,
    out: &mut KernelPageWriter,
) -> io::Result<()> {
    let values: &[MetricEntry] =
        if depth == DetailLevel::Body && part.section.is_some() { &[] } else { &part.reading.values };
    let tables: &[TableValues] = if depth == DetailLevel::Header { &[] } else { &part.reading.tables };
    if values.is_empty() && tables.is_empty() && related.is_empty() {
        return Ok(());
    }
    out.blank()?;
    out.title(1, part.title())?;
    if let Some(section) = part.section.filter(|section| depth == DetailLevel::All && !section.about.is_empty()) {
        out.paragraph(2, &section.about)?;
    }
    print_values(values, out)?;
    if depth == DetailLevel::All && values.iter().any(|entry| !entry.help.is_empty()) {
        out.blank()?;
        for entry in values.iter().filter(|entry| !entry.help.is_empty()) {
            out.paragraph(2, &format!("{}: {}", entry.label, entry.help))?;
        }
    }
    for (index, table) in tables.iter().enumerate() {
        if index > 0 || !values.is_empty() {
            out.blank()?;
        }
        print_table(table, depth, out)?;
    }
    if !related.is_empty() {
        out.blank()?;
        out.paragraph(2, &format!("{RELATED_TITLE}:"))?;
        print_values(related, out)?;
    }
    Ok(())
}

fn print_values(values: &[MetricEntry], out: &mut KernelPageWriter) -> io::Result<()> {
    let row = |entry: &MetricEntry| {
        let (value, unit) = out.show(entry);
        vec![out.name(&entry.label, &entry.metric), value, unit]
    };
    let rows: Vec<_> = values.iter().map(row).collect();
    if rows.is_empty() {
        Ok(())
    } else {
        out.full_width_table(2, vec![text_column(""), number_column(""), text_column("")], rows)
    }
}

fn print_table(table: &TableValues, depth: DetailLevel, out: &mut KernelPageWriter) -> io::Result<()> {
    let mut rows: Vec<&RowValues> = table.rows.iter().collect();
    if depth == DetailLevel::Brief {
        rows.retain(|row| !row.is_idle());
        rows.truncate(table.top.unwrap_or(usize::MAX));
    }
    let shown = rows.len();
    let all = table.rows.len();
    let remark = match () {
        () if all == 0 => return out.paragraph(2, &format!("{}: unavailable", table.title)),
        () if shown == 0 => return out.paragraph(2, &format!("{}: all zero", table.title)),
        () if shown == all => String::new(),
        () if table.top == Some(shown) => format!(" (top {shown} of {all})"),
        () => format!(" ({} more at zero)", all - shown),
    };
    out.paragraph(2, &format!("{}{remark}:", table.title))?;
    if out.flags.print_metric_name != MetricNaming::Label {
        let entries: Vec<MetricEntry> = rows.into_iter().flat_map(labelled).collect();
        return print_values(&entries, out);
    }

    let mut lines: Vec<Vec<String>> = rows.iter().map(|row| vec![row.label.clone()]).collect();
    for column in 0..table.headings.len() - 1 {
        let show = |row: &&RowValues| row.cells[column].as_ref().map(|cell| out.show(cell)).unwrap_or_default();
        let mut cells: Vec<(String, String)> = rows.iter().map(show).collect();
        let is_implied = |unit: &str| IMPLIED_UNITS.contains(&unit);
        cells.iter_mut().filter(|(_, unit)| is_implied(unit)).for_each(|(_, unit)| unit.clear());
        let width = cells.iter().map(|(_, unit)| unit.len()).max().unwrap_or_default();
        for (line, (value, unit)) in lines.iter_mut().zip(cells) {
            line.push(if width == 0 || value.is_empty() { value } else { format!("{value} {unit:width$}") });
        }
    }
    let columns = table
        .headings
        .iter()
        .enumerate()
        .map(|(at, heading)| if at == 0 { text_column(heading) } else { number_column(heading) });
    out.wrapped_table(2, &columns.collect::<Vec<_>>(), &lines)
}

/// Returns a row's cells, each labelled with both its row and its column.
fn labelled(row: &RowValues) -> impl Iterator<Item = MetricEntry> {
    row.cells
        .iter()
        .flatten()
        .map(|cell| MetricEntry { label: format!("{}: {}", row.label, cell.label), ..cell.clone() })
}

fn csv(
    launches: &[Launch],
    content: &MetricSelection,
    depth: DetailLevel,
    out: &mut KernelPageWriter,
) -> io::Result<()> {
    let fields = LaunchColumn::all(launches);
    let has_body = depth != DetailLevel::Header;
    let headings = fields.iter().map(|(_, heading)| *heading).chain(["Section Name"]);
    out.record(headings.chain(has_body.then_some("Body Item Label")).chain([
        "Metric Name",
        "Metric Unit",
        "Metric Value",
    ]))?;
    for launch in launches {
        let launch_columns: Vec<String> = fields.iter().map(|(field, _)| field.of(launch, out)).collect();
        for part in content.details(launch) {
            let mut entries = Vec::new();
            if depth != DetailLevel::Body || part.section.is_none() {
                entries.extend(part.reading.values.iter().map(|entry| ("", entry.clone())));
            }
            for table in part.reading.tables.iter().filter(|_| has_body) {
                entries.extend(table.rows.iter().flat_map(labelled).map(|entry| (table.title, entry)));
            }
            if matches!(depth, DetailLevel::Body | DetailLevel::All) {
                entries.extend(content.related(&part, launch).into_iter().map(|entry| (RELATED_TITLE, entry)));
            }
            for (table, entry) in entries {
                let (value, unit) = out.show(&entry);
                let name = out.name(&entry.label, &entry.metric);
                let prefix =
                    launch_columns.iter().map(String::as_str).chain([part.title()]).chain(has_body.then_some(table));
                out.record(prefix.chain([&*name, &unit, &value]))?;
            }
        }
    }
    Ok(())
}
