//! The C declarations that we use, under their C names. `tests/layouts.rs` checks each against NVIDIA's headers.
//!
//! A struct may stop short of the C one: later releases only add fields at the end.

#![allow(non_snake_case)]

mod cupti;
mod driver;
mod instructions;
mod metrics;
mod nvtx;
mod parameters;
mod pm_sampling;
mod range_profiler;

pub use cupti::*;
pub use driver::*;
pub use instructions::*;
pub use metrics::*;
pub use nvtx::*;
pub use parameters::*;
pub use pm_sampling::*;
pub use range_profiler::*;

/// The layout of a struct as this crate declares it, for comparison with NVIDIA's headers.
#[derive(Debug)]
pub struct StructLayout {
    /// The C structs that must start like ours, each if the headers have it.
    pub c_names: &'static [&'static str],
    /// Each field's name, offset and size.
    pub fields: &'static [(&'static str, usize, usize)],
}

pub const STRUCTS: &[&[StructLayout]] = &[
    cupti::LAYOUTS,
    driver::LAYOUTS,
    instructions::LAYOUTS,
    metrics::LAYOUTS,
    nvtx::LAYOUTS,
    parameters::LAYOUTS,
    pm_sampling::LAYOUTS,
    range_profiler::LAYOUTS,
];
pub const CONSTANTS: &[&[(&str, u32)]] = &[
    cupti::VALUES,
    driver::VALUES,
    instructions::VALUES,
    metrics::VALUES,
    nvtx::VALUES,
    pm_sampling::VALUES,
    range_profiler::VALUES,
];

/// Fields whose names start with an underscore are skipped over, and not checked. Pointers are held as `usize`.
macro_rules! c_structs {
    ($( $(#[$meta:meta])* $name:ident = [$($c_name:ident),+] { $($field:ident: $type:ty),+ $(,)? } )+) => {
        $(
            $(#[$meta])*
            #[repr(C)]
            #[derive(Clone, Copy, Debug, Default, bytemuck::AnyBitPattern)]
            pub struct $name { $(pub $field: $type),+ }
        )+

        pub(super) const LAYOUTS: &[super::StructLayout] = &[$(super::StructLayout {
            c_names: &[$(stringify!($c_name)),+],
            fields: &[$((stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>())),+],
        }),+];
    };
}

macro_rules! c_constants {
    ($($name:ident = $value:expr,)+) => {
        $(#[allow(non_upper_case_globals)] pub const $name: u32 = $value;)+

        pub(super) const VALUES: &[(&str, u32)] = &[$((stringify!($name), $name)),+];
    };
}

use {c_constants, c_structs};
