//! Scaled dot-product attention in PyTorch's backends and in the `flash_attn` package.

use super::figures::{Cost, OperatorClass, total_bytes};
use crate::signature::product;
use crate::{Dtype, Signature};

/// The sizes of one call of attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionShape {
    pub batch: i64,
    pub heads: i64,
    /// Fewer than `heads` in grouped-query attention.
    pub key_heads: i64,
    pub query_length: i64,
    pub key_length: i64,
    pub head_size: i64,
    pub value_size: i64,
    pub is_causal: bool,
    pub is_backward: bool,
    pub dtype: Dtype,
    /// A causal mask ends at the last key, as in FlashAttention, and does not begin at the first, as in PyTorch's API.
    is_aligned_to_end: bool,
    /// How many keys before its own a query sees, under a sliding window.
    window: Option<i64>,
}

/// The order of the dimensions of queries, keys and values.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    HeadsFirst,
    SequenceFirst,
}

impl AttentionShape {
    /// It is `None` for other operators, and for packed sequences, whose lengths the shapes do not give.
    pub fn of(signature: &Signature) -> Option<Self> {
        use Layout::{HeadsFirst, SequenceFirst};
        // The positions of the causal flag, of the lengths of packed sequences, and of the window's size.
        let (layout, causal, packing, window) = match signature.name.as_str() {
            "aten::scaled_dot_product_attention" | "aten::_scaled_dot_product_attention_math" => {
                (HeadsFirst, 5, None, None)
            }
            "aten::_scaled_dot_product_flash_attention" => (HeadsFirst, 4, None, None),
            "aten::_scaled_dot_product_flash_attention_backward" => (HeadsFirst, 11, None, None),
            "aten::_scaled_dot_product_efficient_attention" => (HeadsFirst, 6, None, None),
            "aten::_scaled_dot_product_efficient_attention_backward" => (HeadsFirst, 11, None, None),
            // PyTorch 2.4 gives cuDNN no bias.
            "aten::_scaled_dot_product_cudnn_attention" if signature.inputs.len() == 7 => (HeadsFirst, 4, None, None),
            "aten::_scaled_dot_product_cudnn_attention_backward" if signature.inputs.len() == 15 => {
                (HeadsFirst, 11, None, None)
            }
            "aten::_scaled_dot_product_cudnn_attention" => (HeadsFirst, 6, None, None),
            "aten::_scaled_dot_product_cudnn_attention_backward" => (HeadsFirst, 14, None, None),
            "aten::_cudnn_attention_forward" => (HeadsFirst, 10, Some(4), None),
            "aten::_cudnn_attention_backward" => (HeadsFirst, 14, Some(9), None),
            "aten::_flash_attention_forward" => (SequenceFirst, 8, Some(3), Some(11)),
            "aten::_flash_attention_backward" => (SequenceFirst, 11, Some(6), Some(15)),
            "aten::_efficient_attention_forward" => (SequenceFirst, 9, Some(4), None),
            "aten::_efficient_attention_backward" => (SequenceFirst, 14, Some(6), None),
            "flash_attn::_flash_attn_forward" => (SequenceFirst, 5, None, Some(6)),
            "flash_attn::_flash_attn_backward" => (SequenceFirst, 11, None, Some(12)),
            _ => return None,
        };
        if packing.and_then(|at| signature.tensor(at)).is_some_and(|lengths| lengths.elements() > 1.0) {
            return None;
        }
        let is_backward = signature.name.ends_with("backward");
        let sizes = |at: usize| match (&signature.tensor(at + usize::from(is_backward))?.shape[..], layout) {
            (&[batch, length, heads, size], SequenceFirst) => Some([batch, heads, length, size]),
            ([batch @ .., heads, length, size], HeadsFirst) => Some([product(batch) as i64, *heads, *length, *size]),
            _ => None,
        };
        let ([batch, heads, query_length, head_size], [_, key_heads, key_length, _]) = (sizes(0)?, sizes(1)?);
        // Without the flag, the FLOPs could be wrong by half. One query sees all keys in either case.
        let mask = signature.integer(causal).or((query_length == 1).then_some(0))?;
        Some(Self {
            batch,
            heads,
            key_heads,
            query_length,
            key_length,
            head_size,
            value_size: sizes(2)?[3],
            is_causal: mask != 0,
            is_backward,
            dtype: signature.tensor(0)?.dtype?,
            is_aligned_to_end: window.is_some() || mask == 2,
            window: window.and_then(|at| signature.integer(at)).filter(|size| *size >= 0),
        })
    }

    /// How many pairs of a query and a key are not masked, in one head.
    fn pairs(&self) -> f64 {
        let (queries, keys) = (self.query_length as f64, self.key_length as f64);
        if !self.is_causal {
            return queries * keys;
        }
        // Query `i`, from 1, sees `offset + i` keys, or as many as there are or as the window holds.
        let offset = if self.is_aligned_to_end { keys - queries } else { 0.0 };
        let limit = self.window.map_or(keys, |size| keys.min(size as f64 + 1.0));
        let sum_up_to = |last: f64| {
            let rising = last.clamp(0.0, limit);
            rising * (rising + 1.0) / 2.0 + (last - limit).max(0.0) * limit
        };
        sum_up_to(offset + queries) - sum_up_to(offset)
    }
}

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    let shape = AttentionShape::of(signature)?;
    let per_pair = |size: i64| 2.0 * product(&[shape.batch, shape.heads, size]) * shape.pairs();
    let (scores, weighted_sum) = (per_pair(shape.head_size), per_pair(shape.value_size));
    let first = usize::from(shape.is_backward);
    let inputs = total_bytes(signature.inputs.get(first..first + 3)?)?;
    let output = product(&[shape.batch, shape.heads, shape.query_length, shape.value_size, shape.dtype.size().into()]);
    let forward = Cost::matrix(OperatorClass::Attention, scores + weighted_sum, inputs + output, shape.dtype);
    if !shape.is_backward {
        return Some(forward);
    }
    // Each of the two products has two gradients, and the scores are computed again. It reads the inputs, the output
    // and its gradient, and writes the gradients of the inputs.
    let model_flops = 2.0 * forward.flops;
    Some(Cost { flops: model_flops + scores, bytes: 2.0 * forward.bytes, model_flops, ..forward })
}
