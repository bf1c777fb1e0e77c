//! The source page, against the counts that the real ncu printed for each instruction.

use gpuscope_fixtures::{CommandOutput, CsvRow, TestFolder, edited_planted, ncu_folder, read_fixture, records, run};

const TRANSPOSE: &str = "-k transpose -c 1";

/// As on a machine without nvdisasm.
fn page(folder: &TestFolder, flags: &str) -> CommandOutput {
    let output = run(folder.command(&format!("kernels --page source {flags}")).env("GPUSCOPE_NVDISASM", "./none"));
    assert!(output.succeeded, "{}", output.stderr);
    output
}

fn count(row: &CsvRow, heading: &str) -> u64 {
    if row[heading].is_empty() { 0 } else { row[heading].parse().unwrap() }
}

#[test]
fn each_instruction_has_ncus_counts_and_every_language_has_their_sum() {
    let (folder, theirs) = (ncu_folder(), records(&read_fixture("kernels", "transpose.source.csv")));
    let rows =
        |language| records(&page(&folder, &format!("-i planted {TRANSPOSE} --csv --print-source {language}")).stdout);
    let [sass, ptx, cuda] = ["sass", "ptx", "cuda"].map(rows);
    assert!(cuda.len() < ptx.len() && ptx.len() < sass.len());
    for heading in theirs[0].keys() {
        let counts = |rows: &[CsvRow]| Vec::from_iter(rows.iter().map(|row| count(row, heading)));
        assert_eq!(counts(&sass), counts(&theirs), "{heading}");
        let total = |rows| counts(rows).into_iter().sum::<u64>();
        assert_eq!([total(&ptx), total(&cuda)], [total(&theirs); 2], "{heading}");
    }
}

#[test]
fn the_line_with_the_conflicts_is_marked_and_shows_them() {
    let text = page(&ncu_folder(), &format!("-i planted {TRANSPOSE}")).stdout;
    let line = text.lines().find(|line| line.ends_with("= tile[tx][y];")).unwrap();
    // 4096 by 4096 floats are read in 32-way conflicts.
    assert!(
        line.trim_start().starts_with('>') && line.contains(" 16,777,216 ") && line.contains(" 524,288 "),
        "{line}"
    );
    assert!(!text.lines().find(|line| line.ends_with("__syncthreads();")).unwrap().contains('>'));
}

#[test]
fn source_that_the_report_lacks_is_found_in_a_folder_or_asked_for() {
    let folder = edited_planted("UPDATE GPUSCOPE_SOURCE_FILE SET path = 'elsewhere'");
    std::fs::write(folder.path("kernels.cu"), format!("{}mine\x1b[2J", "\n".repeat(78))).unwrap();
    let found = page(&folder, &format!("-i edited.sqlite {TRANSPOSE} --source-folders ."));
    assert!(found.stdout.contains("mine") && !found.stdout.contains('\x1b'), "{}", found.stdout);
    assert!(found.stderr.contains("may have changed"), "{}", found.stderr);
    assert!(page(&folder, &format!("-i edited.sqlite {TRANSPOSE}")).stderr.contains("--import-source yes"));
}

#[test]
fn a_report_without_code_says_what_to_collect() {
    assert!(ncu_folder().fail("kernels -i launches --page source").contains("--section SourceCounters"));
}
