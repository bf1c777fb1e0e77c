//! Tests of `export -t perfetto`.
//!
//! They decode the output by field number. `scripts/check-perfetto` checks the numbers against Perfetto's definitions.

use std::collections::BTreeMap;

use gpuscope_fixtures::TestFolder;
use prost::encoding::decode_varint;

/// A protobuf message, as the field number, integer value and bytes of each field.
#[derive(Default)]
struct Message<'a>(Vec<(u64, u64, &'a [u8])>);

impl<'a> Message<'a> {
    fn new(mut bytes: &'a [u8]) -> Self {
        let mut fields = Vec::new();
        while let Ok(key) = decode_varint(&mut bytes) {
            let number = match key & 7 {
                1 => u64::from_le_bytes(bytes.split_off(..8).unwrap().try_into().unwrap()),
                _ => decode_varint(&mut bytes).unwrap(),
            };
            fields.push((key >> 3, number, bytes.split_off(..if key & 7 == 2 { number as usize } else { 0 }).unwrap()));
        }
        Self(fields)
    }

    fn all(&self, field: u64) -> impl Iterator<Item = (u64, &'a [u8])> {
        self.0.iter().filter(move |found| found.0 == field).map(|found| (found.1, found.2))
    }

    fn number(&self, field: u64) -> u64 {
        self.all(field).next().map_or(0, |found| found.0)
    }

    fn text(&self, field: u64) -> Option<String> {
        self.all(field).next().map(|found| String::from_utf8(found.1.to_vec()).unwrap())
    }

    fn child(&self, field: u64) -> Self {
        self.all(field).next().map_or_else(Self::default, |found| Self::new(found.1))
    }
}

/// The content of a decoded Perfetto trace, and the warnings of its export.
#[derive(Default)]
struct Timeline {
    /// Each slice, as `PID/TRACK START-END NAME`
    slices: Vec<String>,
    /// The source slice and the target slice of each flow.
    flows: Vec<(String, String)>,
    /// Each counter sample, as `PID/TRACK TIME VALUE`
    counters: Vec<String>,
    warnings: String,
}

fn export_and_decode(edit: &str) -> Timeline {
    let folder = TestFolder::with_trace(edit);
    let warnings = folder.succeed("export -q -t perfetto trace.sqlite").stderr;
    let bytes = std::fs::read(folder.path("trace.pftrace")).unwrap();
    let mut packets: Vec<Message> = Message::new(&bytes).all(1).map(|packet| Message::new(packet.1)).collect();
    let mut tracks = BTreeMap::from([(0, String::new())]);
    let mut names = BTreeMap::new();
    for packet in &packets {
        let track = packet.child(60);
        let name = packet.child(12).child(2);
        names.insert(name.number(1), name.text(2));
        let own = track.text(2).unwrap_or_else(|| (track.child(3).number(1) + track.child(4).number(2)).to_string());
        if track.number(1) != 0 {
            tracks.insert(track.number(1), format!("{}/{own}", tracks[&track.number(5)]));
        }
    }
    packets.sort_by_key(|packet| packet.number(8));

    let mut timeline = Timeline { warnings, ..Default::default() };
    let (mut open, mut sources, mut targets) = (BTreeMap::<u64, Vec<_>>::new(), BTreeMap::new(), Vec::new());
    for (time, event) in packets.iter().map(|packet| (packet.number(8), packet.child(11))) {
        let stack = open.entry(event.number(11)).or_default();
        let track = tracks[&event.number(11)].trim_start_matches('/');
        match event.number(9) {
            1 => stack.push((time, event)),
            2 => {
                let (start, begin) = stack.pop().unwrap();
                let name = begin.text(23).or_else(|| names[&begin.number(10)].clone()).unwrap();
                let slice = format!("{track} {start}-{time} {name}");
                sources.extend(begin.all(47).map(|flow| (flow.0, slice.clone())));
                targets.extend(begin.all(48).map(|flow| (flow.0, slice.clone())));
                timeline.slices.push(slice);
            }
            3 => timeline.slices.push(format!("{track} {time} {}", event.text(23).unwrap())),
            4 => timeline.counters.push(format!("{track} {time} {}", event.number(30))),
            _ => {}
        }
    }
    timeline.flows = targets.into_iter().filter_map(|(flow, to)| Some((sources.get(&flow)?.clone(), to))).collect();
    timeline
}

