//! Norms, softmax, reductions, pooling and losses.

use super::figures::{Cost, OperatorClass, aten_name, total_bytes};
use crate::{Input, Signature};

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    use OperatorClass::{Norm, Reduction, Softmax};
    let name = aten_name(signature)?;
    let input = signature.tensor(0)?;
    let (elements, size) = (input.elements(), input.element_size()?);
    let tensor = |at| signature.tensor(at);
    let all_inputs = total_bytes(signature.tensors())?;
    // The FLOPs for each element of the first input, and the bytes that are written.
    let (class, flops, written) = match name {
        "native_layer_norm"
        | "layer_norm"
        | "native_group_norm"
        | "group_norm"
        | "native_batch_norm"
        | "batch_norm"
        | "cudnn_batch_norm"
        | "miopen_batch_norm"
        | "_native_batch_norm_legit"
        | "_batch_norm_with_update"
        | "_native_batch_norm_legit_no_training"
        | "_native_batch_norm_legit_functional" => (Norm, 5.0, elements * size),
        "_fused_rms_norm" | "rms_norm" | "batch_norm_elemt" | "_weight_norm_interface" => (Norm, 4.0, elements * size),
        "native_layer_norm_backward"
        | "native_group_norm_backward"
        | "native_batch_norm_backward"
        | "cudnn_batch_norm_backward"
        | "miopen_batch_norm_backward"
        | "batch_norm_backward"
        | "_fused_rms_norm_backward"
        | "batch_norm_backward_elemt" => (Norm, 8.0, elements * size),
        "batch_norm_stats" | "batch_norm_backward_reduce" => (Norm, 3.0, 0.0),
        "_softmax" | "_log_softmax" => {
            // `half_to_float` widens the output.
            (Softmax, 5.0, elements * if signature.flag(2) == Some(true) { 4.0 } else { size })
        }
        "softmax" | "log_softmax" | "_safe_softmax" | "_masked_softmax" => (Softmax, 5.0, elements * size),
        "_softmax_backward_data" | "_log_softmax_backward_data" => (Softmax, 4.0, elements * size),
        "max" | "min" if tensor(1).is_some_and(|other| other.shape == input.shape) => return None,
        "sum" | "nansum" | "mean" | "prod" | "amax" | "amin" | "max" | "min" | "all" | "any" | "argmax" | "argmin"
        | "aminmax" | "count_nonzero" => (Reduction, 1.0, reduced(input, signature.integers(1)) * size),
        "var" | "std" | "var_mean" | "std_mean" | "logsumexp" => {
            (Reduction, 3.0, reduced(input, signature.integers(1)) * size)
        }
        "linalg_vector_norm" | "norm" => (Reduction, 2.0, reduced(input, signature.integers(2)) * size),
        "cumsum" | "cumsum_" | "cumprod" => (Reduction, 1.0, elements * size),
        "sort" => (Reduction, 1.0, elements * (size + 8.0)),
        "topk" | "nonzero" => (Reduction, 1.0, 0.0),
        "mse_loss" | "smooth_l1_loss" | "huber_loss" | "binary_cross_entropy" => (Reduction, 3.0, 0.0),
        "max_pool2d_with_indices" | "max_pool3d_with_indices" => (Reduction, 1.0, pooled(signature)? * (size + 8.0)),
        "avg_pool2d" | "avg_pool3d" => (Reduction, 1.0, pooled(signature)? * size),
        "_adaptive_avg_pool2d" | "_adaptive_avg_pool3d" => (Reduction, 1.0, 0.0),
        "max_pool2d_with_indices_backward"
        | "max_pool3d_with_indices_backward"
        | "avg_pool2d_backward"
        | "avg_pool3d_backward"
        | "_adaptive_avg_pool2d_backward"
        | "_adaptive_avg_pool3d_backward" => {
            // The forward input is not read, and a gradient of its size is written.
            (Reduction, 1.0, 0.0)
        }
        // These touch one element of the scores for each target. Zeroing the gradient is an operator of its own.
        "nll_loss_forward" | "nll_loss2d_forward" => return one_for_each_target(tensor(1)?, input),
        "nll_loss_backward" | "nll_loss2d_backward" => return one_for_each_target(tensor(2)?, tensor(1)?),
        _ => return None,
    };
    Some(Cost::vector(class, flops * elements, all_inputs + written, input.dtype?))
}

fn one_for_each_target(targets: &Input, scores: &Input) -> Option<Cost> {
    let bytes = targets.elements() * (8.0 + scores.element_size()?);
    Some(Cost::vector(OperatorClass::Reduction, targets.elements(), bytes, scores.dtype?))
}

/// The elements that are left after reducing some dimensions. With none given, all are reduced.
fn reduced(input: &Input, dimensions: Option<Vec<i64>>) -> f64 {
    let Some(dimensions) = dimensions.filter(|dimensions| !dimensions.is_empty()) else { return 1.0 };
    let rank = input.shape.len() as i64;
    let is_kept = |at: &i64| !dimensions.contains(at) && !dimensions.contains(&(at - rank));
    (0..rank).filter(is_kept).map(|at| input.shape[at as usize] as f64).product()
}

/// The elements of the output of pooling, without regard to its borders.
fn pooled(signature: &Signature) -> Option<f64> {
    let strides = signature.integers(2).filter(|strides| !strides.is_empty()).or_else(|| signature.integers(1))?;
    let dimensions = if signature.name.contains("3d") { 3 } else { 2 };
    let step: f64 = strides.iter().cycle().take(dimensions).map(|stride| *stride as f64).product();
    Some(signature.tensor(0)?.elements() / step)
}
