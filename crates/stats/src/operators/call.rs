//! One call of an operator, and the lines of code that it came from.

use std::fmt;
use std::sync::Arc;

use gpuscope_model::ThreadId;

/// The part of a training step that an operator belongs to. Inference has only the forward pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Pass {
    #[default]
    Forward,
    Backward,
    Optimizer,
}

impl Pass {
    /// The pass with this number in the `operator` table.
    pub(super) fn from_code(code: u32) -> Option<Self> {
        [Self::Forward, Self::Backward, Self::Optimizer].get((code as usize).checked_sub(1)?).copied()
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Optimizer => "optimizer",
        }
    }
}

/// A line of Python.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CodeLine {
    pub path: Arc<str>,
    pub line: u32,
    pub function: Arc<str>,
    /// It is false where `line` is only the first line of the function.
    pub is_exact: bool,
    /// The line without its indentation, if the recording holds it.
    pub text: Option<Arc<str>>,
}

impl CodeLine {
    /// The file's name without its folders, and the line.
    pub fn brief(&self) -> String {
        format!("{}:{}", self.path.rsplit('/').next().unwrap_or_default(), self.line)
    }
}

impl fmt::Display for CodeLine {
    /// Writes `FILE:LINE`.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.path, self.line)
    }
}

/// One call of an operator. Work that inherits its operator shares the call, and so the times, of a described step.
#[derive(Clone, Debug, Default)]
pub struct OperatorCall {
    /// The number of its name and inputs. Equal signatures have equal numbers.
    pub signature: u32,
    /// The call around this one.
    pub parent: Option<u32>,
    pub start: i64,
    pub end: i64,
    pub thread: ThreadId,
    pub pass: Pass,
    /// The path of the module, which is empty for the model itself.
    pub module: Option<Arc<str>>,
    /// The class of that module, such as `Linear`.
    pub module_class: Option<Arc<str>>,
    /// The innermost line of the user's own code.
    pub source: Option<CodeLine>,
    /// The line of a library's model that the user's line led to, such as one in transformers.
    pub library_source: Option<CodeLine>,
    /// For a backward call, the forward call.
    pub forward: Option<u32>,
    /// It is a forward operator that runs again in the backward pass, under activation checkpointing.
    pub is_recomputed: bool,
    /// The JSON object of all else that the trace says of the call.
    pub details: Option<Arc<str>>,
}
