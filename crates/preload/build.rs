//! Links the library so that it is never unloaded.

fn main() {
    // An OpenMP runtime closes its tool, while it may still call it.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
