//! The costs that users give for their own operators. The language of their formulas is not known here.

use std::fmt::Debug;
use std::sync::Arc;

use crate::{Cost, Signature};

/// The cost of a call by a formula, or the reason why the formula fails on it.
pub type FormulaResult = Result<Cost, String>;

/// A set of formulas for the costs of operators.
pub trait FormulaSet: Debug + Send + Sync {
    /// The result for each signature whose operator has a formula.
    fn costs(&self, signatures: &[Arc<Signature>]) -> Vec<Option<FormulaResult>>;
}

/// The user's formulas, if there are any.
pub type Formulas = Option<Arc<dyn FormulaSet>>;
