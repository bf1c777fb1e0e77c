//! Tests of damaged ncu reports. They are read in this process, so a panic fails the test.

use std::fs;

use gpuscope_engine::KernelReport;
use gpuscope_fixtures::{LAUNCHES, TestFolder, decompress, ncu_folder};
use gpuscope_select::LaunchFilter;

/// Reads a report, and returns its number of launches or the error message.
fn count_launches(folder: &TestFolder, report: &[u8]) -> Result<usize, String> {
    let path = folder.path("damaged");
    fs::write(&path, report).unwrap();
    let profile = KernelReport::open(&path).and_then(|report| report.profile(LaunchFilter::default(), &|_| true));
    profile.map(|profile| profile.total).map_err(|error| error.to_string())
}

/// Returns the byte offsets to damage, which are the same in every run.
fn damage_offsets(len: usize) -> impl Iterator<Item = usize> {
    let states = std::iter::successors(Some(1_u64), |state| Some(state.wrapping_mul(6_364_136_223_846_793_005) | 1));
    states.map(move |state| (state >> 33) as usize % len).skip(1).take(150)
}

#[test]
fn a_truncated_report_is_refused_unless_it_ends_with_a_block() {
    let folder = ncu_folder();
    let plain = decompress(LAUNCHES);
    for report in [&plain[..], LAUNCHES] {
        let outcomes = damage_offsets(report.len() - 4).map(|len| count_launches(&folder, &report[..4 + len]));
        let errors: Vec<String> = outcomes.filter_map(Result::err).collect();
        // About one byte in 400 ends a block, and nothing in the format marks the last one.
        assert!(errors.len() >= 145, "{}", errors.len());
        assert_eq!(errors.iter().find(|error| !error.contains("ends early") && !error.contains("no counters")), None);
    }
}

#[test]
fn a_flipped_byte_gives_one_line_or_a_report_and_never_a_panic() {
    let folder = ncu_folder();
    // An uncompressed report has no checksum, so a flip inside a name or a number goes unnoticed.
    for (whole, least_noticed) in [(decompress(LAUNCHES), 15), (LAUNCHES.to_vec(), 140)] {
        let flipped = damage_offsets(whole.len()).map(|at| {
            let mut report = whole.clone();
            report[at] ^= 1 << (at % 8);
            count_launches(&folder, &report)
        });
        let errors: Vec<String> = flipped.filter_map(Result::err).collect();
        assert!(errors.len() >= least_noticed, "{}", errors.len());
        assert_eq!(errors.iter().find(|error| error.contains('\n') || !error.contains("damaged: ")), None);
    }
}

#[test]
fn huge_sizes_and_other_versions_are_refused_at_once() {
    let folder = ncu_folder();
    let start = b"NVR\0\x02\0\0\0\x08\x07";
    for (report, message) in [
        ([start, &b"\xff\xff\xff\xff"[..]].concat(), "over the limit of 1 GiB"),
        ([start, &b"\x07\0\0\0\x28\xff\xff\xff\xff\xff\x7f"[..]].concat(), "over the limit of 64 GiB"),
        (
            [start, &b"\x08\0\0\0\x10\xff\xff\xff\xff\x0f\x28\0\x01\0\0\0"[..]].concat(),
            "runs past the end of its block",
        ),
        (zstd::encode_all(&[start, &[0; 1 << 20][..]].concat()[..], 1).unwrap(), "at byte 10: an entry is empty"),
        (b"NVR\0\x02\0\0\0\x08\x08".to_vec(), "format version 8"),
        (zstd::encode_all(&b"no report"[..], 1).unwrap(), "compressed with zstd"),
    ] {
        let error = count_launches(&folder, &report).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
