//! The profiled launches of one file, with their advice and code.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use gpuscope_engine::kernel::diff::is_same_kernel;
use gpuscope_engine::kernel::rules::{Advice, Rulebook, diagnose};
use gpuscope_engine::kernel::source::{Listing, Modules, read_source};
use gpuscope_engine::kernel::{Launch, Profile};
use gpuscope_engine::model::Trace;
use gpuscope_engine::stats::readable::shape;
use rustc_hash::FxHashMap;

use crate::{Result, Settings, not_found};

/// Disassembly takes half a second, so the code of this many launches stays.
const MOST_KEPT: usize = 64;

pub struct Advised {
    pub launch: Launch,
    pub advice: Advice,
    /// It has the median duration among the launches of its kernel and shape that do the same work.
    pub is_typical: bool,
    /// How many earlier launches have its kernel and shape.
    nth: usize,
}

pub struct Code {
    pub listing: Listing,
    /// The lines of each source file that was found, by its path.
    pub files: BTreeMap<Arc<str>, Vec<String>>,
    /// Why the instructions have no text.
    pub failure: Option<String>,
}

pub struct Counters {
    /// In the order of their ids.
    pub launches: Vec<Advised>,
    /// Those of users' rules.
    pub failures: Vec<String>,
    by_name: FxHashMap<String, Vec<usize>>,
    code: Mutex<FxHashMap<u32, Arc<Code>>>,
}

impl Advised {
    pub fn id(&self) -> u32 {
        self.launch.row.launch
    }

    pub fn shape(&self) -> Option<[[u32; 3]; 2]> {
        self.launch.grid().zip(self.launch.block()).map(Into::into)
    }

    /// The grid and the block.
    pub fn shape_texts(&self) -> [String; 2] {
        self.shape().map(|sizes| sizes.map(shape)).unwrap_or_default()
    }

    pub fn speedup(&self) -> Option<f64> {
        Some(self.advice.findings.first()?.estimate.speedup)
    }

    /// In nanoseconds.
    pub fn time_saved(&self) -> Option<f64> {
        Some(self.advice.findings.first()?.saving() * self.launch.duration()?)
    }
}

impl Counters {
    pub fn load(trace: &dyn Trace, settings: &Settings) -> Result<Self> {
        let sections = settings.library.sections();
        let is_shown =
            |metric: &str| sections.iter().any(|section| section.instanced_metrics().any(|own| own == metric));
        let instanced = |metric: &str| Rulebook::reads_instances_of(metric) || is_shown(metric);
        let launches = Profile::load(trace, Default::default(), &instanced)?.launches;
        let mut rules = Rulebook::load(&settings.library, &settings.rule_folders)?;
        let mut advice = FxHashMap::default();
        for diagnosis in diagnose(trace, &launches, &mut rules)? {
            let typical = diagnosis.typical().launch.row.launch;
            let with_id = diagnosis.launches.into_iter().map(|advised| (advised.launch.row.launch, advised.advice));
            advice.extend(with_id.map(|(id, own)| (id, (own, id == typical))));
        }

        let advised = launches.into_iter().filter_map(|launch| {
            advice.remove(&launch.row.launch).map(|(advice, is_typical)| Advised { launch, advice, is_typical, nth: 0 })
        });
        let mut launches = Vec::from_iter(advised);
        launches.sort_by_key(Advised::id);
        let (mut by_name, mut seen) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, usize>::default());
        for (index, advised) in launches.iter_mut().enumerate() {
            let name = advised.launch.row.mangled_name.clone();
            advised.nth = *seen.entry((name.clone(), advised.shape())).and_modify(|count| *count += 1).or_default();
            by_name.entry(name).or_default().push(index);
        }
        let failures = rules.take_failures().iter().map(|failure| format!("{failure}; the rule is left out")).collect();
        Ok(Self { launches, failures, by_name, code: Mutex::default() })
    }

    pub fn launch(&self, id: u32) -> Result<&Advised> {
        let found = self.launches.binary_search_by_key(&id, Advised::id).map(|index| &self.launches[index]);
        found.map_err(|_| not_found(format_args!("launch {id}")))
    }

    /// Those that save the most time first, then the longest.
    pub fn ranked(&self) -> Vec<&Advised> {
        let weight =
            |advised: &&Advised| [advised.time_saved(), advised.launch.duration()].map(|time| time.unwrap_or(0.0));
        let mut ranked = Vec::from_iter(&self.launches);
        ranked.sort_by(|a, b| weight(b).partial_cmp(&weight(a)).unwrap_or(std::cmp::Ordering::Equal));
        ranked
    }

    /// The launch of that kernel with the same shape and ordinal, or the nearest to that.
    fn nearest(&self, mangled_name: &str, shape: Option<[[u32; 3]; 2]>, nth: Option<usize>) -> Option<&Advised> {
        let named = self.by_name.get(mangled_name)?.iter().map(|index| &self.launches[*index]);
        named.min_by_key(|other| (other.shape() != shape, Some(other.nth) != nth, !other.is_typical))
    }

    pub fn partner_of(&self, advised: &Advised) -> Option<&Advised> {
        self.nearest(&advised.launch.row.mangled_name, advised.shape(), Some(advised.nth))
    }

    /// For a kernel of a timeline, which may lack its mangled name.
    pub fn find(&self, mangled_name: Option<&str>, name: &str, shape: [[u32; 3]; 2]) -> Option<&Advised> {
        let mut firsts = self.by_name.values().map(|launches| &self.launches[launches[0]].launch.row);
        let by_spelling = || Some(&*firsts.find(|row| is_same_kernel(&row.demangled_name, name))?.mangled_name);
        self.nearest(mangled_name.or_else(by_spelling)?, Some(shape), None)
    }

    pub fn code(&self, trace: &dyn Trace, advised: &Advised, settings: &Settings) -> Result<Arc<Code>> {
        self.load_code(trace, &[advised], settings).map(|mut code| code.remove(0))
    }

    /// Launches that share a cubin share its disassembly.
    pub fn load_code(&self, trace: &dyn Trace, wanted: &[&Advised], settings: &Settings) -> Result<Vec<Arc<Code>>> {
        let mut kept = self.code.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() > MOST_KEPT {
            kept.clear();
        }
        let missing = wanted.iter().filter(|advised| !kept.contains_key(&advised.id()));
        let mut launches = Vec::from_iter(missing.map(|advised| advised.launch.clone()));
        if !launches.is_empty() {
            let (mut modules, disassembler) = (Modules::load(trace, &mut launches)?, gpuscope_engine::disassembler());
            for launch in &launches {
                let failure = modules.disassemble(launch, &disassembler).err().map(|cause| cause.to_string());
                let listing = modules.listing(launch);
                let paths = listing.group_by(|instruction| Some(instruction.line()?.path.clone())).into_keys();
                let files = paths
                    .filter_map(|path| Some((path.clone(), lines_of(&path, modules.file(launch, &path), settings)?)));
                kept.insert(launch.row.launch, Arc::new(Code { files: files.collect(), listing, failure }));
            }
        }
        Ok(wanted.iter().map(|advised| kept[&advised.id()].clone()).collect())
    }
}

/// Pages get shared, so a report's own path is never opened: it could name any file of this machine.
fn lines_of(path: &str, in_report: Option<&[u8]>, settings: &Settings) -> Option<Vec<String>> {
    let name = Path::new(path).file_name()?;
    let on_disk = || settings.source_folders.iter().find_map(|folder| read_source(&folder.join(name)));
    let bytes = in_report.map(<[u8]>::to_vec).or_else(on_disk)?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines().map(str::to_owned).collect())
}
