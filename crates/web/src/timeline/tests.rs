//! Checks a timeline whose slices stay in the file against the events that were written, and against one in memory.

use std::fs::File;

use gpuscope_engine::Report;
use gpuscope_engine::model::codes::nvtx_event;
use gpuscope_engine::model::tables::{api_call, kernel, memset, nvtx, string};
use gpuscope_engine::model::{ProcessId, StringId};
use gpuscope_format::Writer;
use serde_json::Value;

use super::index::Timeline;
use super::lane::PieceContent;
use super::pixels;
use super::query::TimelineQuery;
use super::search::matching_labels;
use super::tracks::MemoryLimits;
use crate::samples::Samples;

const LAUNCHES: i64 = 20_000;
const RARE_EVERY: i64 = 3_001;
const SMALL: MemoryLimits = MemoryLimits { kept_slices: 0, segment_slices: 1_000, min_reread: 20 };

/// When the launch of this number begins. There is a long pause after each thousand.
fn launched(launch: i64) -> i64 {
    1_000 + 100 * launch + launch % 7 + 50_000 * (launch / 1_000)
}

/// Writes launches of 100 kernels. Each call wraps another, every ninth kernel overlaps the next, and the frames are out of
/// order and of different sizes.
fn write_trace() -> Report {
    let process = ProcessId::local(7);
    let thread = process.thread(7);
    let names = (0..100).map(|number| format!("kernel_{number}")).chain(["rare".into(), "cudaLaunchKernel".into()]);
    let names = Vec::from_iter((0..).zip(names).map(|(id, value)| string::Row { id: StringId(id), value }));
    let kernels = Vec::from_iter((0..LAUNCHES).map(|launch| kernel::Row {
        start: launched(launch) + 30,
        duration: if launch % 9 == 0 { 150 } else { 40 },
        process,
        correlation: Some(launch as u32 + 1),
        demangled_name: StringId(if launch % RARE_EVERY == 0 { 100 } else { launch as u32 % 100 }),
        ..Default::default()
    }));
    let calls = Vec::from_iter((0..LAUNCHES).flat_map(|launch| {
        let (correlation, name) = (Some(launch as u32 + 1), StringId(101));
        let call = |start, duration| api_call::Row { start, duration, thread, correlation, name, ..Default::default() };
        [call(launched(launch) + 5, 10), call(launched(launch), 20)]
    }));
    let memsets = Vec::from_iter((1..LAUNCHES / 1_000).map(|pause| memset::Row {
        start: launched(1_000 * pause) - 40_000,
        duration: 30_000,
        process,
        ..Default::default()
    }));
    let range = nvtx::Row {
        start: launched(10),
        duration: Some(launched(5_000) - launched(10)),
        event_type: nvtx_event::PUSH_POP_RANGE,
        thread,
        text: Some("phase".into()),
        ..Default::default()
    };

    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(File::create(file.path()).unwrap()).unwrap();
    writer.write_rows(&names).unwrap();
    writer.write_rows(&memsets).unwrap();
    writer.write_rows(&[range]).unwrap();
    kernels.chunks(700).rev().for_each(|rows| writer.write_rows(rows).unwrap());
    calls.chunks(1_001).for_each(|rows| writer.write_rows(rows).unwrap());
    writer.close().unwrap();
    Report::open(file.path()).unwrap()
}

/// Runs a check on the timeline that stays in the file, and the same one in memory.
fn with_timelines(check: impl FnOnce(&Timeline, &Timeline)) {
    let report = write_trace();
    let view = report.view();
    let samples = Samples::load(view.events()).unwrap();
    let in_file = Timeline::within(view.events(), &samples, SMALL).unwrap();
    let pieces = in_file.lanes().flat_map(|(_, lane)| lane.pieces_in(i64::MIN, i64::MAX));
    assert!(pieces.filter(|piece| matches!(piece.content, PieceContent::InFile { .. })).count() > 50);
    assert!(in_file.is_pending());
    in_file.complete().unwrap();
    check(&in_file, &Timeline::load(view.events(), &samples).unwrap());
}

