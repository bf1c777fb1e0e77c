//! Builds the wheel's scripts, which `pyproject.toml` tells maturin to pack: the native `gpuscope` launcher, and the
//! Python script that it runs.

use std::path::PathBuf;
use std::{env, fs};

/// The Python script is hidden, as users never run it.
const SCRIPT: &str = ".gpuscope-main";

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=launcher");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let scripts = out.join(concat!("gpuscope-", env!("CARGO_PKG_VERSION"), ".data/scripts"));
    fs::create_dir_all(&scripts)?;
    fs::copy("launcher/main.py", scripts.join(SCRIPT))?;
    let mut compiler = cc::Build::new().define("SCRIPT", &*format!("\"{SCRIPT}\"")).get_compiler().to_command();
    let status = compiler.arg("launcher/gpuscope.c").arg("-o").arg(scripts.join("gpuscope")).status()?;
    assert!(status.success(), "the launcher did not build");
    Ok(())
}
