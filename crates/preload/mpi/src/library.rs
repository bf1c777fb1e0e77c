//! The two binary interfaces of MPI. Open MPI's handles are addresses; those of MPICH and its kin are `int`s.

use std::ffi::c_int;
use std::sync::OnceLock;

use crate::symbols::Symbol;

/// The arguments of any MPI function, as words.
pub type Arguments = [usize; 12];

/// `MPI_ERR_OTHER` of Open MPI, for when no MPI is loaded.
const FAILURE: c_int = 16;

/// Calls a function of the real MPI.
pub fn call_real(function: &Symbol, [a, b, c, d, e, f, g, h, i, j, k, l]: Arguments) -> c_int {
    type W = usize;
    type Function = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W) -> c_int;
    // SAFETY: every caller passes what the function takes, which ignores the arguments beyond its own.
    let call = |address| unsafe { std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, g, h, i, j, k, l) };
    function.address().map_or(FAILURE, call)
}

/// A buffer that is large enough for the `MPI_Status` of either ABI.
#[repr(C, align(8))]
#[derive(Default)]
pub struct Status([c_int; 8]);

/// The ABI of the MPI library that the program has loaded.
pub struct MpiLibrary {
    has_int_handles: bool,
    pub world: usize,
    pub in_place: usize,
    pub ignored_status: usize,
    byte: usize,
}

/// Calls a function with these arguments, and returns the `int` that it stores through the next one.
fn query_int(function: &Symbol, given: &[usize]) -> i64 {
    let mut arguments = [0; 12];
    let mut answer = 0 as c_int;
    arguments[..given.len()].copy_from_slice(given);
    arguments[given.len()] = &raw mut answer as usize;
    call_real(function, arguments);
    answer.into()
}

macro_rules! query_int {
    ($function:literal, $($argument:expr),+) => {{
        static FUNCTION: Symbol = Symbol::new($function, false);
        query_int(&FUNCTION, &[$($argument),+])
    }};
}

impl MpiLibrary {
    /// Detects the ABI. Returns `None` for an MPI of another kind, whose calls are only passed on.
    pub fn loaded() -> Option<&'static Self> {
        static LOADED: OnceLock<Option<MpiLibrary>> = OnceLock::new();
        let find = |name| Symbol::new(name, false).address();
        let open_mpi = || {
            let world = find("ompi_mpi_comm_world")?;
            let byte = find("ompi_mpi_byte")?;
            Some(Self { has_int_handles: false, world, in_place: 1, ignored_status: 0, byte })
        };
        let mpich =
            Self { has_int_handles: true, world: 0x4400_0000, in_place: !0, ignored_status: 1, byte: 0x4c00_010d };
        LOADED.get_or_init(|| open_mpi().or_else(|| find("MPIR_Dup_fn").map(|_| mpich))).as_ref()
    }

    pub fn handle(&self, argument: usize) -> i64 {
        if self.has_int_handles { (argument as u32).into() } else { argument as i64 }
    }

    /// # Safety
    /// `array` must hold that many handles, and one more.
    pub unsafe fn handle_in(&self, array: usize, index: usize) -> i64 {
        // SAFETY: the caller vouches for it.
        unsafe {
            if self.has_int_handles {
                (*(array as *const u32).add(index)).into()
            } else {
                *(array as *const i64).add(index)
            }
        }
    }

    pub fn bytes(&self, count: i64, datatype: usize) -> i64 {
        // With nothing to send, the type may be a null one, and asking about that ends the program.
        if count > 0 { count.saturating_mul(query_int!("PMPI_Type_size", datatype).max(0)) } else { 0 }
    }

    pub fn rank(&self, communicator: usize) -> i64 {
        query_int!("PMPI_Comm_rank", communicator)
    }

    /// The number of ranks in a communicator, or `None` for an intercommunicator.
    pub fn size(&self, communicator: usize) -> Option<i64> {
        (query_int!("PMPI_Comm_test_inter", communicator) == 0).then(|| query_int!("PMPI_Comm_size", communicator))
    }

    /// The source and the tag, and the bytes unless they are too many for an `int`.
    ///
    /// # Safety
    /// `status` must be one that a receive has filled.
    pub unsafe fn received(&self, status: usize) -> ([i64; 2], Option<i64>) {
        // SAFETY: the caller vouches for it. MPICH has the count first.
        let envelope = unsafe { *(status as *const [c_int; 2]).add(self.has_int_handles.into()) };
        (envelope.map(i64::from), Some(query_int!("PMPI_Get_count", status, self.byte)).filter(|bytes| *bytes >= 0))
    }
}
