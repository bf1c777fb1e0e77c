//! Stand-ins that have only the functions of one release of the driver and of CUPTI, as NVIDIA's headers give them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpuscope_fixtures::{NEWEST_CUDA, cuda_header_words};

use crate::compiler::{CUPTI_FLAGS, DRIVER_FLAGS, compile_into};

/// The headers that declare the functions of CUPTI which the stand-ins have.
const CUPTI_HEADERS: [&str; 11] = [
    "cupti_activity.h",
    "cupti_callbacks.h",
    "cupti_pcsampling.h",
    "cupti_pmsampling.h",
    "cupti_profiler_host.h",
    "cupti_profiler_target.h",
    "cupti_range_profiler.h",
    "cupti_result.h",
    "cupti_sass_metrics.h",
    "cupti_target.h",
    "cupti_version.h",
];

/// A driver, and the CUPTI that is installed beside it.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    /// What `cuDriverGetVersion` gives.
    driver: u32,
    /// The release of CUPTI, which must be one of those in `GPUSCOPE_CUDA_WHEELS`.
    cupti: &'static str,
}

impl Release {
    pub const DRIVER_535: Self = Self { driver: 12020, cupti: "12.9" };
    pub const DRIVER_550: Self = Self { driver: 12040, cupti: "12.9" };
    pub const DRIVER_570: Self = Self { driver: 12080, cupti: "12.9" };
    pub const DRIVER_580: Self = Self { driver: 13000, cupti: "13.0" };
    pub const NEWEST: Self = Self { driver: 13050, cupti: NEWEST_CUDA };

    pub const fn with_cupti(self, cupti: &'static str) -> Self {
        Self { cupti, ..self }
    }

    /// Replaces the driver and CUPTI in `folder`, which has a copy of the stand-ins that were built from `sources`.
    pub(crate) fn build(self, sources: &Path, folder: &Path) {
        let later = |name: &str, functions: BTreeSet<String>| {
            let hidden = String::from_iter(functions.iter().map(|function| format!("{function}; ")));
            std::fs::write(folder.join(name), format!("{{ local: {hidden}noSuchFunction; }};")).unwrap();
            format!("-Wl,--version-script={name}")
        };
        let hiding = later("driver.map", self.later_driver_functions());
        let flags = format!("{} -DDRIVER_VERSION={} {hiding}", DRIVER_FLAGS, self.driver);
        compile_into(folder, &sources.join("driver.c"), "libcuda.so.1", &flags);

        let version = match self.cupti {
            "12.1" => 18,
            "12.9" => 28,
            "13.0" => 130_001,
            "13.5" => 130_501,
            other => panic!("there are no headers of CUPTI {other}"),
        };
        let hiding = later("cupti.map", &cupti_functions(NEWEST_CUDA) - &cupti_functions(self.cupti));
        let flags = format!("{} -DCUPTI_VERSION={version} {hiding}", CUPTI_FLAGS);
        std::fs::remove_file(folder.join("libcupti.so.13")).unwrap();
        compile_into(folder, &sources.join("cupti.c"), &format!("libcupti.so.{}", &self.cupti[..2]), &flags);
    }

    /// Each version of a function has a type such as `PFN_cuGraphGetEdges_v12030`, and the second is named `_v2`.
    fn later_driver_functions(self) -> BTreeSet<String> {
        let mut versions: BTreeMap<String, BTreeSet<u32>> = BTreeMap::new();
        for word in cuda_header_words(NEWEST_CUDA, "cudaTypedefs.h") {
            if let Some((name, since)) = word.strip_prefix("PFN_").and_then(|rest| rest.rsplit_once("_v")) {
                versions
                    .entry(name.to_owned())
                    .or_default()
                    .extend(since.parse::<u32>().ok().filter(|since| *since >= 2000));
            }
        }
        assert!(versions.len() > 400);
        let symbols = versions.into_iter().flat_map(|(name, versions)| {
            let later = (1..).zip(versions).filter(|(_, since)| *since > self.driver);
            later.map(move |(number, _)| if number == 1 { name.clone() } else { format!("{name}_v{number}") })
        });
        symbols.collect()
    }
}

fn cupti_functions(release: &str) -> BTreeSet<String> {
    let words = CUPTI_HEADERS.iter().flat_map(|header| cuda_header_words(release, header));
    words.filter(|word| word.starts_with("cupti")).collect()
}