#[track_caller]
fn assert_has_slices(timeline: &Timeline, starts_of_slices: &[&str]) {
    for start in starts_of_slices {
        assert!(timeline.slices.iter().any(|slice| slice.starts_with(start)), "{start} in {:#?}", timeline.slices);
    }
}

#[test]
fn every_event_is_a_slice_on_its_thread_or_stream() {
    let timeline = export_and_decode("");
    assert_eq!(timeline.slices.len(), 12 + 13 + 11 + 4 + 1);
    assert_has_slices(
        &timeline,
        &[
            "100/100 1000-9000 step",
            "100/100 1200-1300 cudaLaunchKernel",
            "100/100 5300 a mark",
            "100/101 2000-2600 batch",
            "100/NVTX start/end ranges 5400-9500 epoch",
            "100/GPU 0 stream 7 6450-9783 [CUDA memcpy Host-to-Device]",
            "200/GPU 1 stream 7 1390-4390 ",
            // Two of these slices overlap on one stream, and the call crosses the end of a range.
            "100/GPU 0 stream 7 1350-2351 ",
            "100/GPU 0 stream 7 2300-2800 ",
            "100/main 100 (overlapping) 4900-5050 ",
        ],
    );
}

#[test]
fn flows_join_each_launch_to_all_its_work_within_the_process() {
    let flows = export_and_decode("").flows;
    let from =
        |call: &str| flows.iter().filter(|(from, _)| from.starts_with(call)).map(|(_, to)| to).collect::<Vec<_>>();
    assert_eq!(from("100/100 3100-3600").len(), 4);
    assert!(matches!(from("200/200 1250-1400")[..], [to] if to.starts_with("200/GPU 1 stream 7 1390")));
    // Of the 16 GPU operations, two have no flow: a migration, and a kernel whose correlation id matches only a call of
    // the other process.
    assert_eq!(flows.len(), 14);
}

#[test]
fn metrics_and_memory_in_use_are_counters() {
    let timeline = export_and_decode(
        "CREATE TABLE TARGET_INFO_GPU_METRICS (typeId, metricId, metricName);
         INSERT INTO TARGET_INFO_GPU_METRICS VALUES (1, 3, 'SMs Active');
         CREATE TABLE GPU_METRICS (timestamp, typeId, metricId, value);
         INSERT INTO GPU_METRICS VALUES (50, 1, 3, 80);
         CREATE TABLE CUDA_GPU_MEMORY_USAGE_EVENTS (start, globalPid, deviceId, bytes, memKind, memoryOperationType);
         INSERT INTO CUDA_GPU_MEMORY_USAGE_EVENTS SELECT column1, 1 << 48 | 100 << 24, 0, column2, column3, column4
         FROM (VALUES (30, 100, 2, 1), (10, 100, 2, 0), (20, 50, 2, 0), (25, 999, 1, 0))",
    );
    let memory = ["10 100", "20 150", "30 50"].map(|sample| format!("100/GPU 0 memory in use {sample}"));
    assert_eq!(timeline.counters[..3], memory);
    assert_eq!(timeline.counters[3..], ["GPU 1 metrics (NVIDIA H100)/SMs Active 50 80"]);
}

#[test]
fn odd_times_are_shifted_closed_or_counted() {
    let timeline = export_and_decode(
        "UPDATE NVTX_EVENTS SET start = -100, end = NULL WHERE text = 'epoch';
         UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = 0, end = 0 WHERE start = 1350;
         UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET end = 1 WHERE start = 2300",
    );
    assert_has_slices(&timeline, &["100/NVTX start/end ranges 0-100100 epoch", "100/100 1100-9100 step"]);
    assert_eq!(timeline.slices.len(), 39);
    assert!(timeline.warnings.contains("2 events have invalid times"), "{}", timeline.warnings);
}
