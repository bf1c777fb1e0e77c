//! Tests of [`Config`] and [`Report`], on small traces whose true values are known.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuscope_engine::diff::{DiffError, ItemKind};
use gpuscope_engine::model::tables::{kernel, string};
use gpuscope_engine::model::{MemoryTrace, StringId};
use gpuscope_engine::rules::{RuleKind, RuleRegistry, related_report};
use gpuscope_engine::stats::{Progress, ReportRequest, TimeWindow, reports};
use gpuscope_engine::{
    ArrowTable, Config, ConfigError, ConfigOptions, ErrorCause, EventFilter, Export, ExportOptions, ExportType,
    QueryError, Report, SqlValue, TableSelection,
};
use serde_json::json;
use tempfile::TempDir;

fn write(folder: &TempDir, name: &str, text: &str) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

/// Writes a PyTorch trace of four steps of 1 ms. Each has a range of 500 µs, a memset of 5 µs and one kernel `scale`.
fn timeline(folder: &TempDir, kernel_microseconds: u32) -> Report {
    let events = (1..=4).flat_map(|step| {
        let start = 1000 * step;
        let args = json!({"device": 0, "stream": 7, "correlation": step, "grid": [640, 1, 1], "block": [128, 1, 1]});
        [
            json!({"ph": "X", "cat": "user_annotation", "name": "step", "pid": 9, "tid": 9, "ts": start, "dur": 500}),
            json!({"ph": "X", "cat": "kernel", "name": "scale", "pid": 0, "tid": 7, "ts": start + 10,
                   "dur": kernel_microseconds, "args": args}),
            json!({"ph": "X", "cat": "gpu_memset", "name": "Memset (Device)", "pid": 0, "tid": 7, "ts": start + 400,
                   "dur": 5, "args": {"device": 0, "stream": 7, "correlation": 10 + step, "bytes": 160}}),
        ]
    });
    let text = json!({"schemaVersion": 1, "traceEvents": Vec::from_iter(events)}).to_string();
    Report::open(&write(folder, &format!("{kernel_microseconds}.json"), &text)).unwrap()
}

fn counters() -> Report {
    Report::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/data/kernels/planted.ncu-repz")).unwrap()
}

/// Returns the report of counters, with a timeline in which its kernel `scale_coalesced` runs once.
fn timeline_with_counters() -> Report {
    let report = counters();
    let trace = report.trace();
    let mut tables = MemoryTrace::default();
    for table in trace.tables() {
        let fields = trace.columns(&table).unwrap();
        let columns = Vec::from_iter(fields.iter().map(|field| field.name().as_str()));
        (0..trace.part_count(&table))
            .for_each(|part| tables.push(&table, trace.read_part(&table, part, &columns).unwrap()));
    }
    let launches = report.kernels().unwrap().launches().unwrap();
    let launch = launches.iter().find(|launch| launch.row.short_name == "scale_coalesced").unwrap();
    let name = StringId(trace.rows::<string::Row>().unwrap().iter().map(|row| row.id.0 + 1).max().unwrap_or(0));
    let [grid_x, grid_y, grid_z] = launch.grid().unwrap();
    let [block_x, block_y, block_z] = launch.block().unwrap();
    tables.push_rows(&[string::Row { id: name, value: launch.row.mangled_name.clone() }]);
    tables.push_rows(&[kernel::Row {
        start: 1000,
        duration: launch.duration().unwrap() as i64,
        demangled_name: name,
        short_name: name,
        mangled_name: Some(name),
        grid_x,
        grid_y,
        grid_z,
        block_x,
        block_y,
        block_z,
        ..Default::default()
    }]);
    Report::from_trace(Path::new("both"), Arc::new(tables))
}

fn rows(table: &ArrowTable) -> usize {
    table.batches.iter().map(|batch| batch.num_rows()).sum()
}

fn total_kernel_time(report: &Report) -> i64 {
    let mut total = 0;
    let sql = "SELECT sum(end - start) FROM CUPTI_ACTIVITY_KIND_KERNEL";
    let read = report.query(sql, |query| {
        query.for_each_row(|row| {
            row.for_each(|value: SqlValue| total += value.as_i64().unwrap());
            Ok::<_, QueryError>(())
        })
    });
    read.unwrap().unwrap();
    total
}

#[test]
fn stats_sees_only_the_events_that_pass_the_filter() {
    let report = timeline(&TempDir::new().unwrap(), 100);
    let request = ReportRequest::parse("cuda_gpu_trace", reports::ALL).unwrap();
    let count = |filter: EventFilter| rows(&report.stats(&request, &filter).unwrap().0);
    assert_eq!(count(EventFilter::default()), 8);
    assert_eq!(count(EventFilter { devices: vec![1], ..EventFilter::default() }), 0);
    assert_eq!(count(EventFilter { window: TimeWindow { start: -2, end: -1 }, ..EventFilter::default() }), 0);
    let unknown = EventFilter { nvtx_range: "absent".parse().ok(), ..EventFilter::default() };
    assert!(matches!(report.stats(&request, &unknown).unwrap_err().cause, ErrorCause::Stats(_)));
}

#[test]
fn analyze_uses_the_families_of_the_config() {
    let folder = TempDir::new().unwrap();
    let families = write(&folder, "families.toml", "[[family]]\nname = 'mine'\nwords = ['scale']");
    let config = Config::load(ConfigOptions { families: Some(families), ..ConfigOptions::default() }).unwrap();
    let kernels = timeline(&folder, 100).analyze(&config, &EventFilter::default()).unwrap().analysis.kernels;
    let found = Vec::from_iter(kernels.iter().map(|kernel| (&*kernel.family, kernel.count, kernel.total_ns)));
    assert_eq!(found, [("mine", 4, 400_000.0)]);
}

