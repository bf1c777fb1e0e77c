//! Works out which metrics must be collected for a list of sections.

use std::collections::BTreeSet;

use super::{RowSource, Section, SectionLibrary};

/// The metrics to collect for some sections on one chip.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequiredMetrics<'l> {
    pub metrics: BTreeSet<&'l str>,
    /// The throughput metrics whose sub-metrics are shown too.
    pub breakdowns: BTreeSet<&'l str>,
    /// The expressions that are not optional, and that cannot be evaluated on this chip.
    pub unavailable: BTreeSet<&'l str>,
}

impl Section {
    fn throughputs(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().filter_map(|table| match &table.rows {
            RowSource::Breakdown { throughput, .. } => Some(throughput.as_str()),
            _ => None,
        })
    }
}

impl SectionLibrary {
    /// Returns the metrics to collect on a chip whose metrics `exists` accepts. Of each `a ?? b`, it takes the first
    /// operand that the chip supports.
    pub fn needs<'l>(&'l self, sections: &[&'l Section], exists: &dyn Fn(&str) -> bool) -> RequiredMetrics<'l> {
        let mut needs = RequiredMetrics::default();
        let mut inputs = Vec::new();
        for section in sections {
            for (formula, optional) in section.formulas() {
                if !self.derived.inputs(&formula.expression, exists, &mut inputs) && !optional {
                    needs.unavailable.insert(&formula.text);
                }
            }
            needs.breakdowns.extend(section.throughputs().filter(|name| exists(name)));
            inputs.extend(section.instanced_metrics().filter(|name| exists(name)));
        }
        needs.metrics = inputs.into_iter().chain(needs.breakdowns.iter().copied()).collect();
        needs
    }

    /// Returns the metrics that a derived metric reads, or `None` if `name` is not a derived metric. The list is empty
    /// if the metrics that `exists` accepts are not enough to compute it.
    pub fn inputs_of(&self, name: &str, exists: &dyn Fn(&str) -> bool) -> Option<Vec<&str>> {
        let mut inputs = Vec::new();
        self.derived.inputs(&self.derived.0.get(name)?.formula.expression, exists, &mut inputs);
        Some(inputs)
    }

    /// Returns every metric that the sections read on any chip.
    pub fn all_metrics<'l>(&'l self, sections: &[&'l Section]) -> BTreeSet<&'l str> {
        let mut names = BTreeSet::new();
        for section in sections {
            section.formulas().iter().for_each(|(formula, _)| self.derived.all_inputs(&formula.expression, &mut names));
            names.extend(section.throughputs().chain(section.instanced_metrics()));
        }
        names
    }
}
