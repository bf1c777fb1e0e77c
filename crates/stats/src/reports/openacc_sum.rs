//! The report `openacc_sum`: OpenACC Summary.

use gpuscope_model::tables::openacc_event::{NAME, SOURCE_FILE, SOURCE_LINE, TABLE};

use crate::summary::{Groups, time_columns, time_rows};
use crate::{Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "openacc_sum",
    title: "OpenACC Summary",
    help: "The host's time in each step of each OpenACC directive. A directive includes the launches, transfers and \
           waits that it causes, which also have rows of their own.",
    options: &[],
    columns: &[&time_columns("Num Calls"), &[Column::new("Name", Unit::None, "The step, as STEP@FILE:LINE")]],
    needs: &[RequiredData { what: "OpenACC events", any_of: &[TABLE] }],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let parts = view.scan(TABLE, &[NAME.name, SOURCE_FILE.name, SOURCE_LINE.name], |events| {
        let (names, files, lines) = (events.column(NAME), events.column(SOURCE_FILE), events.column(SOURCE_LINE));
        let site = |row| (names.value(row), files.get(row), lines.value(row));
        events.iter().map(|event| (site(event.row), event.duration())).collect::<Groups<_>>()
    })?;
    let by_site = Groups::merge(parts).rekey(|(name, file, line)| match file {
        Some(file) => format!("{}@{}:{line}", strings.text(name), strings.text(file)),
        None => strings.text(name).to_owned(),
    });
    Ok(time_rows(by_site.summarize(), |site| cells![site]))
}
