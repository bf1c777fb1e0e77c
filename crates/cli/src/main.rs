//! The `gpuscope` executable passes its command line to the library.

/// The loader calls this before any constructor and before Rust's runtime, both of which change process state that a
/// launched program would inherit.
#[allow(unsafe_code)]
#[used]
#[unsafe(link_section = ".preinit_array")]
static BEFORE_MAIN: extern "C" fn() = gpuscope_engine::save_state_before_main;

fn main() -> std::process::ExitCode {
    gpuscope::run(std::env::args_os().collect(), None)
}
