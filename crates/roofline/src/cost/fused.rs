//! The kernels that Inductor generates, and the fused operators of vLLM, SGLang and AITER. Their outputs are among their
//! recorded inputs.

use super::figures::{Cost, OperatorClass, total_bytes};
use super::matrix;
use crate::Signature;

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    match signature.name.strip_prefix("triton_") {
        Some(kernel) => inductor(signature, kernel),
        None => serving(signature),
    }
}

fn inductor(signature: &Signature, kernel: &str) -> Option<Cost> {
    let largest = signature.tensors().max_by(|a, b| a.elements().total_cmp(&b.elements()))?;
    let class = match kernel.get(..4)? {
        "poi_" => OperatorClass::Elementwise,
        "red_" | "per_" => OperatorClass::Reduction,
        "for_" => OperatorClass::Optimizer,
        "tem_" if kernel.split('_').any(|word| ["mm", "addmm", "bmm"].contains(&word)) => return template(signature),
        _ => return None,
    };
    // The last inputs are the sizes of the loops. Of a larger tensor, such as an embedding's table, only a part is read.
    let sizes = signature.inputs.iter().rev().map_while(|input| input.integers()?.first().copied());
    let iterations = sizes.map(|size| size as f64).reduce(|a, b| a * b).unwrap_or(largest.elements());
    let bytes = signature.tensors().map(|x| Some(x.bytes()?.min(iterations * x.element_size()?)));
    Some(Cost::vector(class, iterations, bytes.sum::<Option<f64>>()?, largest.dtype?))
}

/// A product from Inductor's template. Its operands are the first neighbours whose shapes fit the output's.
fn template(signature: &Signature) -> Option<Cost> {
    let tensors = Vec::from_iter(signature.tensors());
    let (output, inputs) = tensors.split_last()?;
    let products = inputs.windows(2).filter_map(|pair| matrix::multiply(pair[0], pair[1], None, None));
    let fits = |cost: &Cost| match cost.class {
        OperatorClass::MatrixProduct { batch, m, n, .. } => batch as f64 * m as f64 * n as f64 == output.elements(),
        _ => false,
    };
    Some(Cost { bytes: total_bytes(signature.tensors())?, ..products.into_iter().find(fits)? })
}

fn serving(signature: &Signature) -> Option<Cost> {
    let (library, name) = signature.name.split_once("::")?;
    if !["_C", "sgl_kernel", "aiter"].contains(&library) {
        return None;
    }
    let first = signature.tensor(0)?;
    let all = total_bytes(signature.tensors())?;
    let (class, flops, bytes) = match name {
        "rms_norm" | "rmsnorm" | "add_rmsnorm" | "gemma_rmsnorm" => (OperatorClass::Norm, 4.0, all),
        // These write the input and the residual in place.
        "fused_add_rms_norm" | "fused_add_rmsnorm" => (OperatorClass::Norm, 5.0, all + 2.0 * first.bytes()?),
        "silu_and_mul" | "gelu_and_mul" | "gelu_tanh_and_mul" => (OperatorClass::Elementwise, 2.0, all),
        "cutlass_scaled_mm" => return matrix::multiply(signature.tensor(1)?, signature.tensor(2)?, None, first.dtype),
        _ => return None,
    };
    Some(Cost::vector(class, flops * first.elements(), bytes, first.dtype?))
}
