//! Gathers the cubin, the instructions and the source of each measured kernel, once for each process.

use std::path::{Path, PathBuf};

use gpuscope_cubin::{Code, Disassembler, read_source};
use gpuscope_model::ProcessId;
use gpuscope_model::tables::{disassembly, module, module_function, source_file};
use gpuscope_wire::cubins;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Problem;

#[derive(Clone, Debug, Default)]
pub struct CodeChoice {
    pub disassembler: Disassembler,
    pub with_source: bool,
}

/// What the report does not hold yet.
#[derive(Default)]
pub struct CodeRows {
    pub module: Option<i64>,
    pub cubin: Option<module::Row>,
    pub disassembly: Vec<disassembly::Row>,
    pub files: Vec<source_file::Row>,
    pub functions: Vec<module_function::Row>,
}

#[derive(Default)]
struct Gathered {
    kernels: FxHashSet<String>,
    disassembled: FxHashSet<String>,
    files: FxHashSet<String>,
    addresses: FxHashMap<String, i64>,
}

pub struct Gatherer {
    folder: PathBuf,
    choice: CodeChoice,
    modules: FxHashMap<(u32, u64), Gathered>,
}

impl Gatherer {
    pub fn new(folder: PathBuf, choice: CodeChoice) -> Self {
        Self { folder, choice, modules: FxHashMap::default() }
    }

    /// CUPTI does not say where a function was loaded, so each gets an address of our own, far from the others.
    pub fn address_of(&mut self, pid: u32, function: &str, rows: &mut CodeRows) -> Option<i64> {
        let module = rows.module?;
        let addresses = &mut self.modules.get_mut(&(pid, module as u64))?.addresses;
        let address = (addresses.len() as i64 + 1) << 32;
        Some(*addresses.entry(function.to_owned()).or_insert_with(|| {
            let (process, mangled_name) = (ProcessId::local(pid), function.to_owned());
            rows.functions.push(module_function::Row { process, module, mangled_name, address });
            address
        }))
    }

    pub fn gather(&mut self, pid: u32, cubin: Option<u64>, kernel: &str, report: impl Fn(Problem)) -> CodeRows {
        let lacking = |cause: String| report(Problem::CodeLeftOut(cause));
        let Some(name) = cubin else {
            lacking("the code of some kernels, whose cubin is too large, or cannot be told from another with a kernel of that name".into());
            return CodeRows::default();
        };
        let (process, module) = (ProcessId::local(pid), name as i64);
        let mut rows = CodeRows { module: Some(module), ..CodeRows::default() };
        let gathered = self.modules.entry((pid, name)).or_default();
        if gathered.kernels.contains(kernel) {
            return rows;
        }
        let Ok(cubin) = cubins::read(&self.folder, name).map_err(|cause| lacking(format!("a cubin: {cause}"))) else {
            return CodeRows::default();
        };
        if !gathered.disassembled.contains(kernel) {
            let texts = self.choice.disassembler.run(&cubin, kernel);
            let texts =
                texts.map_err(|cause| lacking(format!("the text of instructions, as {cause}"))).unwrap_or_default();
            let new = texts.into_iter().filter(|(function, _)| gathered.disassembled.insert(function.clone()));
            rows.disassembly.extend(new.map(|(mangled_name, text)| disassembly::Row {
                process,
                module,
                mangled_name,
                text,
            }));
        }
        let code = self.choice.with_source.then(|| Code::of(&cubin)).flatten();
        for path in code.and_then(|code| Some(code.paths(code.function(kernel)?))).unwrap_or_default() {
            if gathered.files.insert(path.to_string()) {
                match read_source(Path::new(&*path)) {
                    Some(content) => {
                        rows.files.push(source_file::Row { process, module, path: path.to_string(), content })
                    }
                    None => lacking(format!("{path}, which cannot be read")),
                }
            }
        }
        rows.cubin = gathered.kernels.is_empty().then_some(module::Row { process, module, cubin });
        gathered.kernels.insert(kernel.to_owned());
        rows
    }
}
