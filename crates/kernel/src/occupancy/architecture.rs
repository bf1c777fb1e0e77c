//! The resource limits of an SM for each compute capability.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::Error;

/// A compute capability, with the resource limits of one of its SMs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Architecture {
    pub major: u32,
    pub minor: u32,
    pub max_warps: u32,
    pub max_blocks: u32,
    /// The barriers per SM. It is `None` before Hopper, where barriers never limit occupancy.
    pub barriers: Option<u32>,
    /// The shared memory carve-outs that L1 supports, in KiB, smallest first.
    carve_outs: &'static [u32],
}

const UP_TO_96: &[u32] = &[0, 8, 16, 32, 64, 96];
const UP_TO_100: &[u32] = &[0, 8, 16, 32, 64, 100];
const UP_TO_164: &[u32] = &[0, 8, 16, 32, 64, 100, 132, 164];
const UP_TO_228: &[u32] = &[0, 8, 16, 32, 64, 100, 132, 164, 196, 228];

const fn sm(
    version: u32,
    max_warps: u32,
    max_blocks: u32,
    barriers: Option<u32>,
    carve_outs: &'static [u32],
) -> Architecture {
    Architecture { major: version / 10, minor: version % 10, max_warps, max_blocks, barriers, carve_outs }
}

impl Architecture {
    pub const ALL: &[Self] = &[
        sm(70, 64, 32, None, UP_TO_96),
        sm(72, 64, 32, None, UP_TO_96),
        sm(75, 32, 16, None, &[32, 64]),
        sm(80, 64, 32, None, UP_TO_164),
        sm(86, 48, 16, None, UP_TO_100),
        sm(87, 48, 16, None, UP_TO_164),
        sm(89, 48, 24, None, UP_TO_100),
        sm(90, 64, 32, Some(64), UP_TO_228),
        sm(100, 64, 32, Some(64), UP_TO_228),
        // CUDA 13 renamed 10.1 to 11.0.
        sm(101, 48, 24, Some(24), UP_TO_228),
        sm(103, 64, 32, Some(64), UP_TO_228),
        sm(110, 48, 24, Some(24), UP_TO_228),
        sm(120, 48, 24, Some(24), UP_TO_100),
        sm(121, 48, 24, Some(24), UP_TO_100),
    ];

    /// Returns the supported shared memory carve-outs in bytes, smallest first.
    pub fn carve_outs(&self) -> impl Iterator<Item = u32> + use<> {
        self.carve_outs.iter().map(|kibibytes| kibibytes * 1024)
    }

    pub fn max_shared_memory(&self) -> u32 {
        self.carve_outs().max().unwrap_or_default()
    }

    /// Returns the bytes of shared memory that the driver reserves for each block.
    pub fn reserved_shared_memory(&self) -> u32 {
        if self.major >= 8 { 1024 } else { 0 }
    }

    /// Returns the granularity, in bytes, in which shared memory is allocated.
    pub(super) fn shared_memory_unit(&self) -> u32 {
        if self.major >= 8 { 128 } else { 256 }
    }
}

impl Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

/// Parses a compute capability written as `9.0`, `90`, `sm_90` or `sm_90a`.
impl FromStr for Architecture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_ascii_lowercase();
        let number = lower.trim_start_matches("sm").trim_start_matches("compute").trim_start_matches('_');
        let number = number.trim_end_matches(['a', 'f']);
        let is_named = |known: &&Self| known.to_string() == number || known.to_string().replace('.', "") == number;
        Self::ALL.iter().find(is_named).copied().ok_or_else(|| {
            Error::UnknownArchitecture(Self::ALL.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
        })
    }
}
