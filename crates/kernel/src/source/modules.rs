//! Loads the CUDA modules that a report holds: cubins, disassembly and source files.

use std::collections::BTreeMap;
use std::sync::Arc;

use gpuscope_cubin::{Code, Disassembler, DisassemblyError, Function, Sass};
use gpuscope_model::tables::{disassembly, module, module_function, source_file};
use gpuscope_model::{ProcessId, Result, Row, Trace};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Count, Counts, Instruction, Listing, is_per_instruction};
use crate::Launch;
use crate::profile::add_instances;

type ModuleKey = (ProcessId, i64);

#[derive(Default)]
struct Module {
    cubin: Vec<u8>,
    code: Option<Code>,
    /// The mangled name of each function, by its load address.
    functions: BTreeMap<u64, String>,
    files: FxHashMap<String, Vec<u8>>,
    disassembly: FxHashMap<String, String>,
}

/// The CUDA modules of some launches, from which their source listings are built.
pub struct Modules(FxHashMap<ModuleKey, Module>);

fn module_key(launch: &Launch) -> Option<ModuleKey> {
    Some((launch.row.thread.process(), launch.row.module?))
}

/// Reads the rows of the wanted modules from a module table. All such tables begin with the same two columns.
fn rows_of<R: Row>(trace: &dyn Trace, wanted: &FxHashSet<ModuleKey>) -> Result<Vec<R>> {
    let parts = trace.map_batches(R::TABLE, &R::TABLE.column_names(), |batch| {
        let (process, module) = (batch.column(module::PROCESS), batch.column(module::MODULE));
        let is_wanted = |row: usize| wanted.contains(&(process.value(row), module.value(row)));
        let rows = if (0..batch.len()).any(is_wanted) { R::from_batch(&batch) } else { Vec::new() };
        Vec::from_iter(rows.into_iter().enumerate().filter(|(row, _)| is_wanted(*row)).map(|(_, row)| row))
    })?;
    Ok(parts.into_iter().flatten().collect())
}

impl Modules {
    /// Loads the modules of the launches, and adds the per-instruction counters to the launches' metrics.
    pub fn load(trace: &dyn Trace, launches: &mut [Launch]) -> Result<Self> {
        add_instances(trace, &is_per_instruction, launches)?;
        Self::read(trace, launches.iter())
    }

