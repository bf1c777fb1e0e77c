//! The details page: sections.

use std::collections::BTreeSet;
use std::io;

use gpuscope_engine::kernel::section::{Entry, RowReading, TableReading};
use gpuscope_engine::kernel::{Content, Launch, Part};

use super::flags::{Depth, Naming};
use super::heading::{self, Field};
use super::output::{Output, left, right};
use crate::message;

const RELATED: &str = "Related metrics in the report";
/// A column's heading says what these count.
const COUNTED: [&str; 4] = ["inst", "sector", "request", "cycle"];

/// Except in CSV, `after` prints what follows a launch's sections.
pub fn print(
    launches: &[Launch],
    content: &Content,
    out: &mut Output,
    after: impl Fn(&Launch, &mut Output) -> io::Result<()>,
) -> io::Result<()> {
    if out.flags.csv {
        return csv(launches, content, out.flags.print_details.unwrap_or(Depth::Header), out);
    }
    let depth = out.flags.print_details.unwrap_or(Depth::Brief);
    for launch in launches {
        heading::print_launch(launch, out)?;
        for part in content.details(launch) {
            let related =
                if matches!(depth, Depth::Body | Depth::All) { content.related(&part, launch) } else { Vec::new() };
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

fn note_other_sections(launches: &[Launch], content: &Content) {
    let is_other = |id: &&str| !id.contains(' ') && content.library.sections().iter().all(|section| section.id != *id);
    let others = Vec::from_iter(launches.iter().flat_map(Launch::sections).filter(is_other).collect::<BTreeSet<_>>());
    if !others.is_empty() {
        message::note(format_args!("the metrics of these sections are only on `--page raw`: {}", others.join(", ")));
    }
}

fn print_part(part: &Part, related: &[Entry], depth: Depth, out: &mut Output) -> io::Result<()> {
    let values: &[Entry] = if depth == Depth::Body && part.section.is_some() { &[] } else { &part.reading.values };
    let tables: &[TableReading] = if depth == Depth::Header { &[] } else { &part.reading.tables };
    if values.is_empty() && tables.is_empty() && related.is_empty() {
        return Ok(());
    }
    out.blank()?;
    out.title(1, part.title())?;
    if let Some(section) = part.section.filter(|section| depth == Depth::All && !section.about.is_empty()) {
        out.prose(2, &section.about)?;
    }
    print_values(values, out)?;
    if depth == Depth::All && values.iter().any(|entry| !entry.help.is_empty()) {
        out.blank()?;
        for entry in values.iter().filter(|entry| !entry.help.is_empty()) {
            out.prose(2, &format!("{}: {}", entry.label, entry.help))?;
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
        out.prose(2, &format!("{RELATED}:"))?;
        print_values(related, out)?;
    }
    Ok(())
}

fn print_values(values: &[Entry], out: &mut Output) -> io::Result<()> {
    let row = |entry: &Entry| {
        let (value, unit) = out.show(entry);
        vec![out.name(&entry.label, &entry.metric), value, unit]
    };
    let rows: Vec<_> = values.iter().map(row).collect();
    if rows.is_empty() { Ok(()) } else { out.uncut_table(2, vec![left(""), right(""), left("")], rows) }
}

fn print_table(table: &TableReading, depth: Depth, out: &mut Output) -> io::Result<()> {
    let mut rows: Vec<&RowReading> = table.rows.iter().collect();
    if depth == Depth::Brief {
        rows.retain(|row| !row.is_idle());
        rows.truncate(table.top.unwrap_or(usize::MAX));
    }
    let (shown, all) = (rows.len(), table.rows.len());
    let remark = match () {
        () if all == 0 => return out.prose(2, &format!("{}: unavailable", table.title)),
        () if shown == 0 => return out.prose(2, &format!("{}: all zero", table.title)),
        () if shown == all => String::new(),
        () if table.top == Some(shown) => format!(" (top {shown} of {all})"),
        () => format!(" ({} more at zero)", all - shown),
    };
    out.prose(2, &format!("{}{remark}:", table.title))?;
    if out.flags.print_metric_name != Naming::Label {
        let entries: Vec<Entry> = rows.into_iter().flat_map(labelled).collect();
        return print_values(&entries, out);
    }

    let mut lines: Vec<Vec<String>> = rows.iter().map(|row| vec![row.label.clone()]).collect();
    for column in 0..table.headings.len() - 1 {
        let show = |row: &&RowReading| row.cells[column].as_ref().map(|cell| out.show(cell)).unwrap_or_default();
        let mut cells: Vec<(String, String)> = rows.iter().map(show).collect();
        let is_implied = |unit: &str| COUNTED.contains(&unit);
        cells.iter_mut().filter(|(_, unit)| is_implied(unit)).for_each(|(_, unit)| unit.clear());
        let width = cells.iter().map(|(_, unit)| unit.len()).max().unwrap_or_default();
        for (line, (value, unit)) in lines.iter_mut().zip(cells) {
            line.push(if width == 0 || value.is_empty() { value } else { format!("{value} {unit:width$}") });
        }
    }
    let columns =
        table.headings.iter().enumerate().map(|(at, heading)| if at == 0 { left(heading) } else { right(heading) });
    out.folded_table(2, &columns.collect::<Vec<_>>(), &lines)
}

/// A row's cells, each with a label that stands alone.
fn labelled(row: &RowReading) -> impl Iterator<Item = Entry> {
    row.cells.iter().flatten().map(|cell| Entry { label: format!("{}: {}", row.label, cell.label), ..cell.clone() })
}

fn csv(launches: &[Launch], content: &Content, depth: Depth, out: &mut Output) -> io::Result<()> {
    let fields = Field::all(launches);
    let has_body = depth != Depth::Header;
    let headings = fields.iter().map(|(_, heading)| *heading).chain(["Section Name"]);
    out.record(headings.chain(has_body.then_some("Body Item Label")).chain([
        "Metric Name",
        "Metric Unit",
        "Metric Value",
    ]))?;
    for launch in launches {
        let described: Vec<String> = fields.iter().map(|(field, _)| field.of(launch, out)).collect();
        for part in content.details(launch) {
            let mut entries = Vec::new();
            if depth != Depth::Body || part.section.is_none() {
                entries.extend(part.reading.values.iter().map(|entry| ("", entry.clone())));
            }
            for table in part.reading.tables.iter().filter(|_| has_body) {
                entries.extend(table.rows.iter().flat_map(labelled).map(|entry| (table.title, entry)));
            }
            if matches!(depth, Depth::Body | Depth::All) {
                entries.extend(content.related(&part, launch).into_iter().map(|entry| (RELATED, entry)));
            }
            for (table, entry) in entries {
                let ((value, unit), name) = (out.show(&entry), out.name(&entry.label, &entry.metric));
                let lead = described.iter().map(String::as_str).chain([part.title()]).chain(has_body.then_some(table));
                out.record(lead.chain([&*name, &unit, &value]))?;
            }
        }
    }
    Ok(())
}
