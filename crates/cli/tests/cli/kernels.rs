//! The messages and the terminal output of `gpuscope kernels` and `gpuscope occupancy`.

use std::fs;

use gpuscope_fixtures::{LAUNCHES, decompress, ncu_folder, records, run};

#[test]
fn the_details_page_fits_the_terminal() {
    let page = run(ncu_folder().command("kernels -i sharpen").env("COLUMNS", "80")).stdout;
    assert_eq!(page.lines().find(|line| line.chars().count() > 80), None);
    assert!(page.contains("Of Roof") && !page.contains("No room"), "{page}");
    assert!(page.contains("Warp State Statistics") && !page.contains("unavailable"), "{page}");
}

#[test]
fn mistakes_on_the_command_line_get_one_line_with_the_fix() {
    let folder = ncu_folder();
    for (args, message) in [
        ("kernels -i launches --metrics gpu__time_duraton.sum", "did you mean `gpu__time_duration.sum`?"),
        ("kernels -i launches --section SpeedofLight", "did you mean `SpeedOfLight`?"),
        ("kernels -i launches --set ful", "did you mean `full`?"),
        ("kernels --set full", "name a program to launch"),
        ("stats launches", "`gpuscope kernels -i` reads it"),
        ("export -t perfetto launches", "`gpuscope kernels -i` reads it"),
        ("kernels -i trace.sqlite", "trace.sqlite: it holds no counters"),
        ("kernels -i launches --section-folder .", "has no .toml file"),
        ("kernels --list-chips --cupti ./absent.so", "cannot load ./absent.so"),
        ("occupancy --cc 9.0 -b 32x64 -r 32", "threads per block must be from 1 to 1024"),
        ("occupancy --cc 8.6 -b 128 -r 32 -s 100K", "must be from 0 to 101376 at compute capability 8.6, not 102400"),
    ] {
        let found = folder.fail(args);
        assert!(found.contains(message), "{args}: {found}");
    }
    assert!(folder.succeed("kernels -i launches -k absent").stderr.contains("none of its 21 launches passes"));
}

#[test]
fn a_kernels_name_stays_text() {
    let (folder, mut report) = (ncu_folder(), decompress(LAUNCHES));
    let (old, new) = (b"fill(float *, int)", b"=A1&\x1b[2J\"x\",\xff\n1234");
    let at = report.windows(old.len()).position(|window| window == old).unwrap();
    report[at..at + old.len()].copy_from_slice(new);
    fs::write(folder.path("odd"), report).unwrap();
    let rows = records(&folder.succeed("kernels -i odd --page raw --csv -c 1").stdout);
    assert_eq!(rows[1]["Kernel Name"], "'=A1&\x1b[2J\"x\",\u{fffd}\n1234");
    assert!(!folder.succeed("kernels -i odd -c 1").stdout.contains('\x1b'));
}
