//! Links the library so that it is never unloaded.

fn main() {
    // NVTX and the driver may close the library, while our thread, exit handler and hooks still point into it.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
