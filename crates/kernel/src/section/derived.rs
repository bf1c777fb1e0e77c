//! Derived metrics, which are computed from other metrics. All sections share one set of definitions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{Formula, Result, Section};
use crate::expression::Expression;
use crate::{FileError, Metrics, Value};

/// This limit and [`MAX_NODES`] bound the time and the stack that evaluating a derived metric takes.
const MAX_DEPTH: usize = 8;
const MAX_NODES: usize = 2000;
/// The most nodes in all expressions of one section, with its derived metrics expanded.
const MAX_SECTION_NODES: usize = 1_000_000;

/// The definition of a derived metric, with its place in a section file.
#[derive(Clone, Debug)]
pub struct DerivedMetric {
    pub formula: Formula,
    pub path: PathBuf,
    pub line: usize,
}

/// The definitions of all derived metrics, by name.
#[derive(Clone, Debug, Default)]
pub struct DerivedMetrics(pub BTreeMap<String, DerivedMetric>);

impl DerivedMetrics {
    /// Rejects a metric that depends on itself, and a metric or section that expands past the limits.
    pub fn check(&self, sections: &[Section]) -> Result<()> {
        let mut sizes = BTreeMap::new();
        for (name, DerivedMetric { path, line, .. }) in &self.0 {
            let invalid = |message| FileError::Invalid { path: path.clone(), line: *line, message };
            let mut nodes = 0;
            self.expand(name, &mut Vec::new(), &mut nodes).map_err(invalid)?;
            sizes.insert(name.as_str(), nodes);
        }
        for section in sections {
            let size = |Formula { expression, .. }: &Formula| {
                expression.node_count() + expression.names().iter().filter_map(|name| sizes.get(name)).sum::<usize>()
            };
            if section.formulas().iter().map(|(formula, _)| size(formula)).sum::<usize>() > MAX_SECTION_NODES {
                let message = format!("the section's expressions expand to over {MAX_SECTION_NODES} parts");
                let path = section.path.clone().unwrap_or_else(|| section.id.clone().into());
                return Err(FileError::Invalid { path, line: 1, message }.into());
            }
        }
        Ok(())
    }

    /// Adds the size of a metric's expanded definition to `nodes`. `dependents` is the chain of metrics that led here.
    fn expand<'d>(
        &'d self,
        name: &'d str,
        dependents: &mut Vec<&'d str>,
        nodes: &mut usize,
    ) -> std::result::Result<(), String> {
        if dependents.contains(&name) {
            return Err(format!("a derived metric needs itself: {} -> {name}", dependents.join(" -> ")));
        } else if dependents.len() > MAX_DEPTH || *nodes > MAX_NODES {
            return Err(format!(
                "`{}` nests deeper than {MAX_DEPTH} or expands to over {MAX_NODES} parts",
                dependents[0]
            ));
        }
        let Some(expression) = self.definition(name) else { return Ok(()) };
        *nodes += expression.node_count();
        dependents.push(name);
        expression.names().into_iter().try_for_each(|part| self.expand(part, dependents, nodes))?;
        dependents.pop();
        Ok(())
    }

    fn definition(&self, name: &str) -> Option<&Expression> {
        self.0.get(name).map(|derived| &derived.formula.expression)
    }

    /// Evaluates an expression, or returns `None` if a metric is unavailable. A value in the report takes precedence
    /// over a definition of the same name.
    pub fn evaluate(&self, expression: &Expression, metrics: &Metrics) -> Option<Value> {
        match expression {
            Expression::Number(number) => Some(Value::Real(*number)),
            Expression::Metric(name) => {
                let own = metrics.get(name).filter(|value| !value.is_missing()).cloned();
                own.or_else(|| self.evaluate(self.definition(name)?, metrics))
            }
            Expression::Either(choices) => choices.iter().find_map(|choice| self.evaluate(choice, metrics)),
            Expression::Apply(operator, operands) => {
                let [left, right] = [0, 1].map(|side| self.evaluate(&operands[side], metrics)?.number());
                let (left, right) = (left?, right?);
                // `min` and `max` would otherwise ignore the NaN of 0 / 0.
                Some(Value::Real(if left.is_nan() || right.is_nan() { f64::NAN } else { operator.apply(left, right) }))
            }
        }
    }

    /// Adds to `inputs` the metrics that an expression reads on a chip whose metrics `exists` accepts. If the
    /// expression cannot be evaluated there, it adds nothing and returns false.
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
            Expression::Apply(_, operands) => operands.iter().all(|operand| self.inputs(operand, exists, inputs)),
        };
        if !is_available {
            inputs.truncate(before);
        }
        is_available
    }

    /// Adds to `inputs` every metric that an expression could read on any chip.
    pub fn all_inputs<'d>(&'d self, expression: &'d Expression, inputs: &mut BTreeSet<&'d str>) {
        for name in expression.names() {
            match self.definition(name) {
                Some(definition) => self.all_inputs(definition, inputs),
                None => drop(inputs.insert(name)),
            }
        }
    }
}
