//! The functions of a cubin, and where each of their instructions came from.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::lines::LineTable;
use crate::{Elf, SourceLine};

/// From Volta on.
pub const INSTRUCTION_BYTES: u64 = 16;
const PTX: &str = ".nv_debug_ptx_txt";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    pub bytes: u64,
    /// Where it was loaded, which only some cubins say.
    pub address: Option<u64>,
    pub(crate) symbol: usize,
    section: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PtxLine {
    pub line: u32,
    pub text: Arc<str>,
}

#[derive(Debug)]
pub struct Code {
    functions: HashMap<String, Function>,
    source: LineTable,
    ptx: LineTable,
    /// By section. A linked cubin has one for each of its parts.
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
        let (name, section) = (symbol.name().ok()?, elf.section_by_index(symbol.section_index()?).ok()?);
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
    /// `None` if it is no ELF file.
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

    /// An instruction's line, then the calls that it was inlined into. None without line information.
    pub fn lines_at(&self, function: Function, offset: u64) -> Vec<SourceLine> {
        self.source.lines_at(function.section, offset).cloned().collect()
    }

    /// The one of those that the line table lists first.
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
