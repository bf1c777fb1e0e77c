//! The `Finding` type, which timeline rules and kernel rules both return.

use std::collections::BTreeMap;

use gpuscope_cubin::SourceLine;
use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

/// A cause of slowness that a rule has found, with its fix and the estimated gain.
///
/// Its serialized fields are the keys of a timeline's findings in `analyze -f json`, which are fixed.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Finding {
    /// The id of the rule that reported the finding.
    pub rule: String,
    /// The factor by which the fix would speed up the phase or the kernel.
    pub speedup: f64,
    /// The time that the fix would save: in a phase, in all launches of a timeline's kernel, or in one profiled launch.
    pub at_stake_ns: f64,
    pub message: String,
    pub fix: String,
    /// The names and values of the measurements that the finding rests on, in the rule's order.
    #[serde(serialize_with = "serialize_as_map")]
    pub evidence: Vec<(String, f64)>,
    /// The line of the user's code that is at fault, where that is known.
    pub source: Option<Source>,
    /// The line of a library's model that the user's line led to.
    pub library_source: Option<Source>,
    /// The operator that best stands for the cause, such as `aten::mm`, with its tensors and its module's path.
    pub operator: Option<String>,
    pub shapes: Option<String>,
    pub module: Option<String>,
    /// The simulated time of the phase or the step after this fix alone, or with the one that it needs.
    pub time_after_ns: Option<f64>,
    /// The simulated time after this fix and those of all findings before it.
    pub cumulative_time_ns: Option<f64>,
    /// The rule whose fix must be made first. The speed-up is then what this fix adds to that one.
    pub needs: Option<String>,
    /// The hardware unit that would bound the kernel after the fix.
    #[serde(skip)]
    pub next_roof: Option<NextRoof>,
    /// The rule whose finding explains this one.
    #[serde(skip)]
    pub cause: Option<String>,
    /// The rule whose fix the estimate also needs.
    #[serde(skip)]
    pub together_with: Option<String>,
}

impl Finding {
    /// Returns the fraction of the time that the fix would save, from 0 to 1.
    pub fn saving(&self) -> f64 {
        1.0 - 1.0 / self.speedup
    }
}

fn serialize_as_map<S: Serializer>(evidence: &[(String, f64)], serializer: S) -> Result<S::Ok, S::Error> {
    BTreeMap::from_iter(evidence.iter().map(|(name, value)| (name, value))).serialize(serializer)
}

/// The hardware unit whose peak rate limits the gain of a fix.
#[derive(Clone, Copy, Debug)]
pub struct NextRoof {
    /// The unit's name in JSON and in rule scripts.
    pub id: &'static str,
    /// The unit's name in messages.
    pub label: &'static str,
}

/// The source line of a finding.
#[derive(Clone, Debug)]
pub struct Source {
    pub line: SourceLine,
    /// The text of the line, if the report holds the file.
    pub text: Option<String>,
    /// The Python function that the line is in.
    pub function: Option<String>,
    /// The trace gives only the first line of the function, so the code at fault is somewhere below it.
    pub is_function_start: bool,
}

impl Source {
    /// Makes the source of a line of GPU code.
    pub fn new(line: SourceLine, text: Option<String>) -> Self {
        Self { line, text, function: None, is_function_start: false }
    }

    /// Returns the place as in `models.py:62`, `models.py:62 in forward` or `in forward, from models.py:60`.
    pub fn place(&self) -> String {
        match &self.function {
            Some(function) if self.is_function_start => format!("in {function}, from {}", self.line),
            Some(function) => format!("{} in {function}", self.line),
            None => self.line.to_string(),
        }
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut source = serializer.serialize_struct("Source", 6)?;
        source.serialize_field("file", self.line.file_name())?;
        source.serialize_field("line", &self.line.line)?;
        source.serialize_field("path", &*self.line.path)?;
        source.serialize_field("text", &self.text)?;
        source.serialize_field("function", &self.function)?;
        source.serialize_field("is_function_start", &self.is_function_start)?;
        source.end()
    }
}
