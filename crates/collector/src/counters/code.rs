//! What the cubins that the program has loaded say of its kernels.

use std::ffi::CString;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::{Arc, Mutex};

use gpuscope_cubin::{Contents, KernelInfo};
use gpuscope_wire::cubins;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::link::lock;

#[derive(Clone, Default)]
pub struct Code {
    /// `None` if no cubin has the kernel.
    pub barriers: Option<u32>,
    pub prints: bool,
    pub allocates: bool,
    pub never_spills: bool,
    /// The name under which its cubin was left for the launcher.
    pub cubin: Option<u64>,
    /// The names that its module's variables may have.
    pub variables: Vec<Arc<[CString]>>,
    /// The same for its module's `__constant__` variables.
    pub constants: Vec<Arc<[CString]>>,
}

#[derive(PartialEq)]
struct Definition {
    info: KernelInfo,
    variables: Arc<[CString]>,
    constants: Arc<[CString]>,
    cubin: Option<u64>,
}

/// By a hash of the name: the names in a framework's cubins take megabytes.
#[derive(Default)]
pub struct Cubins(Mutex<FxHashMap<u64, Vec<Definition>>>);

impl Cubins {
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

    /// Several modules may have a kernel of one name, so this errs on the side of care.
    pub fn code_of(&self, name: &str, registers: u32) -> Code {
        let kernels = lock(&self.0);
        let known = kernels.get(&FxBuildHasher.hash_one(name)).map_or(&[][..], Vec::as_slice);
        let likeliest = known.iter().rfind(|each| each.info.registers == Some(registers)).or(known.last());
        Code {
            barriers: likeliest.map(|each| each.info.barriers),
            prints: known.iter().any(|each| each.info.prints),
            allocates: known.iter().any(|each| each.info.allocates),
            never_spills: !known.is_empty() && known.iter().all(|each| each.info.never_spills),
            // Another's code would give wrong lines, as with the variants of a Triton kernel.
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
