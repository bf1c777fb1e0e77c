//! Links the library so that it is never unloaded.

fn main() {
    // Vulkan's loader closes a layer with its instance, while the layer's exit handler is still registered.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
