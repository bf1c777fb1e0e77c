//! Metrics that are computed from others. All sections share them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{Formula, Result, Section};
use crate::expression::Expression;
use crate::{FileError, Metrics, Value};

/// Together these bound the time and the stack that evaluating takes.
const MAX_DEPTH: usize = 8;
const MAX_PARTS: usize = 2000;
/// The parts of all the expressions of one section, with its derived metrics written out.
const MAX_SECTION_PARTS: usize = 1_000_000;

#[derive(Clone, Debug)]
pub struct Derived {
    pub formula: Formula,
    pub path: PathBuf,
    pub line: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Definitions(pub BTreeMap<String, Derived>);

impl Definitions {
    /// Refuses a metric that needs itself, and a metric or section that expands past the limits.
    pub fn check(&self, sections: &[Section]) -> Result<()> {
        let mut sizes = BTreeMap::new();
        for (name, Derived { path, line, .. }) in &self.0 {
            let (invalid, mut parts) = (|message| FileError::Invalid { path: path.clone(), line: *line, message }, 0);
            self.expand(name, &mut Vec::new(), &mut parts).map_err(invalid)?;
            sizes.insert(name.as_str(), parts);
        }
        for section in sections {
            let size = |Formula { expression, .. }: &Formula| {
                expression.part_count() + expression.names().iter().filter_map(|name| sizes.get(name)).sum::<usize>()
            };
            if section.formulas().iter().map(|(formula, _)| size(formula)).sum::<usize>() > MAX_SECTION_PARTS {
                let message = format!("the section's expressions expand to over {MAX_SECTION_PARTS} parts");
                let path = section.path.clone().unwrap_or_else(|| section.id.clone().into());
                return Err(FileError::Invalid { path, line: 1, message }.into());
            }
        }
        Ok(())
    }

    fn expand<'d>(
        &'d self,
        name: &'d str,
        users: &mut Vec<&'d str>,
        parts: &mut usize,
    ) -> std::result::Result<(), String> {
        if users.contains(&name) {
            return Err(format!("a derived metric needs itself: {} -> {name}", users.join(" -> ")));
        } else if users.len() > MAX_DEPTH || *parts > MAX_PARTS {
            return Err(format!("`{}` nests deeper than {MAX_DEPTH} or expands to over {MAX_PARTS} parts", users[0]));
        }
        let Some(expression) = self.definition(name) else { return Ok(()) };
        *parts += expression.part_count();
        users.push(name);
        expression.names().into_iter().try_for_each(|part| self.expand(part, users, parts))?;
        users.pop();
        Ok(())
    }

    fn definition(&self, name: &str) -> Option<&Expression> {
        self.0.get(name).map(|derived| &derived.formula.expression)
    }

    /// `None` if a metric is unavailable. A report's own value goes before a definition.
    pub fn evaluate(&self, expression: &Expression, metrics: &Metrics) -> Option<Value> {
        match expression {
            Expression::Number(number) => Some(Value::Real(*number)),
            Expression::Metric(name) => {
                let own = metrics.get(name).filter(|value| !value.is_missing()).cloned();
                own.or_else(|| self.evaluate(self.definition(name)?, metrics))
            }
            Expression::Either(choices) => choices.iter().find_map(|choice| self.evaluate(choice, metrics)),
            Expression::Apply(operator, parts) => {
                let [left, right] = [0, 1].map(|side| self.evaluate(&parts[side], metrics)?.number());
                let (left, right) = (left?, right?);
                // `min` and `max` would otherwise pass over 0 / 0.
                Some(Value::Real(if left.is_nan() || right.is_nan() { f64::NAN } else { operator.apply(left, right) }))
            }
        }
    }

    /// Adds the metrics that an expression reads where only those that pass `exists` do, or returns false.
    pub fn inputs<'d>(
        &'d self,
        expression: &'d Expression,
        exists: &dyn Fn(&str) -> bool,
        inputs: &mut Vec<&'d str>,
    ) -> bool {
        let before = inputs.len();
        let is_available = match expression {
            Expression::Number(_) => true,
            Expression::Metric(name) => match self.definition(name) {
                Some(definition) => self.inputs(definition, exists, inputs),
                None => {
                    inputs.push(name);
                    exists(name)
                }
            },
            Expression::Either(choices) => choices.iter().any(|choice| self.inputs(choice, exists, inputs)),
            Expression::Apply(_, parts) => parts.iter().all(|part| self.inputs(part, exists, inputs)),
        };
        if !is_available {
            inputs.truncate(before);
        }
        is_available
    }

    /// Adds every metric that an expression could read.
    pub fn all_inputs<'d>(&'d self, expression: &'d Expression, inputs: &mut BTreeSet<&'d str>) {
        for name in expression.names() {
            match self.definition(name) {
                Some(definition) => self.all_inputs(definition, inputs),
                None => drop(inputs.insert(name)),
            }
        }
    }
}
