//! Kernels to which their file gives an empty name.

use std::fs;

use crate::kernels_ncu::{PLANTED, folder, unpack};
use crate::script::Script;
use crate::support::{column, records};

#[test]
fn a_kernel_of_an_ncu_report_without_a_demangled_name_gets_one_from_its_symbol() {
    let (folder, mut report) = (folder(), unpack(PLANTED));
    // The demangled name is field 7. As field 2, which is not read, it is absent.
    let is_name = |bytes: &[u8]| bytes[0] == (7 << 3 | 2) && bytes[2..] == *b"small_grid(";
    let field = report.windows(13).position(is_name).unwrap();
    report[field] = 2 << 3 | 2;
    fs::write(folder.path("unnamed"), report).unwrap();
    folder.succeed("export -t sqlite -o old.sqlite planted");
    folder.edit("old.sqlite", "UPDATE GPUSCOPE_PROFILED_LAUNCH SET demangled_name = '', short_name = ''");

    for file in ["unnamed", "old.sqlite"] {
        let args = format!("kernels -i {file} --csv --page raw --kernel-name-base demangled -k regex:^small_grid");
        let rows = records(&folder.succeed(&args).stdout);
        assert!(rows.last().unwrap()["Kernel Name"].starts_with("small_grid(float"), "{file}");
        folder.succeed(&format!("export -f -t html -o page.html {file}"));
        assert!(fs::read_to_string(folder.path("page.html")).unwrap().contains(">small_grid(float"), "{file}");
    }
}

#[test]
fn a_kernel_of_a_timeline_goes_by_the_name_that_it_has() {
    let mut script = Script::default();
    let empty = script.launch("", 10, 1).demangled_name;
    script.launch("triton_add", 20, 4).demangled_name = empty;
    script.launch("main_35_gpu", 30, 3).short_name = empty;
    let only_symbol = script.launch("symbol", 40, 2);
    only_symbol.mangled_name = Some(only_symbol.short_name);
    (only_symbol.demangled_name, only_symbol.short_name) = (empty, empty);
    let folder = script.save();

    for option in ["", ":base", ":mangled"] {
        let rows = records(&folder.succeed(&format!("stats -f csv -r cuda_gpu_kern_sum{option} run.gsrep")).stdout);
        assert_eq!(column(&rows, "Name"), ["triton_add", "main_35_gpu", "symbol", "<unknown>"], "{option}");
    }
    assert_eq!(folder.json("analyze run.gsrep")["kernels"][0]["name"], "triton_add");

    fs::write(folder.path("torch.json"), r#"[{"ph": "X", "cat": "kernel", "name": "", "ts": 5, "dur": 1}]"#).unwrap();
    let rows = records(&folder.succeed("query -f csv SELECT(value)FROM(StringIds) torch.json").stdout);
    assert_eq!(column(&rows, "value"), ["<unknown>"]);
}
