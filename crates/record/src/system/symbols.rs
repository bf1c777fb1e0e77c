//! Finds the function at a file offset in an executable or library.

use std::fs::File;
use std::ops::Range;

use object::{Object, ObjectSegment, ObjectSymbol, ReadCache, SymbolKind};
use rustc_hash::FxHashMap;

/// The range of file offsets and the symbol of each function, sorted by start.
type Functions = Vec<(Range<u64>, String)>;

/// The function symbols of each file that has been looked up, by path.
#[derive(Default)]
pub struct SymbolTable(FxHashMap<String, Functions>);

impl SymbolTable {
    pub fn function_at(&mut self, path: &str, file_offset: u64) -> Option<String> {
        let functions = self.0.entry(path.to_owned()).or_insert_with(|| load(path).unwrap_or_default());
        let before = &functions[..functions.partition_point(|(range, _)| range.start <= file_offset)];
        let (_, symbol) = before.last().filter(|(range, _)| range.contains(&file_offset))?;
        Some(gpuscope_cubin::demangle(symbol).unwrap_or_else(|| symbol.clone()))
    }
}

fn load(path: &str) -> Option<Functions> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let file_offset = |address: u64| {
        let segment = file.segments().find(|segment| address.wrapping_sub(segment.address()) < segment.size())?;
        (address - segment.address()).checked_add(segment.file_range().0)
    };
    let symbols = file.symbols().chain(file.dynamic_symbols()).filter(|symbol| symbol.kind() == SymbolKind::Text);
    let mut functions: Functions = symbols
        .filter(|symbol| symbol.size() > 0)
        .filter_map(|symbol| {
            let start = file_offset(symbol.address())?;
            Some((start..start.saturating_add(symbol.size()), symbol.name().ok()?.to_owned()))
        })
        .collect();
    functions.sort_by_key(|(range, _)| range.start);
    Some(functions)
}
