//! The edges between crates, as ARCHITECTURE.md gives them.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

const EDGES: [(&str, &str); 19] = [
    ("fuzz", "advisor cubin engine interop model stats web"),
    ("python", "gpuscope advisor engine model select stats web"),
    ("gpuscope", "advisor engine model select stats web"),
    ("web", "advisor engine model stats"),
    ("engine", "advisor cuda format interop model record select stats"),
    ("advisor", "cubin memory model select stats"),
    ("stats", "model"),
    ("interop", "cubin memory model"),
    ("record", "cubin cuda format model select wire"),
    ("collector", "cubin cuda wire"),
    ("preload", "wire"),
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
        (short_name(package), ours.map(short_name).collect::<Vec<_>>().join(" "))
    });
    assert_eq!(BTreeMap::from_iter(edges), BTreeMap::from(EDGES.map(|(name, edges)| (name, edges.to_owned()))));
}
