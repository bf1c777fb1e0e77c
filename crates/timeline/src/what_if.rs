//! Answers the user's own questions with the simulation, such as what a faster kernel would gain.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::estimates::speedup;
use crate::ops::GpuState;
use crate::phase_model::{OperatorRun, PhaseModel};
use crate::rules::hide_communication;
use crate::simulation::Edit;

/// A change to the program whose gain the user asks for.
#[derive(Clone, Debug, PartialEq)]
pub enum WhatIf {
    /// The kernels, operators or modules of a name run this many times faster on the GPU.
    Faster(WhatIfTarget, String, f64),
    NoHostGaps,
    HideCommunication,
}

/// The kind of thing that a [`WhatIf`] names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhatIfTarget {
    Kernel,
    Operator,
    Module,
}

const TARGETS: [(WhatIfTarget, &str); 3] =
    [(WhatIfTarget::Kernel, "kernel"), (WhatIfTarget::Operator, "operator"), (WhatIfTarget::Module, "module")];

/// The simulated result of one or more [`WhatIf`] questions.
#[derive(Clone, Debug, Serialize)]
pub struct WhatIfAnswer {
    /// The question, or several that are joined by ` + `.
    pub question: String,
    /// Whether the phase has anything that the question names.
    #[serde(skip)]
    pub applies: bool,
    pub time_after_ns: f64,
    pub speedup: f64,
}

impl FromStr for WhatIf {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "write kernel:NAME=N, operator:NAME=N or module:PATH=N for N times faster, or no-host-gaps or \
                             hide-communication";
        match text.trim() {
            "no-host-gaps" => return Ok(Self::NoHostGaps),
            "hide-communication" => return Ok(Self::HideCommunication),
            _ => {}
        }
        let (target, rest) = text.split_once(':').ok_or(FORMS)?;
        let (target, _) =
            TARGETS.into_iter().find(|(_, name)| target.trim().eq_ignore_ascii_case(name)).ok_or(FORMS)?;
        let (name, factor) = rest.rsplit_once('=').filter(|(name, _)| !name.trim().is_empty()).ok_or(FORMS)?;
        let number = factor.trim().trim_end_matches(['x', 'X', '×']).parse::<f64>().ok();
        let number = number.filter(|number| *number >= 1.0);
        let number =
            number.ok_or_else(|| format!("'{factor}' is not a speed-up; write a number of at least 1, such as 1.5"))?;
        Ok(Self::Faster(target, name.trim().to_owned(), number))
    }
}

impl fmt::Display for WhatIf {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster(target, name, factor) => write!(formatter, "{}:{name}={factor}", TARGETS[*target as usize].1),
            Self::NoHostGaps => formatter.write_str("no-host-gaps"),
            Self::HideCommunication => formatter.write_str("hide-communication"),
        }
    }
}

impl WhatIf {
    fn edit(&self, model: &PhaseModel) -> Edit {
        let mut edit = Edit::default();
        match self {
            Self::Faster(WhatIfTarget::Kernel, name, factor) => {
                let name = name.to_lowercase();
                let is_named = |kind: &crate::ops::OpKind| {
                    kind.state() != GpuState::Transfer && kind.name.to_lowercase().contains(&name)
                };
                model
                    .ops_where(is_named)
                    .into_iter()
                    .for_each(|op| edit.shorten_op(op, model.schedule.ops[op].duration / factor));
            }
            Self::Faster(target, name, factor) => {
                let is_named = |run: &&OperatorRun| match target {
                    WhatIfTarget::Module => {
                        run.call.and_then(|call| call.module.as_deref()).is_some_and(|path| is_in_module(path, name))
                    }
                    _ => is_of_operator(model, run, name.rsplit("::").next().unwrap_or(name)),
                };
                model.runs.iter().filter(is_named).for_each(|run| model.shorten_run(&mut edit, run, run.time / factor));
            }
            Self::NoHostGaps => edit = Edit::without_host(&model.schedule),
            Self::HideCommunication => edit = hide_communication(model),
        }
        edit
    }
}

/// Whether a run is of an operator, of one inside it, or of their backward pass.
fn is_of_operator(model: &PhaseModel, run: &OperatorRun, name: &str) -> bool {
    model.is_under(run.call_index, &[name]) || model.is_under(run.call.and_then(|call| call.forward), &[name])
}

/// Whether a path has the parts of `pattern` in a row. In the pattern, `*` stands for any one part.
fn is_in_module(path: &str, pattern: &str) -> bool {
    let [path, pattern] = [path, pattern].map(|text| Vec::from_iter(text.split(['.', '/'])));
    path.windows(pattern.len())
        .any(|parts| parts.iter().zip(&pattern).all(|(part, wanted)| *wanted == "*" || part == wanted))
}

/// Answers each question alone, and then all of them together if there are several.
pub fn answer(questions: &[WhatIf], model: &PhaseModel) -> Vec<WhatIfAnswer> {
    let now = model.schedule.simulate([]);
    let edits = Vec::from_iter(questions.iter().map(|question| question.edit(model)));
    let answer = |questions: &[WhatIf], edits: &[Edit]| {
        let after = model.schedule.simulate(edits);
        WhatIfAnswer {
            question: Vec::from_iter(questions.iter().map(WhatIf::to_string)).join(" + "),
            applies: edits.iter().all(|edit| !edit.is_empty()),
            time_after_ns: after.round(),
            speedup: speedup(now, after),
        }
    };
    let alone = questions.chunks(1).zip(edits.chunks(1)).map(|(question, edit)| answer(question, edit));
    alone.chain((questions.len() > 1).then(|| answer(questions, &edits))).collect()
}
