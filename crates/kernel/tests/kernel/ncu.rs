//! `gpuscope kernels -i` against what the real ncu printed. `fixtures/data/kernels/regenerate` makes the files.

use std::collections::BTreeSet;

use gpuscope_fixtures::{LAUNCHES, SHARPEN, column, decompress, ncu_folder, records};

const RAW: &str = "--page raw --csv --print-units base";

#[test]
fn the_raw_page_is_ncus_from_every_form_of_a_report() {
    let folder = ncu_folder();
    let sharpen =
        String::from_utf8(decompress(include_bytes!("../../../fixtures/data/kernels/sharpen.raw.csv.zst"))).unwrap();
    let launches = include_str!("../../../fixtures/data/kernels/launches.raw.csv");
    for (name, packed, expected) in [("sharpen", SHARPEN, &*sharpen), ("launches", LAUNCHES, launches)] {
        std::fs::write(folder.path("plain"), decompress(packed)).unwrap();
        folder.succeed(&format!("export -t gsrep -o {name}.gsrep {name}"));
        for file in [name, "plain", &format!("{name}.gsrep")] {
            assert_eq!(folder.succeed(&format!("kernels -i {file} {RAW}")).stdout, expected, "{file}");
        }
    }
}

#[test]
fn values_for_each_instruction_and_opcode_are_ncus_after_conversion() {
    let folder = ncu_folder();
    folder.succeed("export -t gsrep -o sharpen.gsrep sharpen");
    let flags = "--metrics inst_executed,sass__inst_executed_per_opcode --print-metric-instances values";
    let ours = folder.succeed(&format!("kernels -i sharpen.gsrep {RAW} {flags}")).stdout;
    assert_eq!(ours, include_str!("../../../fixtures/data/kernels/sharpen.instances.csv"));
}

#[test]
fn the_details_page_has_each_value_of_ncus_in_its_unit() {
    let values = |csv: &str| -> BTreeSet<_> {
        let rows = records(csv).into_iter();
        rows.map(|row| ["Metric Name", "Metric Unit", "Metric Value"].map(|column| row[column].clone())).collect()
    };
    let ours = ncu_folder().succeed("kernels -i sharpen --csv --print-units auto --print-metric-name name").stdout;
    let (ours, theirs) = (values(&ours), values(include_str!("../../../fixtures/data/kernels/sharpen.details.csv")));
    assert!(theirs.len() > 70);
    assert_eq!(Vec::from_iter(theirs.difference(&ours)), Vec::<&[String; 3]>::new());
}

#[test]
fn filters_pick_the_launches_that_ncu_picks() {
    let folder = ncu_folder();
    for case in include_str!("../../../fixtures/data/kernels/filters.txt").lines() {
        let (flags, expected) = case.split_once(" =>").unwrap();
        let rows = records(&folder.succeed(&format!("kernels -i launches {RAW} {flags}")).stdout);
        assert_eq!(column(&rows, "ID").join(" ").trim(), expected.trim(), "{flags}");
    }
}

#[test]
fn the_calculator_gives_the_occupancy_that_ncu_recorded() {
    let folder = ncu_folder();
    let launches = records(include_str!("../../../fixtures/data/kernels/launches.raw.csv"));
    for launch in &launches[1..] {
        let fact = |name: &str| &launch[&format!("launch__{name}")];
        let (threads, registers) = (fact("block_size"), fact("registers_per_thread"));
        let (shared, carve_out) = (fact("shared_mem_per_block_static"), fact("shared_mem_config_size"));
        let flags = format!("--cc 9.0 -b {threads} -r {registers} -s {shared} --carve-out {carve_out}");
        let ours = &records(&folder.succeed(&format!("occupancy -f csv {flags}")).stdout)[0]["Occupancy (%)"];
        assert_eq!(ours.parse::<f64>(), launch["sm__maximum_warps_per_active_cycle_pct"].parse(), "{flags}");
    }
}
