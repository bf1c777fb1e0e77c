//! Fused optimizers, and the `_foreach` operators that the others are made of.

use super::figures::{Cost, OperatorClass, aten_name, total_bytes};
use crate::Signature;

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    let name = aten_name(signature)?;
    let first = signature.inputs.first().filter(|first| !first.list.is_empty())?;
    let lists = signature.inputs.iter().filter(|input| !input.list.is_empty());
    let read = total_bytes(lists)?;
    // A fused optimizer reads all its lists, and writes all but the gradients, which are as large as the parameters.
    let all_but_gradients = read - first.bytes()?;
    let (flops, bytes) = match name {
        "_fused_adam_" | "_fused_adamw_" => (12.0, read + all_but_gradients),
        "_fused_adagrad_" => (7.0, read + all_but_gradients),
        "_fused_sgd_" => (4.0, read + all_but_gradients),
        "_foreach_norm" | "_foreach_max" => (2.0, read),
        // Optimizers give it the gradients twice.
        "_foreach_addcmul_" => (2.0, read),
        "_foreach_zero_" | "_foreach_copy_" => (0.0, read),
        "_amp_foreach_non_finite_check_and_unscale_" => (1.0, 2.0 * read),
        _ if name.starts_with("_foreach_") => (1.0, read + first.bytes()?),
        _ => return None,
    };
    Some(Cost::vector(OperatorClass::Optimizer, flops * first.elements(), bytes, first.dtype?))
}
