//! A roofline that needs no counters: the FLOPs and least bytes of an operator from its shapes, and the peaks of GPUs.

mod cost;
mod device;
mod dtype;
mod formulas;
mod signature;

pub use cost::{AttentionShape, Cost, OperatorClass, cost};
pub use device::{Device, Roof};
pub use dtype::Dtype;
pub use formulas::{FormulaResult, FormulaSet, Formulas};
pub use signature::{Input, Signature};
