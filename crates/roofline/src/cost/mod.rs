//! The FLOPs and least bytes of operators. Each file has the formulas of one family.
//!
//! The least bytes are those of reading each input once and writing each output once. Positions of inputs are those of
//! the operators' schemas in PyTorch.

mod attention;
mod convolution;
mod elementwise;
mod figures;
mod fused;
mod indexing;
mod matrix;
mod optimizer;
mod reduction;

pub use attention::AttentionShape;
pub use figures::{Cost, OperatorClass};

use crate::Signature;

/// The cost of one call, or `None` if the operator has no model or the inputs that the model needs are unknown.
pub fn cost(signature: &Signature) -> Option<Cost> {
    let families = [
        matrix::cost,
        convolution::cost,
        attention::cost,
        reduction::cost,
        indexing::cost,
        optimizer::cost,
        fused::cost,
        elementwise::cost,
    ];
    let cost = families.iter().find_map(|family| family(signature))?;
    [cost.flops, cost.bytes].iter().all(|figure| figure.is_finite() && *figure >= 0.0).then_some(cost)
}
