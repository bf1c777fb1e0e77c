//! The functions of a cubin, and where each of their instructions came from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::lines::LineTable;
use crate::{Elf, SourceLine};

/// The size of one SASS instruction, from Volta on.
pub const INSTRUCTION_BYTES: u64 = 16;
const PTX: &str = ".nv_debug_ptx_txt";

/// One function of a cubin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub bytes: u64,
    /// The function's load address, which only some cubins state.
    pub address: Option<u64>,
    pub(crate) symbol: usize,
    section: usize,
}

/// The line of PTX that an instruction was compiled from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PtxLine {
    pub line: u32,
    pub text: Arc<str>,
}

/// The functions of a cubin, with its line tables for source and PTX.
#[derive(Debug)]
pub struct Code {
    functions: HashMap<String, Function>,
    source: LineTable,
    ptx: LineTable,
    /// The lines of PTX, by section name. A linked cubin has a section for each of its parts.
    ptx_texts: HashMap<String, Vec<Arc<str>>>,
}

impl Function {
    pub fn offsets(&self) -> impl Iterator<Item = u64> + use<> {
        (0..self.bytes).step_by(INSTRUCTION_BYTES as usize)
    }
}

/// Each function that has a section of its own.
pub(crate) fn functions(elf: &Elf) -> HashMap<String, Function> {
    let symbols = elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text);
    let functions = symbols.filter_map(|symbol| {
        let name = symbol.name().ok()?;
        let section = elf.section_by_index(symbol.section_index()?).ok()?;
        let function = Function {
            bytes: section.data().ok()?.len() as u64,
            address: Some(symbol.address()).filter(|address| *address != 0),
            symbol: symbol.index().0,
            section: section.index().0,
        };
        (section.name().ok()?.strip_prefix(".text.") == Some(name)).then(|| (name.to_owned(), function))
    });
    functions.collect()
}

impl Code {
    /// Parses a cubin. Returns `None` if it is not an ELF file.
    pub fn of(cubin: &[u8]) -> Option<Self> {
        let elf = Elf::parse(cubin).ok()?;
        let ptx_texts = elf.sections().filter_map(|section| {
            let name = section.name().ok().filter(|name| name.starts_with(PTX))?;
            let lines = section.data().ok()?.split(|byte| *byte == 0);
            Some((name.to_owned(), lines.map(|line| String::from_utf8_lossy(line).into()).collect()))
        });
        Some(Self {
            functions: functions(&elf),
            source: LineTable::read(&elf, ".debug_line"),
            ptx: LineTable::read(&elf, ".nv_debug_line_sass"),
            ptx_texts: ptx_texts.collect(),
        })
    }

    pub fn function(&self, mangled_name: &str) -> Option<Function> {
        self.functions.get(mangled_name).copied()
    }

    /// An instruction's source line, then the calls that it was inlined into. Empty without line information.
    pub fn lines_at(&self, function: Function, offset: u64) -> Vec<SourceLine> {
        self.source.lines_at(function.section, offset).cloned().collect()
    }

    /// The source line that the line table lists first for an instruction.
    pub fn first_line_at(&self, function: Function, offset: u64) -> Option<SourceLine> {
        self.source.first_line_at(function.section, offset).cloned()
    }

    pub fn ptx_at(&self, function: Function, offset: u64) -> Option<PtxLine> {
        let SourceLine { path, line } = self.ptx.lines_at(function.section, offset).next()?;
        let text = self.ptx_texts.get(&**path).or_else(|| self.ptx_texts.get(PTX))?;
        Some(PtxLine { line: *line, text: text.get((*line as usize).checked_sub(1)?)?.clone() })
    }

    /// The files that a function was compiled from.
    pub fn paths(&self, function: Function) -> BTreeSet<Arc<str>> {
        let lines = function.offsets().flat_map(|offset| self.source.lines_at(function.section, offset));
        lines.map(|line| line.path.clone()).collect()
    }
}
