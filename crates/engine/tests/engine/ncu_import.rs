//! The code, source files and kernel names that are imported from ncu reports.

use std::fs;

use gpuscope_fixtures::{PLANTED, decompress, ncu_folder, records, run};

#[test]
fn code_source_and_session_survive_conversion() {
    let folder = ncu_folder();
    folder.succeed("export -t gsrep -o sharpen.gsrep sharpen");
    let trace = gpuscope_engine::open(&folder.path("sharpen.gsrep")).unwrap();
    let [module] = &trace.rows::<gpuscope_model::tables::module::Row>().unwrap()[..] else { panic!("one module") };
    assert_eq!((&module.cubin[..4], module.cubin.len()), (&b"\x7fELF"[..], 14_904));
    let [source] = &trace.rows::<gpuscope_model::tables::source_file::Row>().unwrap()[..] else { panic!("one file") };
    assert!(source.path.ends_with("sharpen.py") && source.content.starts_with(b"\"\"\"A Numba"));
    fs::rename(folder.path("sharpen.gsrep"), folder.path("converted.gsrep")).unwrap();
    let page = folder.succeed("kernels -i converted --page session --csv").stdout;
    for line in [r#""cuda_version","13.0""#, r#""display_name","NVIDIA H200""#, r#""total_memory","150109880320""#] {
        assert!(page.lines().any(|found| found == line), "{line} in {page}");
    }
}

#[test]
fn code_and_source_keep_every_byte_through_sql() {
    let folder = ncu_folder();
    folder.succeed("export -t sqlite -o sharpen.sqlite sharpen");
    folder.succeed("export -t gsrep -o back.gsrep sharpen.sqlite");
    let sql = "SELECT hex(substr(cubin, 1, 4)) AS magic, length(content) AS bytes \
               FROM GPUSCOPE_MODULE, GPUSCOPE_SOURCE_FILE";
    for file in ["sharpen", "sharpen.sqlite", "back.gsrep"] {
        let output = run(folder.command("query -f csv").args([sql, file]));
        assert_eq!(output.stdout, "magic,bytes\n7F454C46,738\n", "{file}: {}", output.stderr);
    }
}

#[test]
fn a_kernel_of_an_ncu_report_without_a_demangled_name_gets_one_from_its_symbol() {
    let folder = ncu_folder();
    let mut report = decompress(PLANTED);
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
