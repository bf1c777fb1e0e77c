//! Loads the built-in sections and the user's, and selects sections by set or id.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpuscope_findings::{list_files, read_text};
use gpuscope_select::NamePattern;

use super::derived::DerivedMetrics;
use super::file::SectionSource;
use super::{Error, Result, Section};
use crate::{Launch, UnknownName};

macro_rules! built_in {
    ($($name:literal),+ $(,)?) => { [$(($name, include_str!(concat!("../../sections/", $name)))),+] };
}

const BUILT_IN: &[(&str, &str)] = &built_in![
    "speed_of_light.toml",
    "roofline.toml",
    "roofline_fp64.toml",
    "roofline_fp32.toml",
    "roofline_fp16.toml",
    "roofline_tensor.toml",
    "compute.toml",
    "memory.toml",
    "memory_links.toml",
    "memory_tables.toml",
    "scheduler.toml",
    "warp_states.toml",
    "instructions.toml",
    "launch.toml",
    "tile.toml",
    "occupancy.toml",
    "distribution.toml",
    "source.toml",
    "rule_inputs.toml",
];

/// All known sections, built-in and the user's, with their derived metrics.
#[derive(Clone, Debug, Default)]
pub struct SectionLibrary {
    sections: Vec<Section>,
    pub(super) derived: DerivedMetrics,
}

impl SectionLibrary {
    /// The set that is collected when none is named.
    pub const DEFAULT_SET: &str = "basic";
    /// The set that collects every metric that the built-in rules read, in the fewest passes.
    pub const ADVICE_SET: &str = "advice";

    /// Loads the built-in sections, then the `.toml` files of each folder. A section or derived metric replaces an
    /// earlier one of the same name.
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        let mut library = Self::default();
        for (name, text) in BUILT_IN {
            library.add(&SectionSource { path: Path::new(name), text }, None)?;
        }
        for folder in folders {
            for path in list_files(folder, "toml", "section")? {
                library.add(&SectionSource { path: &path, text: &read_text(&path)? }, Some(&path))?;
            }
        }
        library.derived.check(&library.sections)?;
        library.sections.sort_by_key(|section| section.order);
        Ok(library)
    }

    fn add(&mut self, source: &SectionSource, path: Option<&Path>) -> Result<()> {
        let (section, derived) = source.parse()?;
        let replaced = self.sections.iter().position(|known| known.id == section.id).map(|at| self.sections.remove(at));
        // Two files in one folder with the same id are an error, because neither clearly overrides the other.
        if let Some(duplicate) =
            replaced.and_then(|known| known.path).filter(|duplicate| duplicate.parent() == source.path.parent())
            && duplicate != source.path
        {
            let at = source.text.find(&section.id).unwrap_or_default();
            return Err(source.error(at..at, format!("{} has the id `{}` too", duplicate.display(), section.id)));
        }
        self.sections.push(Section { path: path.map(Path::to_owned), ..section });
        self.derived.0.extend(derived);
        Ok(())
    }

    /// Returns all sections in display order.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// Returns the sections of each set, by set name.
    pub fn sets(&self) -> BTreeMap<&str, Vec<&Section>> {
        let mut sets = BTreeMap::<&str, Vec<_>>::new();
        for section in &self.sections {
            section.sets.iter().for_each(|set| sets.entry(set).or_default().push(section));
        }
        sets
    }

    /// Returns the sections that are in one of the sets or match one of the ids.
    pub fn choose(&self, sets: &[String], ids: &[NamePattern]) -> Result<Vec<&Section>> {
        let known_sets = self.sets();
        if let Some(set) = sets.iter().find(|set| !known_sets.contains_key(set.as_str())) {
            return Err(Error::UnknownSet(UnknownName::among(set, known_sets.into_keys())));
        }
        let known_ids = || self.sections.iter().map(|section| section.id.as_str());
        if let Some(id) = ids.iter().find(|id| !known_ids().any(|known| id.matches(known))) {
            return Err(Error::UnknownSection(UnknownName::among(&id.to_string(), known_ids())));
        }
        let is_chosen = |section: &&Section| {
            section.sets.iter().any(|set| sets.contains(set)) || ids.iter().any(|id| id.matches(&section.id))
        };
        Ok(self.sections.iter().filter(is_chosen).collect())
    }

    pub fn derived_metrics(&self) -> impl Iterator<Item = &str> {
        self.derived.0.keys().map(String::as_str)
    }

    /// Returns the sections that were collected for a launch, and all of the user's sections.
    pub fn collected(&self, launch: &Launch) -> Vec<&Section> {
        let is_shown = |section: &&Section| section.path.is_some() || launch.sections().any(|id| id == section.id);
        self.sections.iter().filter(is_shown).collect()
    }
}
