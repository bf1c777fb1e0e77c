//! What the launcher reads from the operating system and from NVML, for any stage of a recording.

pub mod gpu_numbers;
pub mod mutex;
pub mod nvml;
pub mod permissions;
pub mod procfs;
pub mod symbols;
