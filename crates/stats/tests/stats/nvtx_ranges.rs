//! Tests of many NVTX ranges that are open at once.
//!
//! Expected values come from SQLite's join of every range with every call.

use std::collections::{BTreeMap, BTreeSet};

use gpuscope_fixtures::{CsvRow, TestFolder, TraceBuilder, column, records, succeed_capped};

/// Selects every pair of a call and a range that contains it, with the call's kernel.
const PAIRS: &str = "
    SELECT n.rowid, coalesce(':' || n.text, ''), c.globalTid % 16777216, s.value, k.rowid, k.start, k.end
    FROM CUPTI_ACTIVITY_KIND_RUNTIME c
    JOIN CUPTI_ACTIVITY_KIND_KERNEL k USING (correlationId) JOIN StringIds s ON s.id = k.demangledName
    LEFT JOIN NVTX_EVENTS n ON n.globalTid = c.globalTid AND n.start <= c.start AND c.end <= n.end";

struct Pair {
    range: Option<i64>,
    /// The range's name, the TID and the kernel's name.
    key: [String; 3],
    kernel: i64,
    start: i64,
    end: i64,
}

/// Builds a trace whose ranges and calls overlap, nest and tie in every way, on two threads. Some kernels have several
/// calls.
fn overlapping_ranges() -> (TestFolder, Vec<Pair>) {
    let mut state = 1_u64;
    let mut below = |limit: i64| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as i64 % limit
    };
    let mut trace = TraceBuilder::default();
    for index in 0..400 {
        trace.launch(["a", "b", "c"][index % 3], 2000 + below(1000), 1 + below(50));
    }
    trace.range("first", 0, 1);
    let folder = trace.save();
    folder.succeed("export -t sqlite -o run.sqlite run.gsrep");

    let mut sql = "BEGIN; DELETE FROM CUPTI_ACTIVITY_KIND_RUNTIME; DELETE FROM NVTX_EVENTS;".to_owned();
    let thread = |tid: i64| format!("(SELECT globalPid + {tid} FROM CUPTI_ACTIVITY_KIND_KERNEL)");
    for id in 1..=400 {
        let near = 1 + below(1000);
        let thread = thread(1 + below(2));
        for _ in 0..1 + below(3) * i64::from(id % 3 != 1) {
            let start = near + below(12);
            let end = start + below(10);
            sql += &format!(
                "INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId)
                 VALUES ({start}, {end}, {thread}, {id}, 0);"
            );
        }
    }
    for index in 0..150 {
        let start = 1 + below(900);
        let thread = thread(1 + below(2));
        let end = start + below([15, 120][index % 2]);
        let text = if index % 3 == 0 { format!("own {index}") } else { format!("shared {}", below(3)) };
        sql += &format!(
            "INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid)
             VALUES ({start}, {end}, 60, '{text}', {thread});"
        );
    }
    folder.edit("run.sqlite", &(sql + "COMMIT"));

    let database = rusqlite::Connection::open(folder.path("run.sqlite")).unwrap();
    let mut query = database.prepare(PAIRS).unwrap();
    let pairs = query.query_map([], |row| {
        let (range, text, tid, name, kernel, start, end): (_, _, i64, _, _, _, _) = row.try_into()?;
        Ok(Pair { range, key: [text, tid.to_string(), name], kernel, start, end })
    });
    (folder, pairs.unwrap().map(Result::unwrap).collect())
}

fn numbers<const N: usize>(row: &CsvRow, headings: [&str; N]) -> [f64; N] {
    headings.map(|heading| row[heading].parse().unwrap())
}

#[test]
fn a_kernel_counts_in_every_range_around_its_call() {
    let ((folder, pairs), mut groups) = (overlapping_ranges(), BTreeMap::<_, Vec<Pair>>::new());
    pairs.into_iter().for_each(|pair| groups.entry(pair.key.clone()).or_default().push(pair));
    let expected = BTreeMap::from_iter(groups.into_iter().map(|(key, pairs)| {
        let mut times = Vec::from_iter(pairs.iter().map(|pair| (pair.end - pair.start) as f64));
        times.sort_by(f64::total_cmp);
        let ranges = BTreeSet::from_iter(pairs.iter().filter_map(|pair| pair.range)).len() as f64;
        let kernels = BTreeSet::from_iter(pairs.iter().map(|pair| pair.kernel)).len() as f64;
        let (count, total) = (times.len(), times.iter().sum::<f64>());
        let median = (times[(count - 1) / 2] + times[count / 2]) / 2.0;
        let squares: f64 = times.iter().map(|time| (time - total / count as f64).powi(2)).sum();
        let deviation = (10.0 * (squares / (count - 1).max(1) as f64).sqrt()).round() / 10.0;
        (key, [ranges, kernels, total, median, times[0], times[count - 1], deviation])
    }));
    assert!(expected.len() > 80, "{}", expected.len());

    let headings = ["NVTX Inst", "Kern Inst", "Total Time (ns)", "Med (ns)", "Min (ns)", "Max (ns)", "StdDev (ns)"];
    let rows = records(&folder.succeed("stats -f csv -r nvtx_kern_sum run.sqlite").stdout);
    let key = |row: &CsvRow| ["NVTX Range", "TID", "Kernel Name"].map(|heading| row[heading].clone());
    assert_eq!(rows.len(), expected.len());
    assert_eq!(BTreeMap::from_iter(rows.iter().map(|row| (key(row), numbers(row, headings)))), expected);
}

