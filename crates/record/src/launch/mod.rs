//! Starts the program with our libraries injected, and otherwise in the state that it would have without us.

pub mod embedded;
pub mod huge_pages;
pub mod inherited;
pub mod injection;
pub mod program;
pub mod signals;
mod vulkan_layer;
