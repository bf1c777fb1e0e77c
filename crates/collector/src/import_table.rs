//! Redirecting calls to functions of shared libraries. Unlike `LD_PRELOAD`, this touches only processes that use CUDA.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;

use libc::{Elf64_Phdr, Elf64_Sym};

const DT_NULL: i64 = 0;
const DT_PLTRELSZ: i64 = 2;
const DT_STRTAB: i64 = 5;
const DT_SYMTAB: i64 = 6;
const DT_RELA: i64 = 7;
const DT_RELASZ: i64 = 8;
const DT_JMPREL: i64 = 23;
const DT_RELACOUNT: i64 = 0x6fff_fff9;

/// `GLOB_DAT` and `JUMP_SLOT`: the relocations that fill a slot with a function's address.
const SLOT_RELOCATIONS: [u32; 2] = if cfg!(target_arch = "aarch64") { [1025, 1026] } else { [6, 7] };

#[repr(C)]
struct Dynamic {
    tag: i64,
    value: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    info: u64,
    _addend: i64,
}

/// The names of functions, each with its replacement.
type Request<'a> = &'a [(&'a CStr, *const ())];

/// Makes every object that is loaded now, but this one, call the replacements.
///
/// # Safety
/// Each must be a function of this library, of the same type as the one that it replaces.
pub unsafe fn redirect(mut request: Request) {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _size: usize, request: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object that stays loaded during the call, and passes our request back.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            Object { base: (*info).dlpi_addr as usize, headers }.redirect(*request.cast::<Request>());
        }
        0
    }
    // SAFETY: the request outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut request).cast()) };
}

struct Object<'a> {
    base: usize,
    headers: &'a [Elf64_Phdr],
}

impl Object<'_> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    fn holds(&self, address: usize, flags: u32) -> bool {
        self.segments(libc::PT_LOAD).any(|(range, has)| range.contains(&address) && has & flags == flags)
    }

    unsafe fn redirect(&self, request: Request) -> Option<()> {
        let is_ours = self.holds(request.first()?.1.addr(), 0);
        let (dynamic, _) = self.segments(libc::PT_DYNAMIC).next().filter(|_| !is_ours)?;
        // SAFETY: the segment is an array of these entries.
        let entries = unsafe {
            std::slice::from_raw_parts(dynamic.start as *const Dynamic, dynamic.len() / size_of::<Dynamic>())
        };
        let value = |tag| {
            entries
                .iter()
                .take_while(|entry| entry.tag != DT_NULL)
                .find(|entry| entry.tag == tag)
                .map(|entry| entry.value)
        };
        // Loaders differ in whether they add the base to these addresses.
        let address =
            |tag| value(tag).and_then(|at| [at, self.base.wrapping_add(at)].into_iter().find(|at| self.holds(*at, 0)));
        let (strings, symbols) = (address(DT_STRTAB)? as *const c_char, address(DT_SYMTAB)? as *const Elf64_Sym);

        // The leading relative relocations name no symbol, and large libraries have millions.
        for (table, size, skip) in [(DT_JMPREL, DT_PLTRELSZ, 0), (DT_RELA, DT_RELASZ, value(DT_RELACOUNT).unwrap_or(0))]
        {
            let (Some(table), Some(size)) = (address(table), value(size)) else { continue };
            // SAFETY: the loader has used these very tables, so their indices and strings are sound.
            unsafe {
                let relocations =
                    std::slice::from_raw_parts(table as *const Relocation, size / size_of::<Relocation>());
                for slot in relocations.iter().skip(skip).filter(|slot| SLOT_RELOCATIONS.contains(&(slot.info as u32)))
                {
                    let symbol = &*symbols.add((slot.info >> 32) as usize);
                    let import = (symbol.st_shndx == 0).then(|| CStr::from_ptr(strings.add(symbol.st_name as usize)));
                    if let Some((_, replacement)) = import.and_then(|name| request.iter().find(|own| own.0 == name)) {
                        self.overwrite(self.base.wrapping_add(slot.offset), *replacement as usize);
                    }
                }
            }
        }
        Some(())
    }

    /// Leaves the slot alone if it cannot be made writable.
    unsafe fn overwrite(&self, slot: usize, value: usize) {
        // SAFETY: the slot is checked to be in a writable segment, and the protection of its page is put back.
        unsafe {
            let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page_of = |address: usize| address / page_size * page_size;
            let protect = |access| libc::mprotect(page_of(slot) as *mut c_void, page_size, access) == 0;
            let sealed =
                self.segments(libc::PT_GNU_RELRO).any(|(range, _)| (range.start..page_of(range.end)).contains(&slot));
            if self.holds(slot, libc::PF_W) && (!sealed || protect(libc::PROT_READ | libc::PROT_WRITE)) {
                (slot as *mut usize).write_volatile(value);
                if sealed {
                    protect(libc::PROT_READ);
                }
            }
        }
    }
}