    /// Loads the modules of the launches.
    pub(crate) fn read<'l>(trace: &dyn Trace, launches: impl Iterator<Item = &'l Launch>) -> Result<Self> {
        let wanted: FxHashSet<_> = launches.filter_map(module_key).collect();
        if wanted.is_empty() {
            return Ok(Self(FxHashMap::default()));
        }
        let mut modules = FxHashMap::<ModuleKey, Module>::default();
        // ncu repeats a module without its cubin, to add to it.
        for row in rows_of::<module::Row>(trace, &wanted)?.into_iter().filter(|row| !row.cubin.is_empty()) {
            let module = modules.entry((row.process, row.module)).or_default();
            module.code = Code::of(&row.cubin);
            module.cubin = row.cubin;
        }
        for row in rows_of::<module_function::Row>(trace, &wanted)? {
            modules
                .entry((row.process, row.module))
                .or_default()
                .functions
                .insert(row.address as u64, row.mangled_name);
        }
        for row in rows_of::<source_file::Row>(trace, &wanted)?.into_iter().filter(|row| !row.content.is_empty()) {
            modules.entry((row.process, row.module)).or_default().files.insert(row.path, row.content);
        }
        for row in rows_of::<disassembly::Row>(trace, &wanted)? {
            modules.entry((row.process, row.module)).or_default().disassembly.insert(row.mangled_name, row.text);
        }
        Ok(Self(modules))
    }

    /// Returns the path of the file in which a launch's kernel is defined, if its line table is in the report.
    pub(crate) fn first_path(&self, launch: &Launch) -> Option<Arc<str>> {
        let code = self.0.get(&module_key(launch)?)?.code.as_ref()?;
        let function = code.function(&launch.row.mangled_name)?;
        function.offsets().find_map(|offset| code.lines_at(function, offset).pop()).map(|line| line.path)
    }

    /// Returns the text of a source file, if the report holds it.
    pub fn file(&self, launch: &Launch, path: &str) -> Option<&[u8]> {
        self.0.get(&module_key(launch)?)?.files.get(path).map(Vec::as_slice)
    }

    /// Returns the paths of all source files that the report holds for a launch's module.
    pub fn paths(&self, launch: &Launch) -> impl Iterator<Item = &str> {
        let module = module_key(launch).and_then(|key| self.0.get(&key));
        module.into_iter().flat_map(|module| module.files.keys()).map(String::as_str)
    }

    /// Disassembles the functions of a launch's listing for which the report has no SASS.
    pub fn disassemble(
        &mut self,
        launch: &Launch,
        disassembler: &Disassembler,
    ) -> std::result::Result<(), DisassemblyError> {
        let Some(module) = module_key(launch).and_then(|key| self.0.get_mut(&key)) else { return Ok(()) };
        for (name, ..) in module.functions_of(launch, &Counts::by_address(&launch.metrics)) {
            if !module.disassembly.contains_key(&*name) {
                module.disassembly.extend(disassembler.run(&module.cubin, &name)?);
            }
        }
        Ok(())
    }

    /// Builds a launch's listing, which is empty if the report lacks the kernel's code.
    pub fn listing(&self, launch: &Launch) -> Listing {
        let module = module_key(launch).and_then(|key| self.0.get(&key));
        let Some((module, code)) = module.and_then(|module| Some((module, module.code.as_ref()?))) else {
            return Listing::default();
        };
        let mut counts = Counts::by_address(&launch.metrics);
        let mut instructions = Vec::new();
        for (name, function, start) in module.functions_of(launch, &counts) {
            let sass = module.disassembly.get(&*name).map(|text| Sass::parse(text)).unwrap_or_default();
            let mut sass: FxHashMap<u64, Sass> = sass.into_iter().map(|sass| (sass.offset, sass)).collect();
            instructions.extend(function.offsets().map(|offset| Instruction {
                function: name.clone(),
                offset,
                address: start.map(|start| start.wrapping_add(offset)),
                lines: code.lines_at(function, offset),
                first_line: code.first_line_at(function, offset),
                ptx: code.ptx_at(function, offset),
                sass: sass.remove(&offset),
                counts: start.and_then(|start| counts.remove(&start.wrapping_add(offset))).unwrap_or_default(),
            }));
            // A function is padded to its alignment.
            let is_padding = |last: &mut Instruction| {
                last.counts == Counts::default()
                    && module.disassembly.contains_key(&*name)
                    && last.sass.as_ref().is_none_or(|sass| sass.text == "NOP")
            };
            while instructions.pop_if(is_padding).is_some() {}
        }
        Listing { instructions }
    }
}

impl Module {
    /// Returns the kernel, then the other functions that have counts, each with its load address.
    fn functions_of(&self, launch: &Launch, counts: &BTreeMap<u64, Counts>) -> Vec<(Arc<str>, Function, Option<u64>)> {
        let name = launch.row.mangled_name.as_str();
        let function_of = |name: &str| self.code.as_ref()?.function(name);
        let Some(kernel) = function_of(name) else { return Vec::new() };
        let listed = self.functions.iter().find(|(_, known)| *known == name).map(|(address, _)| *address);
        let first_executed =
            || counts.iter().find(|(_, counts)| counts.get(Count::Executed).is_some()).map(|(at, _)| *at);
        let mut functions = vec![(name.into(), kernel, listed.or(kernel.address).or_else(first_executed))];
        for (address, other) in self.functions.iter().filter(|(_, other)| *other != name) {
            let has_counts =
                |function: &Function| counts.range(*address..address.saturating_add(function.bytes)).next().is_some();
            functions.extend(
                function_of(other).filter(has_counts).map(|found| (other.as_str().into(), found, Some(*address))),
            );
        }
        functions
    }
}
