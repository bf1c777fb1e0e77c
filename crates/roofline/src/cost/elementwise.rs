//! Operators that compute each element of their output from the same element of their inputs.

use super::figures::{Cost, OperatorClass, aten_name, total_bytes};
use crate::signature::{broadcast, product};
use crate::{Dtype, Input, Signature};

/// Operators with one tensor as their input, by their names without the underscore of the in-place form.
const UNARY: &str = "abs acos asin atan bitwise_not ceil celu cos cosh elu erf erfc erfinv exp exp2 expm1 floor frac gelu \
    hardsigmoid hardswish hardtanh isinf isnan isneginf isposinf leaky_relu log log10 log1p log2 log_sigmoid_forward \
    logical_not logit mish nan_to_num native_dropout neg reciprocal relu relu6 round rsqrt sgn sigmoid sign silu sin \
    sinh softplus sqrt square tan tanh threshold trunc";
/// Operators with up to two tensors, of which the second may be a number.
const BINARY: &str = "__and__ __lshift__ __or__ __rshift__ __xor__ _prelu_kernel add atan2 bitwise_and bitwise_left_shift \
    bitwise_or bitwise_right_shift bitwise_xor clamp_max clamp_min copysign div elu_backward eq floor_divide fmax fmin \
    fmod ge gelu_backward gt hardsigmoid_backward hardswish_backward hardtanh_backward le leaky_relu_backward \
    logaddexp logical_and logical_or logical_xor lt max maximum min minimum mish_backward mul native_dropout_backward \
    ne pow remainder rsub sigmoid_backward silu_backward softplus_backward sub tanh_backward threshold_backward xlogy";
const TERNARY: &str = "addcdiv addcmul clamp huber_loss_backward lerp log_sigmoid_backward masked_fill mse_loss_backward \
    smooth_l1_loss_backward where";
/// Operators that only write their first input.
const FILLS: &str = "bernoulli exponential fill normal random uniform zero";
/// Operators whose output is of truth values.
const TESTS: &str = "eq ge gt isinf isnan isneginf isposinf le logical_and logical_not logical_or logical_xor lt ne";

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    let full_name = aten_name(signature)?;
    let name = full_name.strip_suffix('_').filter(|name| !name.ends_with('_')).unwrap_or(full_name);
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    let is_in_place = name != full_name;
    if is_in_place && is_among(FILLS) {
        let output = signature.tensor(0)?;
        return Some(Cost::vector(OperatorClass::Elementwise, 0.0, output.bytes()?, output.dtype?));
    }
    // A tensor after these is the `out` argument.
    let arity = 1 + [UNARY, BINARY, TERNARY].into_iter().position(is_among)?;
    // Optimizers give `addcmul_` the gradient twice.
    let is_square = full_name == "addcmul_" && signature.inputs.get(1) == signature.inputs.get(2);
    let operands = signature.inputs.iter().take(arity - usize::from(is_square));
    let inputs = Vec::from_iter(operands.filter(|input| input.is_tensor()));
    let out = signature.inputs.iter().skip(arity).rfind(|input| !input.shape.is_empty());

    // A tensor without dimensions does not widen the result, and is usually a number from Python.
    let has_dimensions = |input: &&&Input| !input.shape.is_empty();
    let dtype = inputs.iter().filter(has_dimensions).filter_map(|input| input.dtype).reduce(Dtype::promote);
    let dtype = dtype.or(inputs.first()?.dtype)?;
    let output_dtype = match out {
        Some(out) => out.dtype?,
        None if is_in_place => inputs[0].dtype?,
        None if is_among(TESTS) => Dtype::Bool,
        None => dtype,
    };
    let elements = product(&inputs.iter().fold(Vec::new(), |shape, input| broadcast(&shape, &input.shape)));
    let mask = if name == "native_dropout" { elements } else { 0.0 };
    let bytes = total_bytes(inputs.iter().filter(has_dimensions).copied())? + elements * f64::from(output_dtype.size());
    Some(Cost::vector(OperatorClass::Elementwise, elements, bytes + mask, dtype))
}
