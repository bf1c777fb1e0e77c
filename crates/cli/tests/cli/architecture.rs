//! The edges between crates, as ARCHITECTURE.md gives them.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

const EDGES: [(&str, &str); 30] = [
    ("fuzz", "cubin engine interop kernel model stats web"),
    ("testing", "engine fixtures model"),
    ("fixtures", "format model"),
    ("python", "engine gpuscope web"),
    ("gpuscope", "engine web"),
    ("web", "engine"),
    (
        "engine",
        "counters cubin cuda findings format interop kernel measure model monitor query record roofline select stats timeline",
    ),
    ("measure", "counters cubin cuda hardware kernel model record select wire"),
    ("monitor", "cubin format model record stats timeline wire"),
    ("counters", "cubin cuda kernel model record select wire"),
    ("timeline", "cubin findings model roofline stats"),
    ("kernel", "cubin findings memory model select"),
    ("findings", "cubin stats"),
    ("stats", "cubin model roofline"),
    ("roofline", "model"),
    ("query", "interop model"),
    ("interop", "cubin memory model"),
    ("record", "cubin cuda format model wire"),
    ("collector", "cubin cuda hardware memory wire"),
    ("hardware", "cuda wire"),
    ("preload", "wire"),
    ("preload-graphics", "wire"),
    ("preload-mpi", "wire"),
    ("select", ""),
    ("wire", ""),
    ("cubin", ""),
    ("cuda", ""),
    ("format", "memory model"),
    ("memory", ""),
    ("model", ""),
];

fn short_name(package: &Value) -> &str {
    package["name"].as_str().unwrap().trim_start_matches("gpuscope-")
}

#[test]
fn each_crate_depends_only_on_those_that_it_may_know() {
    let output = Command::new(env!("CARGO")).args(["metadata", "--no-deps", "--format-version=1"]).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let edges = metadata["packages"].as_array().unwrap().iter().map(|package| {
        let dependencies = package["dependencies"].as_array().unwrap().iter();
        let ours = dependencies.filter(|dependency| dependency["path"].is_string() && dependency["kind"].is_null());
        let sorted = BTreeSet::from_iter(ours.map(short_name));
        (short_name(package), Vec::from_iter(sorted).join(" "))
    });
    assert_eq!(BTreeMap::from_iter(edges), BTreeMap::from(EDGES.map(|(name, edges)| (name, edges.to_owned()))));
}