#[test]
fn the_rules_of_a_timeline_with_counters_read_the_users_sections() {
    let folder = TempDir::new().unwrap();
    let section = "id = 'Mine'\ntitle = 'Mine'\n[derived.derived__answer]\nmetric = '6 * 7'\nunit = ''\n\
                   [[value]]\nlabel = 'Answer'\nmetric = 'derived__answer'";
    write(&folder, "mine.toml", section);
    write(&folder, "mine.rhai", "#{ message: \"\", time: 0.0, evidence: [\"derived__answer\"] }");
    write(&folder, "throws.rhai", "throw \"no\";");
    let folders = vec![folder.path().to_owned()];
    let options = ConfigOptions { section_folders: folders.clone(), rule_folders: folders, ..Default::default() };
    let report = timeline_with_counters();
    let diagnosis = report.analyze(&Config::load(options).unwrap(), &EventFilter::default()).unwrap();
    let document = serde_json::to_value(&diagnosis.analysis).unwrap();
    let findings = document["kernels"][0]["findings"].as_array().unwrap();
    let mine = findings.iter().find(|finding| finding["rule"] == "mine").unwrap_or_else(|| panic!("{findings:?}"));
    assert_eq!(mine["evidence"]["derived__answer"], 42.0);
    assert!(matches!(&diagnosis.rule_failures[..], [only] if only.contains("throws.rhai:1: no")));
}

#[test]
fn mistakes_in_a_config_are_found_as_it_is_loaded() {
    let folder = TempDir::new().unwrap();
    let misspelt = Config::load(ConfigOptions { only_rules: vec!["fp46".into()], ..ConfigOptions::default() });
    assert!(matches!(misspelt, Err(ConfigError::UnknownRule(unknown)) if unknown.nearest.as_deref() == Some("fp64")));

    let options = ConfigOptions { rule_folders: vec![folder.path().to_owned()], ..ConfigOptions::default() };
    assert!(matches!(Config::load(options.clone()), Err(ConfigError::File(_))));
    let broken = write(&folder, "broken.rhai", "\nlet = ;");
    assert_eq!(options.input_files(), [broken]);
    assert!(matches!(Config::load(options).unwrap().rule_failures(), [only] if only.contains("broken.rhai:2")));
}

#[test]
fn diff_compares_kernels_memory_operations_and_ranges() {
    let folder = TempDir::new().unwrap();
    let [before, after] = [100, 150].map(|microseconds| timeline(&folder, microseconds));
    let comparison = before.diff(&after, &[], &Config::default()).unwrap().comparison;
    let totals = Vec::from_iter(comparison.changes.iter().map(|change| {
        (change.item().kind, &*change.item().name, change.sides().map(|side| side.unwrap().times.total))
    }));
    let expected = [
        (ItemKind::Kernel, "scale", [400e3, 600e3]),
        (ItemKind::Memory, "[CUDA memset]", [20e3, 20e3]),
        (ItemKind::Range, "step", [2e6, 2e6]),
    ];
    assert_eq!(totals, expected);
    // The kernel is slower, but a step still takes 1 ms.
    assert_eq!((comparison.kernel_time.0, comparison.regressions(1.0).len()), ([100e3, 150e3], 0));
    let pairs = ["absent=scale".parse().unwrap()];
    assert!(matches!(before.diff(&after, &pairs, &Config::default()), Err(DiffError::UnknownKernel(_))));
}

#[test]
fn a_query_gives_the_same_on_an_export() {
    let folder = TempDir::new().unwrap();
    let report = timeline(&folder, 100);
    let output = folder.path().join("copy.gsrep");
    let tables = TableSelection { empty_tables: false, patterns: Vec::new() };
    let options = ExportOptions { kind: ExportType::Gsrep, overwrite: false, tables };
    let export = Export::prepare(report.path(), &output, options).unwrap();
    assert!(report.export(export, &Progress::default()).unwrap().is_complete());
    assert_eq!([&report, &Report::open(&output).unwrap()].map(total_kernel_time), [400_000; 2]);
    assert!(matches!(report.query("SELECT nothing FROM nowhere", |_| ()).unwrap_err().cause, ErrorCause::Query(_)));
}

#[test]
fn a_report_refuses_what_it_has_no_data_for() {
    let refusal = counters().analyze(&Config::default(), &EventFilter::default()).unwrap_err();
    assert!(matches!(refusal.cause, ErrorCause::NoTimeline));
    let refusal = timeline(&TempDir::new().unwrap(), 100).kernels().err().unwrap();
    assert!(matches!(refusal.cause, ErrorCause::NoCounters));
}

#[test]
fn the_registry_describes_every_kind_of_rule() {
    let registry = RuleRegistry::load(&Config::default()).unwrap();
    let kinds = |id| Vec::from_iter(registry.find(id).unwrap().iter().map(|rule| rule.kind));
    assert!(matches!(kinds("gpu_gaps")[..], [RuleKind::Nsys(_)]));
    assert!(matches!(kinds("small-grid")[..], [RuleKind::Kernel, RuleKind::Timeline]));
    assert_eq!(registry.find("cuda-graph").unwrap_err().nearest.as_deref(), Some("cuda-graphs"));
    for rule in registry.all() {
        assert!(!rule.title.is_empty() && !rule.help.is_empty(), "{}", rule.id);
        assert!(
            related_report(&rule.id).is_none_or(|name| ReportRequest::parse(name, reports::ALL).is_ok()),
            "{}",
            rule.id
        );
    }
}
