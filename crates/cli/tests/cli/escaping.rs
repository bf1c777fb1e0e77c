//! Names are escaped in each output format, and the locale does not change the output.

use gpuscope_fixtures::{TestFolder, run};

const ODD_NAME: &str = "=1+1, \"odd\"\t\n\u{1b}[2J\u{9b}<script>\u{fffd}";

fn with_odd_name() -> TestFolder {
    TestFolder::with_trace(
        "UPDATE StringIds SET value = '=1+1, \"odd\"' || char(9, 10, 27) || '[2J' || char(155) || '<script>' || x'ff'
         WHERE id = 10",
    )
}

#[test]
fn an_odd_name_stays_one_cell_of_text_in_csv_and_tsv() {
    let folder = with_odd_name();
    assert_eq!(folder.report("cuda_gpu_kern_sum")[0]["Name"], format!("'{ODD_NAME}"));
    assert_eq!(folder.report("cuda_gpu_kern_sum --raw-text")[0]["Name"], ODD_NAME);
    let tsv = folder.succeed("stats -f tsv -r cuda_gpu_kern_sum trace.sqlite").stdout;
    assert_eq!(tsv.lines().map(|line| line.split('\t').count()).collect::<Vec<_>>(), [9; 5]);
    assert!(tsv.contains("\t'=1+1"));
}

#[test]
fn an_odd_name_comes_back_from_json_and_cannot_drive_a_terminal() {
    let folder = with_odd_name();
    let [json, column, table] = ["json", "column", "table"]
        .map(|format| folder.succeed(&format!("stats -f {format} -r cuda_gpu_kern_sum trace.sqlite")).stdout);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()[0]["Name"], ODD_NAME);
    for text in [json, column, table] {
        assert!(text.contains("<script>") && !text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
}

#[test]
fn the_locale_changes_nothing() {
    let (folder, args) = (TestFolder::with_trace(""), "stats -f csv,json -r cuda_api_sum,cuda_gpu_trace trace.sqlite");
    assert_eq!(run(folder.command(args).env("LC_ALL", "de_DE.UTF-8")).stdout, folder.succeed(args).stdout);
}
