//! What a rule about memory declares, and what it finds.

use std::sync::Arc;

use gpuscope_findings::Source;
use gpuscope_stats::memory::Origin;
use gpuscope_stats::operators::{Pass, brief_path};
use serde::Serialize;

use crate::rules::source_of;

/// The description of a rule that looks for one waste of memory.
pub struct MemoryRule {
    pub id: &'static str,
    /// One line that says what the rule finds.
    pub title: &'static str,
    /// The paragraphs of its help.
    pub help: &'static [&'static str],
}

/// The code that asked for memory, as far as the trace tells.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AllocationSite {
    /// The user's line, or without one a library's.
    pub source: Option<Source>,
    /// The line of a library's model that the user's line led to.
    pub library_source: Option<Source>,
    pub module: Option<String>,
    pub operator: Option<String>,
    /// `forward`, `backward` or `optimizer`.
    pub pass: Option<&'static str>,
    /// For an allocation from the driver, the calling function and the name of its file.
    pub function: Option<String>,
    pub library: Option<String>,
}

impl AllocationSite {
    pub(super) fn of(origin: &Origin) -> Self {
        let (function, library) = origin.native.clone().unzip();
        let text = |text: Option<Arc<str>>| text.filter(|text| !text.is_empty()).map(|text| text.to_string());
        Self {
            source: origin.line().map(source_of),
            library_source: origin.source.as_ref().and(origin.library_source.as_ref()).map(source_of),
            module: text(origin.module.clone()),
            operator: text(origin.operator.clone()),
            pass: origin.pass.map(Pass::label),
            function: text(function),
            library: text(library),
        }
    }

    /// Returns the place as in `mem.py:17` or `keep_result in app`.
    pub fn brief(&self) -> Option<String> {
        let native = || Some(format!("{} in {}", self.function.as_ref()?, self.library.as_ref()?));
        self.source.as_ref().map(line_or_function).or_else(native)
    }

    pub fn is_backward(&self) -> bool {
        self.pass == Some(Pass::Backward.label())
    }

    /// Returns the subject of a sentence, as in `mem.py:12 (aten::addmm, blocks.3.mlp)`.
    pub fn describe(&self) -> String {
        let details = [
            self.library_source.as_ref().filter(|_| self.function.is_none()).map(line_or_function),
            self.operator.clone(),
            self.module.as_deref().map(brief_path),
            self.is_backward().then(|| "in the backward pass".to_owned()),
        ];
        let place = self.brief().unwrap_or_else(|| "an unknown line".to_owned());
        match Vec::from_iter(details.into_iter().flatten()).join(", ") {
            details if details.is_empty() => place,
            details => format!("{place} ({details})"),
        }
    }
}

/// Returns a line as in `mem.py:17`, or as in `train at mem.py:9` where the trace has only the start of its function.
fn line_or_function(source: &Source) -> String {
    let function = source.function.as_ref().filter(|_| source.is_function_start);
    function.map_or_else(|| source.line.to_string(), |function| format!("{function} at {}", source.line))
}

/// A waste of memory, with its fix.
#[derive(Clone, Debug, Serialize)]
pub struct MemoryFinding {
    pub rule: &'static str,
    /// The most bytes that the fix would save.
    pub saved_bytes: i64,
    pub message: String,
    pub fix: String,
    #[serde(flatten)]
    pub place: AllocationSite,
}