/// The start, end and name of every slice, by lane.
fn slices(timeline: &Timeline) -> Vec<Vec<(i64, i64, String)>> {
    let lanes = timeline.lanes().map(|(_, lane)| {
        let slices = lane.slices(0..lane.len()).map(|slice| slice.unwrap().1);
        slices.map(|slice| (slice.start, slice.end, timeline.labels[slice.label as usize].name.to_string())).collect()
    });
    lanes.collect()
}

#[test]
fn slices_that_are_read_again_have_the_same_lanes() {
    with_timelines(|in_file, in_memory| {
        let lanes = slices(in_file);
        assert_eq!(lanes[0], [(launched(10) + 30, launched(4_999) + 70, "phase".to_owned())]);
        assert_eq!(lanes.concat().len() as i64, 3 * LAUNCHES + LAUNCHES / 1_000 - 1 + 2);
        assert!(lanes == slices(in_memory));
        assert_eq!(in_file.outline(), in_memory.outline());
    });
}

#[test]
fn columns_have_exact_counts_and_every_match_at_any_zoom() {
    with_timelines(|in_file, in_memory| {
        let truth = slices(in_memory);
        for (from, to, width) in [(0, 3_100_000, 40), (777_777, 2_000_000, 90), (5_000, 900_000, 600), (0, 9_000, 600)]
        {
            for ((id, _), truth) in in_file.lanes().zip(&truth) {
                let query = TimelineQuery { width, lanes: format!("{}.{}.1", id.row, id.lane), ..Default::default() };
                let drawn = pixels::draw(in_file, (from, to), Some("rare"), &query).unwrap();
                let lane = &drawn["lanes"][format!("{}.{}", id.row, id.lane)];
                let numbers = |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().filter_map(Value::as_i64));
                let [slices, columns] = ["slices", "columns"].map(|key| numbers(&lane[key]));
                let [from, to] = ["from", "to"].map(|key| drawn[key].as_i64().unwrap());
                let step = drawn["step"].as_f64().unwrap();
                slices
                    .chunks(4)
                    .for_each(|own| assert_eq!([truth[own[3] as usize].0, truth[own[3] as usize].1], own[..2]));
                for column in columns.chunks(4) {
                    let own = Vec::from_iter(truth.iter().filter(|(start, end, _)| {
                        let number = ((start - from) as f64 / step).floor();
                        number == column[0] as f64 && ((end - start) as f64) < step
                    }));
                    let busy = own.iter().map(|(start, end, _)| end - start).sum::<i64>() as f64;
                    assert_eq!(
                        [column[1], column[3]],
                        [(100.0 * busy / step).min(100.0).round() as i64, own.len() as i64]
                    );
                    let is_marked = drawn["labels"][column[2].to_string()]["name"] == "rare";
                    assert_eq!(is_marked, own.iter().any(|(.., name)| name == "rare"));
                }
                let shown = slices.chunks(4).filter(|own| own[0] >= from).count() as i64;
                let within = truth.iter().filter(|(start, ..)| (from..to).contains(start)).count() as i64;
                assert_eq!(shown + columns.chunks(4).map(|column| column[3]).sum::<i64>(), within);
            }
        }
    });
}

#[test]
fn a_search_counts_and_finds_slices_that_are_not_in_memory() {
    with_timelines(|timeline, _| {
        let matches = matching_labels(timeline, "rare");
        let lanes = || timeline.lanes().map(|(_, lane)| (lane, lane.first_from(launched(1)).unwrap()..lane.len()));
        let count: usize = lanes().map(|(lane, later)| lane.count_matches(later, &matches).unwrap()).sum();
        assert_eq!(count as i64, LAUNCHES / RARE_EVERY);
        let matches = &matches;
        let found = |back| lanes().filter_map(move |(lane, later)| lane.find_match(later, matches, back).unwrap());
        assert_eq!(found(false).map(|(_, slice)| slice.start).min(), Some(launched(RARE_EVERY) + 30));
        assert_eq!(found(true).map(|(_, slice)| slice.start).max(), Some(launched(6 * RARE_EVERY) + 30));
    });
}
