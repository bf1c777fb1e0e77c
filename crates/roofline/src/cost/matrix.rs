//! Products of matrices: plain, batched, grouped, scaled and of integers.

use super::figures::{Cost, OperatorClass, aten_name, total_bytes};
use crate::signature::{broadcast, product};
use crate::{Dtype, Input, Signature};

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    let tensor = |at| signature.tensor(at);
    // The importer gives XLA's products the shapes `[m, k]` and `[k, n]`, whatever their layout.
    if signature.name == "dot_general" {
        return multiply(tensor(0)?, tensor(1)?, None, None);
    }
    match aten_name(signature)?.trim_end_matches('_') {
        "mm" | "bmm" | "matmul" | "mv" | "dot" | "vdot" => multiply(tensor(0)?, tensor(1)?, None, None),
        "addmm" | "baddbmm" | "addmv" | "_addmm_activation" => {
            // With a `beta` of zero, the first input is not read.
            let addend = tensor(0).filter(|_| signature.integer(3) != Some(0));
            multiply(tensor(1)?, tensor(2)?, addend, None)
        }
        "linear" => {
            let (input, weight) = (tensor(0)?, tensor(1)?);
            let transposed = Input { shape: weight.shape.iter().rev().copied().collect(), ..weight.clone() };
            multiply(input, &Input { strides: Vec::new(), ..transposed }, tensor(2), None)
        }
        "_int_mm" => multiply(tensor(0)?, tensor(1)?, None, Some(Dtype::I32)),
        "_scaled_mm" | "_scaled_mm_v2" => {
            let mut cost = multiply(tensor(0)?, tensor(1)?, None, Some(scaled_output(signature)))?;
            cost.bytes += total_bytes(signature.inputs.iter().take(5).skip(2).filter(|input| input.is_tensor()))?;
            Some(cost)
        }
        "_weight_int8pack_mm" => {
            let (input, weight) = (tensor(0)?, tensor(1)?);
            let (&[m, k], &[n, _]) = (&input.shape[..], &weight.shape[..]) else { return None };
            of_sizes([1, m, n, k], input, weight, input.dtype?)
        }
        "_grouped_mm" => grouped(tensor(0)?, tensor(1)?, tensor(2), tensor(0)?.dtype?),
        "_scaled_grouped_mm" => grouped(tensor(0)?, tensor(1)?, tensor(4), Dtype::Bf16),
        _ => None,
    }
}

/// The product of two tensors by the rules of `matmul`, plus an addend.
pub(super) fn multiply(a: &Input, b: &Input, addend: Option<&Input>, output: Option<Dtype>) -> Option<Cost> {
    let (a_batch, m, k) = match &a.shape[..] {
        [] => return None,
        [k] => (&[][..], 1, *k),
        [batch @ .., m, k] => (batch, *m, *k),
    };
    let (b_batch, b_k, n) = match &b.shape[..] {
        [] => return None,
        [k] => (&[][..], *k, 1),
        [batch @ .., k, n] => (batch, *k, *n),
    };
    if k != b_k {
        return None;
    }
    let batch = product(&broadcast(a_batch, b_batch)) as i64;
    // A batch of rows times one matrix runs as one product.
    let (batch, m) = if b_batch.is_empty() { (1, m.saturating_mul(batch)) } else { (batch, m) };
    let mut cost = of_sizes([batch, m, n, k], a, b, output.or(a.dtype)?)?;
    if let Some(addend) = addend {
        cost.flops += product(&[batch, m, n]);
        cost.bytes += addend.bytes()?;
    }
    Some(cost)
}

fn of_sizes([batch, m, n, k]: [i64; 4], a: &Input, b: &Input, output: Dtype) -> Option<Cost> {
    let dtype = a.dtype?;
    let flops_per_term = match dtype {
        Dtype::F4 => 4.0,
        Dtype::Complex64 | Dtype::Complex128 => 8.0,
        _ => 2.0,
    };
    let bytes = a.bytes()? + b.bytes()? + product(&[batch, m, n]) * f64::from(output.size());
    let class = OperatorClass::MatrixProduct { batch, m, n, k };
    Some(Cost::matrix(class, flops_per_term * product(&[batch, m, n, k]), bytes, dtype))
}

/// A grouped product, in which `offsets` divides a dimension of each two-dimensional operand among the groups.
fn grouped(a: &Input, b: &Input, offsets: Option<&Input>, output: Dtype) -> Option<Cost> {
    match (&a.shape[..], &b.shape[..]) {
        (&[m, k], &[_, _, n]) | (&[_, m, k], &[_, n]) => of_sizes([1, m, n, k], a, b, output),
        (&[groups, m, k], &[_, _, n]) => of_sizes([groups, m, n, k], a, b, output),
        (&[m, k], &[_, n]) => {
            // The groups share `k`, and each writes an output of its own.
            let mut cost = of_sizes([1, m, n, k], a, b, output)?;
            cost.bytes += (offsets?.elements() - 1.0) * product(&[m, n]) * f64::from(output.size());
            Some(cost)
        }
        _ => None,
    }
}

/// The type that `_scaled_mm` writes. `out_dtype` is recorded as the number of a `c10::ScalarType`.
fn scaled_output(signature: &Signature) -> Dtype {
    match signature.integer(6).filter(|_| signature.name == "aten::_scaled_mm") {
        Some(6) => Dtype::F32,
        Some(23..=26) => Dtype::F8,
        _ => Dtype::Bf16,
    }
}
