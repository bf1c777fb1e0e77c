//! An index of the kernels in the cubins that the program has loaded.

use std::ffi::CString;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::{Arc, Mutex};

use gpuscope_cubin::{Contents, KernelInfo};
use gpuscope_wire::cubins;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::locking::lock;

/// The properties of a kernel that only its cubin states.
#[derive(Clone, Default)]
pub struct KernelCode {
    /// The number of barriers, or `None` if no known cubin has the kernel.
    pub barriers: Option<u32>,
    pub prints: bool,
    pub allocates: bool,
    pub never_spills: bool,
    /// The name under which the kernel's cubin was stored for the launcher.
    pub cubin: Option<u64>,
    /// The names of the global variables of each module that may contain the kernel.
    pub variables: Vec<Arc<[CString]>>,
    /// The names of the `__constant__` variables of those modules.
    pub constants: Vec<Arc<[CString]>>,
}

#[derive(PartialEq)]
struct Definition {
    info: KernelInfo,
    variables: Arc<[CString]>,
    constants: Arc<[CString]>,
    cubin: Option<u64>,
}

/// The definitions of all loaded kernels. The key is a hash of the name, as a framework's names take megabytes.
#[derive(Default)]
pub struct CubinIndex(Mutex<FxHashMap<u64, Vec<Definition>>>);

impl CubinIndex {
    pub fn add(&self, cubin: &[u8], code_folder: Option<&Path>) {
        let Some(contents) = Contents::of(cubin) else { return };
        let c_names =
            |names: &[&str]| -> Arc<[CString]> { names.iter().filter_map(|name| CString::new(*name).ok()).collect() };
        let variables = c_names(&contents.variables);
        let constants = c_names(&contents.constants);
        let cubin = code_folder.and_then(|folder| cubins::store(folder, cubin));
        let mut kernels = lock(&self.0);
        for (name, info) in contents.kernels {
            let definition = Definition { info, variables: variables.clone(), constants: constants.clone(), cubin };
            let known = kernels.entry(FxBuildHasher.hash_one(name)).or_default();
            known.retain(|earlier| *earlier != definition);
            known.push(definition);
        }
    }

    /// Looks up a kernel. Several modules may define one name, so the result combines them conservatively.
    pub fn code_of(&self, name: &str, registers: u32) -> KernelCode {
        let kernels = lock(&self.0);
        let known = kernels.get(&FxBuildHasher.hash_one(name)).map_or(&[][..], Vec::as_slice);
        let likeliest = known.iter().rfind(|each| each.info.registers == Some(registers)).or(known.last());
        KernelCode {
            barriers: likeliest.map(|each| each.info.barriers),
            prints: known.iter().any(|each| each.info.prints),
            allocates: known.iter().any(|each| each.info.allocates),
            never_spills: !known.is_empty() && known.iter().all(|each| each.info.never_spills),
            // The cubin must be unambiguous: another variant, as of a Triton kernel, would give wrong source lines.
            cubin: only(known.iter().filter(|each| each.info.registers == Some(registers))).and_then(|each| each.cubin),
            variables: known.iter().map(|each| each.variables.clone()).collect(),
            constants: known.iter().map(|each| each.constants.clone()).collect(),
        }
    }

    /// Whether a kernel of this name calls `malloc` or launches kernels.
    pub fn allocates(&self, name: &str) -> bool {
        lock(&self.0)
            .get(&FxBuildHasher.hash_one(name))
            .is_some_and(|known| known.iter().any(|each| each.info.allocates))
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
