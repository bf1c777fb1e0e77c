//! Selects the sections and metrics to collect or show for each launch.

use std::collections::BTreeSet;

use crate::section::{MetricEntry, Section, SectionLibrary, SectionValues};
use crate::{Launch, MetricChoice, UnknownName};

/// ncu's id and title for the metrics that were asked for by name.
const COMMAND_LINE_SECTION: &str = "Command line profiler metrics";

/// The sections and single metrics that the user selected. An empty selection shows everything in the report.
#[derive(Clone, Debug)]
pub struct MetricSelection<'l> {
    pub library: &'l SectionLibrary,
    pub sections: Vec<&'l Section>,
    pub metrics: Vec<MetricChoice>,
}

/// One section of a launch's details page, with its values.
#[derive(Clone, Debug)]
pub struct DetailsPart<'l> {
    /// The section, or `None` for the metrics that belong to no section.
    pub section: Option<&'l Section>,
    pub reading: SectionValues<'l>,
}

impl DetailsPart<'_> {
    pub fn title(&self) -> &str {
        self.section.map_or(COMMAND_LINE_SECTION, |section| &section.title)
    }
}

impl<'l> MetricSelection<'l> {
    /// Returns whether the selection is empty, and so stands for everything in the report.
    pub fn is_everything(&self) -> bool {
        self.sections.is_empty() && self.metrics.is_empty()
    }

    /// Returns this selection or, if it is empty, the sections of the named set.
    pub fn or_set(&self, set: &str) -> crate::section::Result<Self> {
        let sections =
            if self.is_everything() { self.library.choose(&[set.to_owned()], &[])? } else { self.sections.clone() };
        Ok(Self { sections, ..self.clone() })
    }

    /// Returns the section ids to store with a launch that is collected with this selection.
    pub fn section_ids(&self) -> Vec<&str> {
        self.sections
            .iter()
            .map(|section| &*section.id)
            .chain(self.metrics.first().map(|_| COMMAND_LINE_SECTION))
            .collect()
    }

    /// Returns whether a selected section may show the instances of this metric.
    pub fn shows_instances_of(&self, metric: &str) -> bool {
        let shows = |section: &Section| section.instanced_metrics().any(|name| name == metric);
        self.is_everything() && self.library.sections().iter().any(shows) || self.sections.iter().copied().any(shows)
    }

    /// Evaluates the selected sections and metrics for a launch's details page.
    pub fn details(&self, launch: &Launch) -> Vec<DetailsPart<'l>> {
        let sections = if self.is_everything() { self.library.collected(launch) } else { self.sections.clone() };
        let read =
            |section| DetailsPart { section: Some(section), reading: self.library.read(section, &launch.metrics) };
        let mut parts: Vec<DetailsPart> = sections.into_iter().map(read).collect();
        let shows_other_metrics = parts.is_empty() || launch.sections().any(|id| id == COMMAND_LINE_SECTION);
        let names = match self.is_everything() && shows_other_metrics {
            true => self.metrics_outside_sections(launch, &parts),
            false => self.named_metrics(launch),
        };
        if !names.is_empty() {
            let values = self.entries(names, launch);
            parts.push(DetailsPart { section: None, reading: SectionValues { values, tables: Vec::new() } });
        }
        parts
    }

    /// Returns the selected metrics for the raw page, labelled and sorted by metric name.
    pub fn raw(&self, launch: &Launch) -> Vec<MetricEntry> {
        self.entries(self.raw_names(launch), launch)
    }

    /// Returns the names of the metrics that [`Self::raw`] returns.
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

    /// Returns the launch's metrics that are related to a section, but that the section does not show.
    pub fn related(&self, part: &DetailsPart, launch: &Launch) -> Vec<MetricEntry> {
        let Some(section) = part.section else { return Vec::new() };
        let mut names = self.metrics_of(section, &part.reading, launch);
        part.reading.entries().for_each(|entry| _ = names.remove(&*entry.metric));
        self.entries(names, launch)
    }

    /// Returns the items of `--metrics` that match no metric of any launch.
    pub fn unknown_metrics(&self, launches: &[Launch]) -> Vec<UnknownName> {
        let is_known = |choice: &&MetricChoice| {
            launches.iter().any(|launch| !choice.expand(&launch.metrics).is_empty())
                || matches!(choice, MetricChoice::Name(name) if self.library.derived_metrics().any(|own| own == name))
        };
        let unknown = self.metrics.iter().filter(|choice| !is_known(choice)).map(|choice| {
            let names = launches.iter().flat_map(|launch| launch.metrics.iter().map(|(name, _)| name));
            let names: BTreeSet<&str> = names.chain(self.library.derived_metrics()).collect();
            UnknownName::among(&choice.to_string(), names.iter().flat_map(|name| [*name, without_suffix(name)]))
        });
        unknown.collect()
    }

    fn entries(&self, names: BTreeSet<&str>, launch: &Launch) -> Vec<MetricEntry> {
        names.into_iter().map(|name| self.library.metric(name, &launch.metrics)).collect()
    }

    /// Returns the metrics that `--metrics` selects. A name that the launch lacks is kept, to be shown as unavailable.
    fn named_metrics<'n>(&'n self, launch: &'n Launch) -> BTreeSet<&'n str> {
        let expand = |choice: &'n MetricChoice| match (choice, choice.expand(&launch.metrics)) {
            (MetricChoice::Name(name), found) if found.is_empty() => vec![name.as_str()],
            (_, found) => found,
        };
        self.metrics.iter().flat_map(expand).collect()
    }

    /// Returns the launch's metrics that a section reads, shows or lists as related.
    fn metrics_of<'n>(&self, section: &Section, reading: &SectionValues, launch: &'n Launch) -> BTreeSet<&'n str> {
        let mut own = self.library.all_metrics(&[section]);
        own.extend(reading.entries().map(|entry| entry.metric.as_str()));
        let names = launch.metrics.iter().map(|(name, _)| name);
        names.filter(|name| own.contains(name) || section.is_related(name)).collect()
    }

    /// Returns the measured metrics that belong to none of the sections in `parts`.
    fn metrics_outside_sections<'n>(&self, launch: &'n Launch, parts: &[DetailsPart]) -> BTreeSet<&'n str> {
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
