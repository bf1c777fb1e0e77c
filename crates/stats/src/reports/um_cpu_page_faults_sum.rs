//! The report `um_cpu_page_faults_sum`: Unified Memory CPU Page Faults Summary.

use std::cmp::Reverse;

use gpuscope_model::tables::cpu_page_fault::{INSTRUCTION, SOURCE_FILE, SOURCE_LINE, TABLE};

use crate::summary::{Groups, Summary};
use crate::{Column, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static REPORT: Report = Report {
    name: "um_cpu_page_faults_sum",
    title: "Unified Memory CPU Page Faults Summary",
    help: "The places in the host's code that touched unified memory while it was on a GPU, with the most faults \
           first. File and line are there if the recorder found them in the program's debug information.",
    options: &[],
    columns: &[&[
        Column::new("CPU Page Faults", Unit::Count, "How many faults it caused"),
        Column::new("CPU Instruction Address", Unit::Symbol, "The function, or else the address of the instruction"),
        Column::new("Source File", Unit::None, "The instruction's file"),
        Column::new("Source Line", Unit::None, "Its line"),
    ]],
    needs: &[RequiredData { what: "CPU page faults of unified memory", any_of: &[TABLE] }],
    run,
};

fn run<'v>(view: &'v View<'v>, _: &ReportOptions) -> Result<Rows<'v>> {
    let strings = view.strings()?;
    let parts = view.scan(TABLE, &[INSTRUCTION.name, SOURCE_FILE.name, SOURCE_LINE.name], |faults| {
        let (functions, files, lines) =
            (faults.column(INSTRUCTION), faults.column(SOURCE_FILE), faults.column(SOURCE_LINE));
        let site = |row| (functions.value(row), files.get(row), lines.get(row));
        faults.iter().map(|fault| (site(fault.row), 1)).collect::<Groups<_>>()
    })?;
    let mut sites = Groups::merge(parts).summarize();
    sites.sort_by_key(|(_, faults)| Reverse(faults.count));
    let rows = sites.into_iter().map(|((function, file, line), Summary { count, .. })| {
        cells![count, strings.text(function), file.map(|file| strings.text(file)), line]
    });
    Ok(rows.collect())
}
