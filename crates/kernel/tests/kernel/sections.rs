//! Built-in sections, users' sections, summaries and the occupancy calculator.

use std::fs;

use gpuscope_fixtures::{CsvRow, TestFolder, column, ncu_folder, records};

fn value<'r>(rows: &'r [CsvRow], name: &str) -> &'r str {
    &rows.iter().find(|row| row["Metric Name"] == name).unwrap_or_else(|| panic!("no {name}"))["Metric Value"]
}

fn with_section(text: impl AsRef<[u8]>) -> TestFolder {
    let folder = ncu_folder();
    fs::create_dir(folder.path("own")).unwrap();
    fs::write(folder.path("own/mine.toml"), text).unwrap();
    folder
}

#[test]
fn a_metric_that_the_report_lacks_is_unavailable_and_never_zero() {
    let folder = ncu_folder();
    let rows = records(&folder.succeed("kernels -i launches -c 1 --section SpeedOfLight --csv").stdout);
    assert_eq!((value(&rows, "Duration"), value(&rows, "DRAM Throughput")), ("41696", "n/a"));
    let page = folder.succeed("kernels -i launches -c 1 --section SpeedOfLight").stdout;
    assert!(page.lines().any(|line| line.contains("DRAM Throughput") && line.ends_with("unavailable")), "{page}");
    assert!(page.contains("Memory bottlenecks: unavailable"), "{page}");
}

#[test]
fn the_first_bottleneck_is_the_throughput_itself() {
    let rows =
        records(&ncu_folder().succeed("kernels -i sharpen --section SpeedOfLight --csv --print-details all").stdout);
    for (table, total) in
        [("Compute bottlenecks", "Compute (SM) Throughput"), ("Memory bottlenecks", "Memory Throughput")]
    {
        let first = rows.iter().find(|row| row["Body Item Label"] == table).unwrap();
        assert_eq!(first["Metric Value"], value(&rows, total));
    }
}

#[test]
fn rooflines_use_the_rates_that_ncu_derived() {
    let flags = "--page raw --csv --metrics regex:derived__l,derived__l1_traffic,derived__l2_traffic";
    let rows = records(&ncu_folder().succeed(&format!("kernels -i sharpen {flags}")).stdout);
    for (ours, theirs) in [
        ("derived__l1_traffic", "derived__l1tex__lsu_writeback_bytes_mem_lgds.sum.per_second"),
        ("derived__l2_traffic", "derived__lts__lts2xbar_bytes.sum.per_second"),
    ] {
        assert_eq!(rows[1][ours], rows[1][theirs]);
    }
}

#[test]
fn invocations_are_counted_for_each_kernel_and_shape() {
    let rows = records(
        &ncu_folder()
            .succeed("kernels -i launches --page raw --csv --kernel-id :::2 --kernel-name-base mangled")
            .stdout,
    );
    assert_eq!(column(&rows[1..], "ID"), ["1"]);
    // Each pair of template instances shares one function name.
    let rows = records(&ncu_folder().succeed("kernels -i launches --page raw --csv --kernel-id :::2").stdout);
    assert_eq!(column(&rows[1..], "ID"), ["1", "10", "12", "14"]);
}

#[test]
fn a_summary_spans_the_launches_of_a_kernel() {
    let folder = ncu_folder();
    let summary = |groups: &str| {
        let flags = format!("-k fill --page raw --csv --metrics gpu__time_duration.sum --print-summary {groups}");
        records(&folder.succeed(&format!("kernels -i launches {flags}")).stdout)
    };
    let launches = records(include_str!("../../../fixtures/data/kernels/launches.raw.csv"));
    let times: Vec<f64> =
        column(&launches[1..4], "gpu__time_duration.sum").iter().map(|time| time.parse().unwrap()).collect();
    let whole = &summary("per-kernel")[0];
    assert_eq!((&*whole["Invocations"], &*whole["Device"]), ("3", "0 1"));
    assert_eq!(whole["Maximum"].parse(), Ok(times.iter().copied().fold(0.0, f64::max)));
    assert!((whole["Average"].parse::<f64>().unwrap() - times.iter().sum::<f64>() / 3.0).abs() < 0.01);
    assert_eq!(column(&summary("per-gpu"), "Invocations"), ["2", "1"]);
}

#[test]
fn a_users_section_replaces_a_built_in_one_and_computes() {
    let folder = with_section(
        "\u{feff}id = 'Occupancy'\r\n\
         [derived.derived__block_registers]\r\nmetric = 'launch__block_size * launch__registers_per_thread'\r\n\
         [[value]]\r\nlabel = 'Registers'\r\nmetric = 'absent ?? derived__block_registers'\r\n\
         [[value]]\r\nlabel = 'Ratio'\r\nmetric = 'max(1, launch__barrier_count / launch__barrier_count)'\r\n",
    );
    let rows =
        records(&folder.succeed("kernels -i launches -c 1 --section-folder own --section Occupancy --csv").stdout);
    assert_eq!(column(&rows, "Metric Value"), ["4096", "n/a"]);
}

#[test]
fn an_error_in_a_users_section_names_its_file_and_line() {
    let value = "id = 'Mine'\n[[value]]\nlabel = 'A'\n";
    let table = "id = 'Mine'\n[[table]]\ntitle = 'T'\n";
    for (text, message) in [
        (format!("{value}metric = 'a +'"), ":4: the expression ends where"),
        (format!("{value}metrc = 'a'"), ":4: unknown field `metrc`"),
        (format!("{value}metric = a"), ":4: "),
        (value.to_owned(), ":3: a value needs either"),
        (format!("{value}metric = 'a'\n[derived.a]\nmetric = '2 * a'"), ":6: a derived metric needs itself: a -> a"),
        (
            format!("{table}columns = [{{label = 'C', metric = '{{x}} +'}}]\nrows = [{{label = 'R', x = 'a'}}]"),
            ":4: the expr",
        ),
        (
            format!("{table}columns = [{{label = 'C', metric = '{{x}}'}}]\nrows = [{{label = 'R', x = 'a +'}}]"),
            ":5: the expr",
        ),
        (
            format!("{table}columns = [{{label = 'C', metric = '{{x}}'}}]\nrows = [{{label = 'R', y = 'a'}}]"),
            ":5: no column uses",
        ),
    ] {
        let found = with_section(&text).fail("kernels --list-sections --section-folder own");
        assert!(found.contains(&format!("own/mine.toml{message}")), "{text}: {found}");
    }
    let found = with_section(b"id = 'Mine'\ntitle = 'Gr\xf6\xdfe'").fail("kernels --list-sets --section-folder own");
    assert!(found.contains("own/mine.toml:2: this is not UTF-8"), "{found}");
}

#[test]
fn occupancy_names_the_limiter_and_the_change_that_lifts_it() {
    // 72 registers are 2,304 a warp, so a scheduler holds 7 warps and an SM 3 blocks of 8. With 64 it holds 4.
    let page = ncu_folder().succeed("occupancy --arch sm_90a -b 16x16 -r 72").stdout;
    assert!(page.starts_with("Occupancy is 37.5%: 24 of an SM's 64 warps. It is limited by registers."), "{page}");
    let first = page.lines().find(|line| line.starts_with("registers per thread")).unwrap();
    assert_eq!(first.split_whitespace().skip(3).take(5).collect::<Vec<_>>(), ["72", "64", "50.0", "32", "4"]);
    assert!(ncu_folder().succeed("occupancy --cc 8.0 -b 1024 -r 80").stdout.starts_with("The kernel cannot launch"));
}
