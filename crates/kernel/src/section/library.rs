//! The built-in sections, and the user's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use gpuscope_findings::{files, read_text};
use gpuscope_select::Pattern;

use super::derived::Definitions;
use super::file::Origin;
use super::{Error, Result, Section};
use crate::{Launch, Unknown};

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
    "occupancy.toml",
    "distribution.toml",
    "source.toml",
    "rule_inputs.toml",
];

#[derive(Clone, Debug, Default)]
pub struct Library {
    sections: Vec<Section>,
    pub(super) derived: Definitions,
}

impl Library {
    /// The set that is collected when none is named.
    pub const DEFAULT_SET: &str = "basic";
    /// All that the built-in rules read, in the fewest passes.
    pub const ADVICE_SET: &str = "advice";

    /// The built-in sections, then the `.toml` files of each folder. A later id or derived metric replaces an earlier.
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        let mut library = Self::default();
        for (name, text) in BUILT_IN {
            library.add(&Origin { path: Path::new(name), text }, None)?;
        }
        for folder in folders {
            for path in files(folder, "toml", "section")? {
                library.add(&Origin { path: &path, text: &read_text(&path)? }, Some(&path))?;
            }
        }
        library.derived.check(&library.sections)?;
        library.sections.sort_by_key(|section| section.order);
        Ok(library)
    }

    fn add(&mut self, origin: &Origin, path: Option<&Path>) -> Result<()> {
        let (section, derived) = origin.parse()?;
        let replaced = self.sections.iter().position(|known| known.id == section.id).map(|at| self.sections.remove(at));
        // Within one folder, which of the two was meant is anyone's guess.
        if let Some(twin) = replaced.and_then(|known| known.path).filter(|twin| twin.parent() == origin.path.parent())
            && twin != origin.path
        {
            let at = origin.text.find(&section.id).unwrap_or_default();
            return Err(origin.error(at..at, format!("{} has the id `{}` too", twin.display(), section.id)));
        }
        self.sections.push(Section { path: path.map(Path::to_owned), ..section });
        self.derived.0.extend(derived);
        Ok(())
    }

    /// In the order in which they are shown.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    pub fn sets(&self) -> BTreeMap<&str, Vec<&Section>> {
        let mut sets = BTreeMap::<&str, Vec<_>>::new();
        for section in &self.sections {
            section.sets.iter().for_each(|set| sets.entry(set).or_default().push(section));
        }
        sets
    }

    /// The sections that are in one of the sets or match one of the ids.
    pub fn choose(&self, sets: &[String], ids: &[Pattern]) -> Result<Vec<&Section>> {
        let known_sets = self.sets();
        if let Some(set) = sets.iter().find(|set| !known_sets.contains_key(set.as_str())) {
            return Err(Error::UnknownSet(Unknown::among(set, known_sets.into_keys())));
        }
        let known_ids = || self.sections.iter().map(|section| section.id.as_str());
        if let Some(id) = ids.iter().find(|id| !known_ids().any(|known| id.matches(known))) {
            return Err(Error::UnknownSection(Unknown::among(&id.to_string(), known_ids())));
        }
        let is_chosen = |section: &&Section| {
            section.sets.iter().any(|set| sets.contains(set)) || ids.iter().any(|id| id.matches(&section.id))
        };
        Ok(self.sections.iter().filter(is_chosen).collect())
    }

    pub fn derived_metrics(&self) -> impl Iterator<Item = &str> {
        self.derived.0.keys().map(String::as_str)
    }

    /// The sections that were collected for a launch, and all of the user's.
    pub fn collected(&self, launch: &Launch) -> Vec<&Section> {
        let is_shown = |section: &&Section| section.path.is_some() || launch.sections().any(|id| id == section.id);
        self.sections.iter().filter(is_shown).collect()
    }
}
