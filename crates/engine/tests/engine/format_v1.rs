//! Files of format version 1 must open completely in every later release. Never regenerate these fixtures.
//!
//! The file is pieced together from the other fixtures, with one made-up row in each table that they lack. Its reports
//! are what the first release printed, so they detect a change but do not prove correctness.

use gpuscope_fixtures::{TestFolder, read_fixture};
use gpuscope_model::{Integrity, Trace, tables};

const FILE: &[u8] = include_bytes!("../../../fixtures/data/format_v1/every_table.gsrep");

fn folder_with_v1_file() -> TestFolder {
    let folder = TestFolder::with_trace("");
    std::fs::write(folder.path("v1.gsrep"), FILE).unwrap();
    folder
}

#[test]
fn each_table_and_column_is_still_understood() {
    let file = gpuscope_format::Reader::open(&folder_with_v1_file().path("v1.gsrep")).unwrap();
    assert_eq!((file.tables().len(), file.integrity()), (67, Integrity::WHOLE));
    for name in file.tables() {
        let table = tables::find(&name).expect(&name);
        for stored in file.columns(&name).unwrap() {
            assert_eq!(table.column(stored.name()).map(|column| column.field()), Some(stored), "{name}");
        }
        let rows = (&file as &dyn Trace).batch(table, 0, &table.column_names()).unwrap().len();
        assert_eq!(rows as u64, file.row_count(&name));
    }
}

#[test]
fn the_reports_of_a_version_1_file_are_unchanged() {
    let folder = folder_with_v1_file();
    let cases = read_fixture("format_v1", "reports.txt");
    for (args, expected) in cases.split("$ gpuscope ").skip(1).map(|case| case.split_once('\n').unwrap()) {
        assert_eq!(folder.succeed(args).stdout, expected, "{args}");
    }
}
