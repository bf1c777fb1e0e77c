//! The mapped code of one process, and the unwinding of its stacks with `.eh_frame`, which needs no frame pointers.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module, UnwindRegsNative, Unwinder,
    UnwinderNative,
};
use object::{Object, ObjectSection, ObjectSegment, ReadCache};
use rustc_hash::FxHashMap;

use super::events::StackSnapshot;
use crate::sources::data::SampledFrame;
use crate::system::symbols::SymbolTable;

const MAX_FRAMES: usize = 256;

type Bytes = Arc<[u8]>;
/// The address range of an ELF section as the file gives it, and the section's bytes.
type Section = (Range<u64>, Bytes);

/// The parts of an ELF file that unwinding needs.
struct Binary {
    /// The range of file offsets and the virtual address of each segment.
    segments: Vec<(Range<u64>, u64)>,
    text: Option<Range<u64>>,
    frames: Option<Section>,
    index: Option<Section>,
}

impl Binary {
    fn load(path: &str) -> Option<Self> {
        // A mapped file can be a device, which may do anything when it is opened.
        std::fs::metadata(path).ok().filter(|file| file.is_file())?;
        let cache = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let span = |start: u64, length: u64| start..start.saturating_add(length);
        let section = |name| {
            let section = file.section_by_name(name)?;
            Some((span(section.address(), section.size()), section.data().ok()?.into()))
        };
        let segments =
            file.segments().map(|segment| (span(segment.file_range().0, segment.file_range().1), segment.address()));
        let text = file.section_by_name(".text").map(|text| span(text.address(), text.size()));
        Some(Self { segments: segments.collect(), text, frames: section(".eh_frame"), index: section(".eh_frame_hdr") })
    }

    /// Returns the unwinder's module for a mapping in which `address` is at this offset of the file.
    fn module(&self, mapped: Range<u64>, address: u64, file_offset: u64) -> Option<Module<Bytes>> {
        let (in_file, own) = self.segments.iter().find(|(in_file, _)| in_file.contains(&file_offset))?;
        let base = address.wrapping_sub(own.wrapping_add(file_offset - in_file.start));
        let (eh_frame_svma, eh_frame) = self.frames.clone().unzip();
        let (eh_frame_hdr_svma, eh_frame_hdr) = self.index.clone().unzip();
        let text_svma = self.text.clone();
        let sections = ExplicitModuleSectionInfo {
            text_svma,
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..Default::default()
        };
        Some(Module::new(String::new(), mapped, base, sections))
    }
}

/// The unwind tables and symbols of mapped files, which all processes share.
#[derive(Default)]
pub struct BinaryCache {
    binaries: FxHashMap<Arc<str>, Option<Binary>>,
    symbols: SymbolTable,
    functions: FxHashMap<(Arc<str>, u64), Option<Arc<str>>>,
    cache: CacheNative<MayAllocateDuringUnwind>,
}

#[derive(Clone)]
struct Mapping {
    end: u64,
    file_offset: u64,
    path: Arc<str>,
    /// Whether the unwinder has the file. Most libraries are never on a stack, so a file is read when it first is.
    is_loaded: bool,
}

/// The executable mappings of one process.
#[derive(Clone, Default)]
pub struct AddressSpace {
    /// The mappings, by start address.
    mappings: BTreeMap<u64, Mapping>,
    unwinder: UnwinderNative<Bytes, MayAllocateDuringUnwind>,
}

/// Returns the instruction pointer, the stack pointer, and all registers in the unwinder's form.
#[cfg(target_arch = "x86_64")]
fn registers_of(
    &StackSnapshot { registers: [frame, stack, instruction], .. }: &StackSnapshot,
) -> (u64, u64, UnwindRegsNative) {
    (instruction, stack, UnwindRegsNative::new(instruction, stack, frame))
}

#[cfg(target_arch = "aarch64")]
fn registers_of(
    &StackSnapshot { registers: [frame, link, stack, instruction], .. }: &StackSnapshot,
) -> (u64, u64, UnwindRegsNative) {
    let mask = framehop::aarch64::PtrAuthMask::from_max_known_address(stack);
    (instruction, stack, UnwindRegsNative::new_with_ptr_auth_mask(mask, link, stack, frame))
}

impl AddressSpace {
    pub fn map(&mut self, start: u64, length: u64, file_offset: u64, path: &str) {
        let end = start.saturating_add(length);
        while let Some((&old, _)) = self.mappings.range(..end).next_back().filter(|(_, old)| old.end > start) {
            self.mappings.remove(&old);
            self.unwinder.remove_module(old);
        }
        self.mappings.insert(start, Mapping { end, file_offset, path: path.into(), is_loaded: false });
    }

    /// Returns the frames of a sample, from the running function outwards.
    pub fn unwind(&mut self, snapshot: &StackSnapshot, files: &mut BinaryCache) -> Vec<SampledFrame> {
        let (instruction, top, mut registers) = registers_of(snapshot);
        let mut read = |address: u64| {
            let word = address.checked_sub(top).and_then(|offset| snapshot.stack.get(offset as usize..)?.first_chunk());
            word.map(|word| u64::from_ne_bytes(*word)).ok_or(())
        };
        let mut frames = Vec::new();
        let mut next = Some(FrameAddress::from_instruction_pointer(instruction));
        while let Some(address) = next.filter(|_| frames.len() < MAX_FRAMES) {
            let Some(frame) = self.frame_at(address.address_for_lookup(), files) else { break };
            frames.push(frame);
            let caller = self.unwinder.unwind_frame(address, &mut registers, &mut files.cache, &mut read);
            next = caller.ok().flatten().and_then(FrameAddress::from_return_address);
        }
        frames
    }

    fn frame_at(&mut self, address: u64, files: &mut BinaryCache) -> Option<SampledFrame> {
        let (&start, mapping) = self.mappings.range_mut(..=address).next_back().filter(|(_, own)| address < own.end)?;
        let path = &mapping.path;
        let file_offset = mapping.file_offset.wrapping_add(address - start);
        let binary = files.binaries.entry(path.clone()).or_insert_with(|| Binary::load(path)).as_ref();
        if !std::mem::replace(&mut mapping.is_loaded, true)
            && let Some(module) = binary.and_then(|binary| binary.module(start..mapping.end, address, file_offset))
        {
            self.unwinder.add_module(module);
        }
        let name = || binary.and_then(|_| files.symbols.function_at(path, file_offset)).map(Arc::from);
        let function = files.functions.entry((path.clone(), file_offset)).or_insert_with(name).clone();
        Some(SampledFrame { address, module: path.clone(), function })
    }
}