#[test]
fn a_projection_spans_the_work_of_the_calls_in_its_range() {
    let ((folder, pairs), mut groups) = (overlapping_ranges(), BTreeMap::<i64, Vec<Pair>>::new());
    for (range, pair) in pairs.into_iter().filter_map(|pair| Some((pair.range?, pair))) {
        groups.entry(range).or_default().push(pair);
    }
    let expected = Vec::from_iter(groups.into_iter().map(|(range, pairs)| {
        let start = pairs.iter().map(|pair| pair.start).min().unwrap();
        let end = pairs.iter().map(|pair| pair.end).max().unwrap();
        let launches = BTreeSet::from_iter(pairs.iter().map(|pair| pair.kernel)).len() as i64;
        [range, start, end - start, launches].map(|number| number as f64)
    }));
    assert!(expected.len() > 80, "{}", expected.len());

    let rows = records(&folder.succeed("stats -f csv -r nvtx_gpu_proj_trace run.sqlite").stdout);
    let headings = ["RangeId", "Projected Start (ns)", "Projected Duration (ns)", "NumGPUOps"];
    assert_eq!(Vec::from_iter(rows.iter().map(|row| numbers(row, headings))), expected);
}

/// Builds a trace with these ranges and 20,000 kernels of 2 µs, one every 10 µs.
fn with_many_kernels(ranges: impl Iterator<Item = (String, i64, i64)>) -> TestFolder {
    let mut trace = TraceBuilder::default();
    for index in 0..20_000 {
        trace.launch("gemm", 10_010 + 10 * index, 2);
    }
    ranges.for_each(|(text, start, end)| trace.range(&text, start, end));
    trace.save()
}

#[test]
fn eighty_million_pairs_of_a_range_and_a_kernel_fit_under_a_memory_cap() {
    for is_nested in [false, true] {
        let end = |index: i64| if is_nested { 300_000 - index } else { 300_000 + index };
        let folder = with_many_kernels((0..4000).map(|index| ("request".to_owned(), index, end(index))));
        let report = |name| records(&succeed_capped(&folder, &format!("stats -f csv -r {name} run.gsrep")).stdout);
        let headings = ["NVTX Inst", "Kern Inst", "Total Time (ns)", "Med (ns)"];
        assert_eq!(numbers(&report("nvtx_kern_sum")[0], headings), [4000.0, 20_000.0, 160e9, 2000.0]);
        assert_eq!(column(&report("nvtx_gpu_proj_sum"), "Total GPU Ops"), ["80000000"]);
        succeed_capped(&folder, "export -t html run.gsrep");
    }
}

#[test]
fn ranges_of_many_names_over_the_same_kernels_have_their_exact_medians() {
    let mut trace = TraceBuilder::default();
    for index in 0..2000 {
        trace.launch("gemm", 10 + 10 * index, 1 + index);
    }
    // Each name has two ranges, of 1,000 kernels each, which share half of them.
    for index in 0..500 {
        for first in [index, index + 500] {
            trace.range(&format!("request {index:03}"), 10 * first + 1, 10 * (first + 1000) + 1);
        }
    }
    let rows = records(&trace.save().succeed("stats -f csv -r nvtx_kern_sum run.gsrep").stdout);
    let found = rows[1..].iter().map(|row| numbers(row, ["Kern Inst", "Min (ns)", "Med (ns)", "Max (ns)"]));
    let expected =
        (0..500).map(|index| 1e3 * f64::from(index)).map(|base| [1500.0, base + 1e3, base + 750.5e3, base + 1500e3]);
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

#[test]
fn requests_that_are_open_together_are_one_phase() {
    let phases = |count: i64, name: fn(i64) -> String| {
        let folder =
            with_many_kernels((0..count).map(|index| (name(index), 10_000 + 100 * index, 110_000 + 100 * index)));
        let document = folder.json("analyze run.gsrep");
        let phases = document["phases"].as_array().unwrap().iter();
        Vec::from_iter(phases.map(|phase| format!("{} {}", phase["ranges"], phase["name"].as_str().unwrap())))
    };
    assert_eq!(phases(512, |index| format!("request {index}")), ["512 request #"]);
    assert_eq!(phases(512, |index| format!("{:x}", index * 0x9e37_79b9)), ["512 concurrent ranges"]);
    assert_eq!(phases(2, |index| format!("request {index}")), ["1 request 0", "1 request 1"]);
}
