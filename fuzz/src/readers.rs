//! All that reads a trace.

use std::sync::LazyLock;

use gpuscope_interop::{nsys, write_perfetto};
use gpuscope_kernel::section::Library;
use gpuscope_kernel::timeline::Families;
use gpuscope_model::Trace;
use gpuscope_stats::{Filter, Report, Request, View, reports, rules};
use gpuscope_web::{Settings, Site};

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings {
    library: Library::load(&[]).expect("the sections are built in"),
    families: Families::load(None).expect("so are the families"),
    rule_folders: Vec::new(),
    source_folders: Vec::new(),
});

const OTHERS: [fn(&dyn Trace); 4] = [diagnosis, pages, perfetto, sqlite];

/// Any number picks one. Half of them pick a report.
pub fn run(reader: usize, trace: &dyn Trace) {
    let known = Vec::from_iter(reports::ALL.iter().copied().chain(rules::ALL.map(|rule| &rule.report)));
    match reader.is_multiple_of(2) {
        true => report(known[reader / 2 % known.len()], trace),
        false => OTHERS[reader / 2 % OTHERS.len()](trace),
    }
}

pub fn every_table(trace: &dyn Trace) {
    for table in trace.tables() {
        let columns = trace.columns(&table).unwrap_or_default();
        let names = Vec::from_iter(columns.iter().map(|column| column.name().as_str()));
        (0..trace.part_count(&table)).for_each(|part| drop(trace.read_part(&table, part, &names)));
    }
}

fn report(report: &'static Report, trace: &dyn Trace) {
    let view = View::new(trace, Filter::default());
    let request = Request::parse(report.name, &[report]).expect("a report needs no option");
    request.run(&view).iter().for_each(|table| table.rows().for_each(drop));
}

fn diagnosis(trace: &dyn Trace) {
    let _ = gpuscope_kernel::timeline::analyze(&View::new(trace, Filter::default()), &SETTINGS.families);
}

fn pages(trace: &dyn Trace) {
    let _ = gpuscope_web::export(&Site::new(&[(String::new(), View::new(trace, Filter::default()))], &SETTINGS));
}

fn perfetto(trace: &dyn Trace) {
    let _ = write_perfetto(trace, std::io::sink());
}

fn sqlite(trace: &dyn Trace) {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let all = nsys::Selection { empty_tables: false, patterns: Vec::new() };
    let _ = nsys::write_sqlite(trace, &folder.path().join("export"), &all);
}
