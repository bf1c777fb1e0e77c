//! Builds the injected libraries with a nested cargo, as stable Cargo cannot depend on another crate's shared library.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

const LIBRARIES: [&str; 4] = ["collector", "preload", "preload-graphics", "preload-mpi"];

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn main() {
    for source in [
        "../collector",
        "../preload",
        "../cubin/src",
        "../cuda/src",
        "../cuda/Cargo.toml",
        "../hardware",
        "../memory",
        "../wire",
    ] {
        println!("cargo::rerun-if-changed={source}");
    }
    // Builds for several purposes can share one folder, as they make the same libraries.
    let shared = env::var_os("GPUSCOPE_INJECTED_DIR").map(PathBuf::from);
    let target_dir = shared.unwrap_or_else(|| PathBuf::from(variable("OUT_DIR")).join("injected"));
    let target = variable("TARGET");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--manifest-path", "../collector/Cargo.toml", "--profile", "injected", "--target", &target])
        .args(LIBRARIES.map(|name| format!("--package=gpuscope-{name}")))
        .env("CARGO_TARGET_DIR", &target_dir)
        // Sharing the outer build's folder would deadlock on its lock.
        .env("CARGO_BUILD_BUILD_DIR", &target_dir)
        // Under `cargo clippy` this would lint in place of building.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo runs");
    assert!(status.success(), "the injected libraries did not build");

    for name in LIBRARIES {
        let library = target_dir.join(&target).join(format!("injected/libgpuscope_{}.so", name.replace('-', "_")));
        let mut hasher = DefaultHasher::new();
        std::fs::read(&library).expect("the library was built").hash(&mut hasher);
        println!("cargo::rustc-env={name}.path={}", library.display());
        println!("cargo::rustc-env={name}.hash={:016x}", hasher.finish());
    }
}
