//! The metrics that sections read.

use std::collections::BTreeSet;

use super::{Library, Rows, Section};

/// What to collect for some sections on one chip.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Needs<'l> {
    pub metrics: BTreeSet<&'l str>,
    /// Throughputs whose parts are shown too.
    pub breakdowns: BTreeSet<&'l str>,
    /// The expressions that are not optional, and that the chip cannot give.
    pub unavailable: BTreeSet<&'l str>,
}

impl Section {
    fn throughputs(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().filter_map(|table| match &table.rows {
            Rows::Breakdown { throughput, .. } => Some(throughput.as_str()),
            _ => None,
        })
    }
}

impl Library {
    /// Takes the first alternative of each expression that the metrics that pass `exists` can give.
    pub fn needs<'l>(&'l self, sections: &[&'l Section], exists: &dyn Fn(&str) -> bool) -> Needs<'l> {
        let mut needs = Needs::default();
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

    /// `None` unless `name` is a derived metric; empty if the metrics that pass `exists` cannot give it.
    pub fn inputs_of(&self, name: &str, exists: &dyn Fn(&str) -> bool) -> Option<Vec<&str>> {
        let mut inputs = Vec::new();
        self.derived.inputs(&self.derived.0.get(name)?.formula.expression, exists, &mut inputs);
        Some(inputs)
    }

    /// Every metric that the sections read on any chip.
    pub fn all_metrics<'l>(&'l self, sections: &[&'l Section]) -> BTreeSet<&'l str> {
        let mut names = BTreeSet::new();
        for section in sections {
            section.formulas().iter().for_each(|(formula, _)| self.derived.all_inputs(&formula.expression, &mut names));
            names.extend(section.throughputs().chain(section.instanced_metrics()));
        }
        names
    }
}
