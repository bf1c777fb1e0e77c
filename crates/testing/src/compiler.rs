//! Compiles the C sources of the stand-ins and of the programs to record.

use std::path::Path;
use std::process::Command;

pub const DRIVER_FLAGS: &str = "-shared -Wl,-soname,libcuda.so.1";
pub const CUPTI_FLAGS: &str =
    "-shared -Wl,-soname,libcupti.so.13 -Wl,--section-start=.leaking_call=0x129980 libcuda.so.1";

/// Returns the C compiler for the architecture of the `gpuscope` under test.
pub fn c_compiler() -> Command {
    Command::new(std::env::var_os("TARGET_CC").unwrap_or("cc".into()))
}

/// Compiles a stand-in to the file `output` in `folder`, where the libraries that `flags` name are too.
pub fn compile_into(folder: &Path, source: &Path, output: &str, flags: &str) {
    // Test runners that use a process for each test build side by side.
    let partial = folder.join(format!("{output}.{}", std::process::id()));
    let mut compiler = c_compiler();
    compiler.current_dir(folder).args("-O1 -Wall -Wextra -Werror -fPIC -pthread".split(' ')).arg(source);
    assert!(compiler.args(flags.split(' ')).args(["-ldl", "-o"]).arg(&partial).status().unwrap().success());
    std::fs::rename(partial, folder.join(output)).unwrap();
}
