//! The cost of an operator, and what the formulas of all families share.

use crate::{Dtype, Input, Signature};

/// The family of an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperatorClass {
    /// `batch` products of an `m` by `k` and a `k` by `n` matrix.
    MatrixProduct {
        batch: i64,
        m: i64,
        n: i64,
        k: i64,
    },
    Convolution,
    /// [`AttentionShape::of`] gives its sizes.
    Attention,
    Norm,
    Softmax,
    Reduction,
    Elementwise,
    /// An embedding, or other indexing.
    Embedding,
    Copy,
    Optimizer,
    /// An operator with a formula of the user's.
    Custom,
}

impl OperatorClass {
    pub fn label(self) -> &'static str {
        match self {
            Self::MatrixProduct { .. } => "matrix product",
            Self::Convolution => "convolution",
            Self::Attention => "attention",
            Self::Norm => "norm",
            Self::Softmax => "softmax",
            Self::Reduction => "reduction",
            Self::Elementwise => "elementwise",
            Self::Embedding => "indexing",
            Self::Copy => "copy",
            Self::Optimizer => "optimizer",
            Self::Custom => "custom",
        }
    }
}

/// The least work of one call of an operator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    pub class: OperatorClass,
    pub flops: f64,
    pub bytes: f64,
    /// The type that it computes in.
    pub dtype: Dtype,
    /// The FLOPs that count towards the model FLOPs utilization: those of products of matrices, without any that a
    /// backward kernel computes again. It is zero for operators that tensor cores cannot run.
    pub model_flops: f64,
}

impl Cost {
    /// The cost of an operator that tensor cores cannot run.
    pub(super) fn vector(class: OperatorClass, flops: f64, bytes: f64, dtype: Dtype) -> Self {
        Self { class, flops, bytes, dtype, model_flops: 0.0 }
    }

    /// The cost of an operator that is made of products of matrices.
    pub(super) fn matrix(class: OperatorClass, flops: f64, bytes: f64, dtype: Dtype) -> Self {
        Self { class, flops, bytes, dtype, model_flops: flops }
    }

    /// Whether tensor cores can run the operator, given a type that they support.
    pub fn suits_tensor_cores(&self) -> bool {
        self.model_flops > 0.0
    }
}

/// The name of one of PyTorch's own operators, without its namespace.
pub(super) fn aten_name(signature: &Signature) -> Option<&str> {
    signature.name.strip_prefix("aten::")
}

pub(super) fn total_bytes<'i>(inputs: impl IntoIterator<Item = &'i Input>) -> Option<f64> {
    inputs.into_iter().map(Input::bytes).sum()
}
