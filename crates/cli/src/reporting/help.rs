//! Prints the help of reports, for `--help-reports` and for nsys's rules in `--help-rules`.

use std::io::{self, Write};

use anyhow::Result;
use gpuscope_engine::stats::{Report, ReportRequest, rules};

use crate::message::wrap;
use crate::table::TerminalInfo;

const MAX_LINE_WIDTH: usize = 100;

/// Returns the width to which paragraphs on standard output are wrapped.
pub fn text_width() -> usize {
    TerminalInfo::stdout().width.unwrap_or(usize::MAX).min(MAX_LINE_WIDTH)
}

/// Lists the `known` reports if `name` is empty, explains them all if it is `ALL`, and else explains the one named.
pub fn print(name: &str, known: &[&'static Report]) -> Result<()> {
    let width = text_width();
    let text = match name {
        "" => known.iter().map(|report| format!("  {} -- {}\n", report.usage(), report.title)).collect(),
        "ALL" | "all" => known.iter().map(|report| explain(report, width)).collect::<Vec<_>>().join("\n"),
        name => explain(ReportRequest::parse(name, known)?.report, width),
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Returns the help text of a report, with its options and columns.
pub fn explain(report: &Report, width: usize) -> String {
    let options = report.options.iter().map(|option| {
        let default = option.default.map(|default| format!(" [default: {default}]")).unwrap_or_default();
        (option.usage(), format!("{}{default}", option.help))
    });
    let columns = report.columns().map(|column| (column.name.trim().to_owned(), column.help.to_owned()));
    let needs: Vec<&str> = report.needs.iter().map(|need| need.what).collect();
    let paragraphs = [
        format!("{} -- {}\n", report.usage(), report.title),
        wrap(report.help, "  ", width),
        rules::advice(report).map(|advice| wrap(advice, "  ", width)).unwrap_or_default(),
        wrap(&format!("It needs {}.", needs.join(" and ")), "  ", width),
        glossary("Options", options.collect(), width),
        glossary("Columns", columns.collect(), width),
    ];
    paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n")
}

fn glossary(heading: &str, entries: Vec<(String, String)>, width: usize) -> String {
    let Some(term_width) = entries.iter().map(|(term, _)| term.len()).max() else { return String::new() };
    let indent = " ".repeat(term_width + 6);
    let entry = |(term, meaning): (String, String)| {
        format!("    {term:term_width$}  {}", wrap(&meaning, &indent, width).trim_start_matches(' '))
    };
    format!("  {heading}:\n{}", entries.into_iter().map(entry).collect::<String>())
}
