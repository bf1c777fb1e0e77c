//! What to show of each launch: sections, single metrics, or whatever was collected.

use std::collections::BTreeSet;

use crate::section::{Entry, Library, Reading, Section};
use crate::{Launch, MetricChoice, Unknown};

/// ncu's id and title for the metrics that were asked for by name.
const NAMED_METRICS: &str = "Command line profiler metrics";

/// With neither sections nor metrics, it is all that the report holds.
#[derive(Clone, Debug)]
pub struct Content<'l> {
    pub library: &'l Library,
    pub sections: Vec<&'l Section>,
    pub metrics: Vec<MetricChoice>,
}

/// One part of a launch's details.
#[derive(Clone, Debug)]
pub struct Part<'l> {
    /// `None` for metrics outside any section.
    pub section: Option<&'l Section>,
    pub reading: Reading<'l>,
}

impl Part<'_> {
    pub fn title(&self) -> &str {
        self.section.map_or(NAMED_METRICS, |section| &section.title)
    }
}

impl<'l> Content<'l> {
    pub fn is_everything(&self) -> bool {
        self.sections.is_empty() && self.metrics.is_empty()
    }

    /// What is collected for it.
    pub fn or_set(&self, set: &str) -> crate::section::Result<Self> {
        let sections =
            if self.is_everything() { self.library.choose(&[set.to_owned()], &[])? } else { self.sections.clone() };
        Ok(Self { sections, ..self.clone() })
    }

    /// What a launch that is collected with this content gives as its sections.
    pub fn section_ids(&self) -> Vec<&str> {
        self.sections.iter().map(|section| &*section.id).chain(self.metrics.first().map(|_| NAMED_METRICS)).collect()
    }

    /// Whether a section may show this metric's instances.
    pub fn shows_instances_of(&self, metric: &str) -> bool {
        let shows = |section: &Section| section.instanced_metrics().any(|name| name == metric);
        self.is_everything() && self.library.sections().iter().any(shows) || self.sections.iter().copied().any(shows)
    }

    pub fn details(&self, launch: &Launch) -> Vec<Part<'l>> {
        let sections = if self.is_everything() { self.library.collected(launch) } else { self.sections.clone() };
        let read = |section| Part { section: Some(section), reading: self.library.read(section, &launch.metrics) };
        let mut parts: Vec<Part> = sections.into_iter().map(read).collect();
        let has_loose_metrics = parts.is_empty() || launch.sections().any(|id| id == NAMED_METRICS);
        let names = match self.is_everything() && has_loose_metrics {
            true => self.loose_metrics(launch, &parts),
            false => self.named_metrics(launch),
        };
        if !names.is_empty() {
            let values = self.entries(names, launch);
            parts.push(Part { section: None, reading: Reading { values, tables: Vec::new() } });
        }
        parts
    }

    /// Metrics under their own names, in the order of those.
    pub fn raw(&self, launch: &Launch) -> Vec<Entry> {
        self.entries(self.raw_names(launch), launch)
    }

    pub fn raw_names<'n>(&'n self, launch: &'n Launch) -> BTreeSet<&'n str> {
        let mut names = self.named_metrics(launch);
        for section in &self.sections {
            names.extend(self.metrics_of(section, &self.library.read(section, &launch.metrics), launch));
        }
        if self.is_everything() {
            names.extend(launch.metrics.iter().map(|(name, _)| name));
        }
        names
    }

    /// The report's metrics on a section's subject that the section does not show itself.
    pub fn related(&self, part: &Part, launch: &Launch) -> Vec<Entry> {
        let Some(section) = part.section else { return Vec::new() };
        let mut names = self.metrics_of(section, &part.reading, launch);
        part.reading.entries().for_each(|entry| _ = names.remove(&*entry.metric));
        self.entries(names, launch)
    }

    /// The items of `metrics` that none of the launches has.
    pub fn unknown_metrics(&self, launches: &[Launch]) -> Vec<Unknown> {
        let is_known = |choice: &&MetricChoice| {
            launches.iter().any(|launch| !choice.expand(&launch.metrics).is_empty())
                || matches!(choice, MetricChoice::Name(name) if self.library.derived_metrics().any(|own| own == name))
        };
        let unknown = self.metrics.iter().filter(|choice| !is_known(choice)).map(|choice| {
            let names = launches.iter().flat_map(|launch| launch.metrics.iter().map(|(name, _)| name));
            let names: BTreeSet<&str> = names.chain(self.library.derived_metrics()).collect();
            Unknown::among(&choice.to_string(), names.iter().flat_map(|name| [*name, without_suffix(name)]))
        });
        unknown.collect()
    }

    fn entries(&self, names: BTreeSet<&str>, launch: &Launch) -> Vec<Entry> {
        names.into_iter().map(|name| self.library.metric(name, &launch.metrics)).collect()
    }

    /// A name that the launch lacks is kept, to be shown as unavailable.
    fn named_metrics<'n>(&'n self, launch: &'n Launch) -> BTreeSet<&'n str> {
        let expand = |choice: &'n MetricChoice| match (choice, choice.expand(&launch.metrics)) {
            (MetricChoice::Name(name), found) if found.is_empty() => vec![name.as_str()],
            (_, found) => found,
        };
        self.metrics.iter().flat_map(expand).collect()
    }

    /// The launch's metrics that a section reads, shows or calls related.
    fn metrics_of<'n>(&self, section: &Section, reading: &Reading, launch: &'n Launch) -> BTreeSet<&'n str> {
        let mut own = self.library.all_metrics(&[section]);
        own.extend(reading.entries().map(|entry| entry.metric.as_str()));
        let names = launch.metrics.iter().map(|(name, _)| name);
        names.filter(|name| own.contains(name) || section.is_related(name)).collect()
    }

    /// The measured metrics that belong to none of the parts.
    fn loose_metrics<'n>(&self, launch: &'n Launch, parts: &[Part]) -> BTreeSet<&'n str> {
        // ncu stores these with every launch, whatever was asked for.
        const ALWAYS_STORED: [&str; 7] =
            ["device__", "launch__", "profiler__", "nvlink__", "numa__", "c2clink__", "maximum_warps"];
        let names = launch.metrics.iter().map(|(name, _)| name);
        let mut names: BTreeSet<&str> =
            names.filter(|name| !ALWAYS_STORED.iter().any(|part| name.contains(part))).collect();
        for (section, reading) in parts.iter().filter_map(|part| Some((part.section?, &part.reading))) {
            names = &names - &self.metrics_of(section, reading, launch);
        }
        names
    }
}

fn without_suffix(metric: &str) -> &str {
    metric.split('.').next().unwrap_or(metric)
}
