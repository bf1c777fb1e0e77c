//! Line tables. They are DWARF, with one instruction of NVIDIA's for inlining.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use gimli::{DebugLine, DebugLineOffset, DwLne, EndianSlice, FileEntry, LineInstruction, LineProgramHeader, LineRow};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};

use crate::Elf;

type Bytes<'a> = EndianSlice<'a, gimli::LittleEndian>;

/// NVIDIA's opcode for an inlined call. Its first operand is the row of the call, counted from 1 in the same sequence.
/// Zero ends the inlining.
const INLINED_CALL: DwLne = DwLne(0x90);
/// Each function has a section of its own that starts at zero, so we put the section's index above the offset.
const OFFSET_BITS: u32 = 32;
/// The longest chain of inlined calls that is followed. Real chains are a few dozen long.
const MAX_INLINING: usize = 256;
const MAX_SOURCE_BYTES: u64 = 16 << 20;
/// Many files can share one folder, so a table of long folders could expand without bound.
const MAX_PATH_BYTES: usize = 4096;

/// A line of a source file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceLine {
    /// The file's path, which is empty if the line table names no file.
    pub path: Arc<str>,
    pub line: u32,
}

/// Reads a file that a line table names. A table may name anything, so only a regular file of a sane size is read.
pub fn read_source(path: &Path) -> Option<Vec<u8>> {
    path.metadata().ok().filter(|file| file.is_file() && (1..=MAX_SOURCE_BYTES).contains(&file.len()))?;
    std::fs::read(path).ok()
}

impl SourceLine {
    pub fn file_name(&self) -> &str {
        self.path.rsplit(['/', '\\']).next().unwrap_or_default()
    }
}

impl std::fmt::Display for SourceLine {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}:{}", self.file_name(), self.line)
    }
}

#[derive(Debug)]
struct Row {
    address: u64,
    /// The row's line, or `None` for the row that ends a sequence.
    source_line: Option<SourceLine>,
    caller: Option<usize>,
}

/// The decoded rows of one line-table section, indexed by address.
#[derive(Debug, Default)]
pub(crate) struct LineTable {
    rows: Vec<Row>,
    by_address: Vec<usize>,
}

impl LineTable {
    /// Keeps what can be read of a damaged table.
    pub fn read(elf: &Elf, section: &str) -> Self {
        let bytes = relocated(elf, section).unwrap_or_default();
        let programs = DebugLine::new(&bytes, gimli::LittleEndian);
        let mut table = Self::default();
        let mut offset = 0;
        while let Ok(program) = programs.program(DebugLineOffset(offset), 8, None, None) {
            let header = program.header();
            offset += header.unit_length() + usize::from(header.format().initial_length_size());
            let _ = table.add(program);
        }
        table.by_address = (0..table.rows.len()).collect();
        table.by_address.sort_by_key(|row| (table.rows[*row].address, table.rows[*row].source_line.is_some()));
        table
    }

    fn add(&mut self, mut program: gimli::IncompleteLineProgram<Bytes>) -> gimli::Result<()> {
        let mut instructions = program.header().instructions();
        let mut state = LineRow::new(program.header());
        let mut first = self.rows.len();
        let mut caller = None;
        let mut paths = HashMap::new();
        while let Some(instruction) = instructions.next_instruction(program.header())? {
            if let LineInstruction::UnknownExtended(INLINED_CALL, mut operands) = instruction {
                let row = (gimli::leb128::read::unsigned(&mut operands)? as usize).checked_sub(1);
                caller = row.filter(|row| *row < self.rows.len() - first).map(|row| first + row);
            } else if state.execute(instruction, &mut program)? {
                let header = program.header();
                let path = paths.entry(state.file_index()).or_insert_with(|| path_of(header, state.file(header)));
                let line = state.line().filter(|_| !state.end_sequence());
                let source_line = line.map(|line| SourceLine { path: Arc::clone(path), line: line.get() as u32 });
                self.rows.push(Row { address: state.address(), source_line, caller });
                if state.end_sequence() {
                    (first, caller) = (self.rows.len(), None);
                }
                state.reset(header);
            }
        }
        Ok(())
    }

    /// An instruction's line, then the calls that it was inlined into.
    pub fn lines_at(&self, section: usize, offset: u64) -> impl Iterator<Item = &SourceLine> {
        let row = self.rows_at(section, offset).last().map(|row| &self.rows[*row]);
        let chain = std::iter::successors(row, |row| Some(&self.rows[row.caller?]));
        chain.take(MAX_INLINING).filter_map(|row| row.source_line.as_ref())
    }

    /// Where an inlined call begins, the table has the caller's line first, and then the instruction's own.
    pub fn first_line_at(&self, section: usize, offset: u64) -> Option<&SourceLine> {
        self.rows_at(section, offset).iter().find_map(|row| self.rows[*row].source_line.as_ref())
    }

    /// The rows of the last address that is not after the instruction's.
    fn rows_at(&self, section: usize, offset: u64) -> &[usize] {
        let wanted = address_of(section, offset);
        let address = |row: &usize| self.rows[*row].address;
        let rows = &self.by_address[..self.by_address.partition_point(|row| address(row) <= wanted)];
        let last = rows.last().map(address).filter(|last| last >> OFFSET_BITS == section as u64);
        last.map_or(&[], |last| &rows[rows.partition_point(|row| address(row) < last)..])
    }
}

fn address_of(section: usize, offset: u64) -> u64 {
    (section as u64) << OFFSET_BITS | u64::from(offset as u32)
}

fn relocated(elf: &Elf, name: &str) -> Option<Vec<u8>> {
    let section = elf.section_by_name(name)?;
    let mut bytes = section.data().ok()?.to_vec();
    for (at, relocation) in section.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
        let symbol = elf.symbol_by_index(symbol).ok()?;
        let Some(code) = symbol.section_index().and_then(|index| elf.section_by_index(index).ok()) else { continue };
        let field = bytes.get_mut(at as usize..).and_then(<[u8]>::first_chunk_mut);
        let Some(field) = field.filter(|_| code.name().is_ok_and(|name| name.starts_with(".text"))) else { continue };
        // In a loaded cubin a kernel's symbol, and so this field, may hold its address on the GPU.
        let within = |offset: &u64| *offset < code.size();
        let stated =
            if relocation.has_implicit_addend() { u64::from_le_bytes(*field) } else { relocation.addend() as u64 };
        let offset: u64 = [symbol.address(), stated].into_iter().filter(within).sum();
        *field = address_of(code.index().0, offset).to_le_bytes();
    }
    Some(bytes)
}

fn path_of(header: &LineProgramHeader<Bytes>, file: Option<&FileEntry<Bytes>>) -> Arc<str> {
    let parts = file.into_iter().flat_map(|file| [file.directory(header), Some(file.path_name())]).flatten();
    let joined: PathBuf = parts
        .filter_map(|part| match part {
            gimli::AttributeValue::String(text) if text.len() <= MAX_PATH_BYTES => {
                Some(text.to_string_lossy().into_owned())
            }
            _ => None,
        })
        .collect();
    without_parent_components(&joined).to_string_lossy().into()
}

/// Removes `..` from a path, as nvcc names its headers through `bin/..`.
fn without_parent_components(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if plain.file_name().is_some() => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
