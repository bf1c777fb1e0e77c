//! Compiles our idea of each C declaration against NVIDIA's headers. `.ci/run` fetches them and runs this.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuscope_cuda::sys;

const PRELUDE: &str = "
#include <stddef.h>
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#if __has_include(<cupti_profiler_host.h>)
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#endif
#if __has_include(<cupti_sass_metrics.h>)
#include <cupti_sass_metrics.h>
#endif
#include <nvperf_cuda_host.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtSync.h>
#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#include <nvtx3/nvToolsExtSemanticsTime.h>
#endif
";

/// Fields that a later struct of a family added. Records without them are shorter, and read them as zero.
const LATER_FIELDS: &[(&str, &[&str])] = &[
    ("CUpti_ActivityMemcpy5", &["copyCount"]),
    ("CUpti_ActivitySynchronization", &["cudaEventSyncId"]),
    ("CUpti_ActivityCudaEvent", &["deviceTimestamp", "cudaEventSyncId"]),
    ("CUpti_ActivityContext", &["parentContextId", "isGreenContext", "numMultiprocessors"]),
];

fn include_folders(root: &Path) -> Vec<PathBuf> {
    let packages = root.join("nvidia").read_dir().unwrap().map(|package| package.unwrap().path().join("include"));
    packages.filter(|folder| folder.is_dir()).collect()
}

fn compile(root: &Path, source: &str, mode: &str) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("check.c");
    std::fs::write(&file, source).unwrap();
    // A C header of CUDA 12 includes this C++ one, and does not use it.
    std::fs::write(scratch.path().join("string"), "").unwrap();
    let includes =
        include_folders(root).into_iter().chain([scratch.path().to_owned()]).flat_map(|folder| ["-I".into(), folder]);
    let output = Command::new("cc").args([mode, "-w", "-dD"]).args(includes).arg(file).output().unwrap();
    assert!(output.status.success(), "{}: {}", root.display(), String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn struct_assertions(c_name: &str, fields: &[(&str, usize, usize)]) -> String {
    let later = LATER_FIELDS.iter().find(|(name, _)| *name == c_name).map_or(&[][..], |(_, fields)| fields);
    let path = match c_name {
        "CUpti_StateData" => "notification.",
        "CUdevResource" => "sm.",
        _ => "",
    };
    let assertion = |(field, offset, size): &(&str, usize, usize)| {
        let member = format!("{path}{}", field.trim_start_matches("r#"));
        let holds = match later.contains(field) {
            true => format!("sizeof({c_name}) <= {offset}"),
            false => format!("offsetof({c_name}, {member}) == {offset} && sizeof((({c_name}*)0)->{member}) == {size}"),
        };
        format!("_Static_assert({holds}, \"{c_name}.{member}\");\n")
    };
    fields.iter().filter(|(field, ..)| !field.starts_with('_')).map(assertion).collect()
}

#[test]
#[ignore = "needs GPUSCOPE_CUDA_WHEELS: a list of folders, each with the CUDA wheels of one release unpacked"]
fn declarations_match_the_headers_of_each_release() {
    let roots = std::env::var_os("GPUSCOPE_CUDA_WHEELS").expect("GPUSCOPE_CUDA_WHEELS is set");
    let structs = sys::STRUCTS.iter().copied().flatten();
    let structs: Vec<_> = structs.flat_map(|layout| layout.c_names.iter().map(|name| (*name, layout.fields))).collect();
    let constants = sys::CONSTANTS.concat();
    let mut unchecked: BTreeSet<&str> = structs.iter().map(|entry| entry.0).collect();
    unchecked.extend(constants.iter().map(|entry| entry.0));

    for root in std::env::split_paths(&roots) {
        let headers = compile(&root, PRELUDE, "-E");
        let declared: BTreeSet<&str> = headers.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let mut source = PRELUDE.to_owned();
        for (name, fields) in structs.iter().filter(|entry| declared.contains(entry.0)) {
            source += &struct_assertions(name, fields);
        }
        for (name, value) in constants.iter().filter(|entry| declared.contains(entry.0)) {
            source += &format!("_Static_assert((unsigned){name} == {value}, \"{name}\");\n");
        }
        compile(&root, &source, "-fsyntax-only");
        unchecked.retain(|name| !declared.contains(name));
    }
    assert!(unchecked.is_empty(), "no release declares {unchecked:?}");
}
