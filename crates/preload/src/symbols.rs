//! Finds a symbol in the loaded code. `dlsym` may allocate, which calls back into our wrappers; it also clears the
//! program's `dlerror`, and misses libraries that were opened privately, as Python opens MPI.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
/// The bit of a symbol's version that marks it as kept for old programs only.
const HIDDEN: u16 = 0x8000;
const STT_GNU_IFUNC: u8 = 10;

/// A symbol that is looked up on first use.
pub struct Symbol {
    name: &'static str,
    /// Whether this library defines the function too, so that the search must start after it, as with `RTLD_NEXT`.
    is_wrapped: bool,
    address: AtomicUsize,
}

impl Symbol {
    pub const fn new(name: &'static str, is_wrapped: bool) -> Self {
        Self { name, is_wrapped, address: AtomicUsize::new(0) }
    }

    #[inline]
    pub fn address(&self) -> Option<usize> {
        match self.address.load(Ordering::Relaxed) {
            0 => self.search(),
            known => Some(known),
        }
    }

    #[cold]
    fn search(&self) -> Option<usize> {
        let mut search = Search { name: self.name.as_bytes(), has_started: !self.is_wrapped, found: None };
        // SAFETY: the search outlives the call.
        unsafe { libc::dl_iterate_phdr(Some(search_object), (&raw mut search).cast()) };
        self.address.store(search.found?, Ordering::Relaxed);
        search.found
    }
}

struct Search<'a> {
    name: &'a [u8],
    has_started: bool,
    found: Option<usize>,
}

unsafe extern "C" fn search_object(object: *mut libc::dl_phdr_info, _size: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader describes an object that stays loaded during the call, and passes our search back.
    let (search, object) = unsafe {
        let headers = std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
        (&mut *search.cast::<Search>(), LoadedObject { base: (*object).dlpi_addr as usize, headers })
    };
    if search.has_started {
        search.found = object.find(search.name);
    }
    search.has_started |= object.holds(search_object as *const () as usize);
    search.found.is_some().into()
}

struct LoadedObject<'a> {
    base: usize,
    headers: &'a [libc::Elf64_Phdr],
}

impl LoadedObject<'_> {
    fn holds(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.base) as u64;
        self.headers.iter().any(|part| part.p_type == libc::PT_LOAD && offset.wrapping_sub(part.p_vaddr) < part.p_memsz)
    }

    fn table<T>(&self, wanted: usize) -> Option<*const T> {
        let dynamic = self.headers.iter().find(|header| header.p_type == libc::PT_DYNAMIC)?;
        let first = self.base.wrapping_add(dynamic.p_vaddr as usize) as *const [usize; 2];
        // SAFETY: the segment is an array of tags and values that ends in a tag of zero.
        let entries = (0..).map(|index| unsafe { *first.add(index) });
        let [_, value] = entries.take_while(|[tag, _]| *tag != 0).find(|[tag, _]| *tag == wanted)?;
        // Loaders differ in whether they add the base.
        [value, self.base.wrapping_add(value)].into_iter().find(|at| self.holds(*at)).map(|at| at as *const T)
    }

    fn find(&self, name: &[u8]) -> Option<usize> {
        let table = self.table::<u32>(DT_GNU_HASH)?;
        let strings = self.table::<c_char>(DT_STRTAB)?;
        let symbols = self.table::<libc::Elf64_Sym>(DT_SYMTAB)?;
        let versions = self.table::<u16>(DT_VERSYM);
        let hash = name.iter().fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add((*byte).into()));
        // SAFETY: the loader uses these very tables, so their indices and strings are sound.
        unsafe {
            let [bucket_count, first_hashed, filter_words, _] = table.cast::<[u32; 4]>().read();
            let buckets = table.add(4 + 2 * filter_words as usize);
            let mut index = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            while index >= first_hashed.max(1) {
                let link = *buckets.add((bucket_count + index - first_hashed) as usize);
                let symbol = &*symbols.add(index as usize);
                let is_current = versions.is_none_or(|versions| *versions.add(index as usize) & HIDDEN == 0);
                let is_plain = symbol.st_shndx != 0 && symbol.st_info & 0xf != STT_GNU_IFUNC;
                if is_current && is_plain && CStr::from_ptr(strings.add(symbol.st_name as usize)).to_bytes() == name {
                    return Some(self.base.wrapping_add(symbol.st_value as usize));
                }
                index = if link & 1 == 0 { index + 1 } else { 0 };
            }
        }
        None
    }
}
