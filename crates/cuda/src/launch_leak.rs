//! The leak of CUPTI 13.0 to 13.3.
//!
//! Once a graph has been instantiated, these releases allocate a small block for each launch, and never free it. The same
//! call of `malloc` makes a block for each node of a graph, which CUPTI keeps until the graph is destroyed. Later releases
//! make no block for a launch. `docs/platforms.md` says how the calls were found.

use std::ffi::{CStr, c_void};

use crate::{CudaVersion, Cupti};

/// The API version of each build for x86-64, with the offset at which its leaking call of `malloc` returns.
const RETURN_OFFSETS: [(u32, usize); 9] = [
    (130_000, 0x12_a9b4),
    (130_001, 0x12_9994),
    (130_100, 0x15_4314),
    (130_101, 0x15_6614),
    (130_200, 0x1b_4254),
    (130_201, 0x1b_4554),
    (130_202, 0x1b_46d4),
    (130_300, 0x1c_4e54),
    (130_301, 0x1c_5394),
];

/// The leak of a loaded CUPTI.
#[derive(Debug)]
pub struct LaunchLeak {
    pub release: CudaVersion,
    /// It is `None` for a build whose call is not known.
    pub call_site: Option<LeakingCall>,
}

/// The call of `malloc` that leaks.
#[derive(Debug)]
pub struct LeakingCall {
    /// CUPTI's path, as the loader has it.
    pub library: String,
    pub return_address: usize,
}

impl LaunchLeak {
    /// The size that the call asks for. The block holds no pointers.
    pub const BLOCK_BYTES: usize = 24;

    /// Returns `None` for a release that does not leak.
    pub fn of(cupti: &Cupti) -> Option<Self> {
        let release = cupti.version().ok().filter(|release| release.major == 13 && release.minor <= 3)?;
        Some(Self { release, call_site: LeakingCall::of(cupti) })
    }
}

impl LeakingCall {
    fn of(cupti: &Cupti) -> Option<Self> {
        let build = cupti.api_version().ok().filter(|_| cfg!(target_arch = "x86_64"))?;
        let (_, offset) = RETURN_OFFSETS.into_iter().find(|(known, _)| *known == build)?;
        let function = cupti.functions.cuptiGetVersion? as *const c_void;
        // SAFETY: zeros are a valid struct. If the call succeeds, it has filled in a path that is a C string.
        unsafe {
            let mut loaded: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(function, &mut loaded) != 0).then(|| Self {
                library: CStr::from_ptr(loaded.dli_fname).to_string_lossy().into_owned(),
                return_address: loaded.dli_fbase.addr() + offset,
            })
        }
    }
}
