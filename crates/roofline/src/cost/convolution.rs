//! Convolutions of any dimension: forward, backward, grouped and transposed.

use super::figures::{Cost, OperatorClass, aten_name};
use crate::signature::product;
use crate::{Input, Signature};

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    let transposed = |at| signature.flag(at);
    // The positions of stride, padding and dilation, and for a transposed convolution those of its output padding and
    // groups.
    let (positions, transposition) = match aten_name(signature)? {
        "convolution_backward" => return backward(signature),
        "convolution" | "_convolution" => ([3, 4, 5], transposed(6)?.then_some([7, 8])),
        "conv1d" | "conv2d" | "conv3d" => ([3, 4, 5], None),
        "cudnn_convolution" => ([3, 2, 4], None),
        "cudnn_convolution_relu" | "miopen_convolution_relu" => ([3, 4, 5], None),
        "cudnn_convolution_add_relu" | "miopen_convolution_add_relu" => ([5, 6, 7], None),
        "miopen_convolution" | "miopen_depthwise_convolution" => ([4, 3, 5], None),
        "_conv_depthwise2d" | "conv_depthwise3d" => ([4, 5, 6], None),
        "cudnn_convolution_transpose" => ([4, 2, 5], Some([3, 6])),
        "miopen_convolution_transpose" => ([5, 3, 6], Some([4, 7])),
        _ => return None,
    };
    let (input, weight) = (signature.tensor(0)?, signature.tensor(1)?);
    let ([batch, _, sizes @ ..], [filters, channels, kernel @ ..]) = (&input.shape[..], &weight.shape[..]) else {
        return None;
    };
    if sizes.len() != kernel.len() {
        return None;
    }
    // One number stands for all dimensions.
    let setting = |position: usize, dimension: usize| {
        let values = signature.integers(position)?;
        values.get(dimension).or(values.first()).map(|value| *value as f64)
    };
    let mut output_positions = *batch as f64;
    for (dimension, (size, kernel)) in sizes.iter().zip(kernel).enumerate() {
        let [stride, padding, dilation] = positions.map(|position| setting(position, dimension));
        let (size, span) = (*size as f64, dilation? * (*kernel as f64 - 1.0) + 1.0);
        output_positions *= match transposition {
            Some([extra, _]) => (size - 1.0) * stride? - 2.0 * padding? + span + setting(extra, dimension)?,
            None => ((size + 2.0 * padding? - span) / stride?).floor() + 1.0,
        };
    }
    let (output_channels, weight_uses) = match transposition {
        Some([_, groups]) => (*channels as f64 * setting(groups, 0)?, *batch as f64 * product(sizes)),
        None => (*filters as f64, output_positions),
    };
    let bytes = input.bytes()? + weight.bytes()? + output_positions * output_channels * input.element_size()?;
    Some(Cost::matrix(OperatorClass::Convolution, 2.0 * weight_uses * weight.elements(), bytes, input.dtype?))
}

/// The gradients of the input and of the weight each take the FLOPs of the forward convolution.
fn backward(signature: &Signature) -> Option<Cost> {
    let (gradient, input, weight) = (signature.tensor(0)?, signature.tensor(1)?, signature.tensor(2)?);
    let positions = |tensor: &Input| Some(tensor.elements() / *tensor.shape.get(1)? as f64);
    let weight_uses = positions(if signature.flag(7)? { input } else { gradient })?;
    let gradients = signature.integers(10)?.iter().take(2).filter(|wanted| **wanted != 0).count() as f64;
    // Each gradient reads one of the input and the weight, and writes the gradient of the other.
    let bytes = gradient.bytes()? + gradients * (input.bytes()? + weight.bytes()?);
    let flops = gradients * 2.0 * weight_uses * weight.elements();
    Some(Cost::matrix(OperatorClass::Convolution, flops, bytes, input.dtype?))
}
