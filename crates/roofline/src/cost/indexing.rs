//! Embeddings, indexing, copies and concatenation.

use super::figures::{Cost, OperatorClass, aten_name};
use crate::signature::product;
use crate::{Input, Signature};

pub(super) fn cost(signature: &Signature) -> Option<Cost> {
    use OperatorClass::{Copy, Embedding};
    let name = aten_name(signature)?;
    let first = signature.inputs.first()?;
    let size = first.element_size()?;
    let tensor = |at| signature.tensor(at);
    // An index is 8 bytes wide unless the trace says that it is narrower.
    let index_bytes = |index: &Input| {
        index.bytes().filter(|_| index.dtype.is_some_and(|dtype| !dtype.is_float())).unwrap_or(index.elements() * 8.0)
    };
    // Rows that are picked more than once are read once.
    let pick = |picked: f64, index: &Input| Some((picked.min(first.elements()) + picked) * size + index_bytes(index));
    let (class, flops, bytes) = match name {
        "embedding" => (Embedding, 0.0, pick(tensor(1)?.elements() * *first.shape.get(1)? as f64, tensor(1)?)?),
        "index_select" => {
            let dimension = signature.integer(1).unwrap_or(0).checked_rem_euclid(first.shape.len() as i64)?;
            let row = first.elements() / first.shape[dimension as usize] as f64;
            (Embedding, 0.0, pick(tensor(2)?.elements() * row, tensor(2)?)?)
        }
        "gather" => (Embedding, 0.0, pick(tensor(2)?.elements(), tensor(2)?)?),
        "index" => {
            // How much a mask selects is not known, and neither is the dimension of a later index.
            let [index] = &signature.inputs.get(1)?.list[..] else { return None };
            let is_mask = signature.inputs[1].dtype.is_none_or(|dtype| dtype.size() == 1 || dtype.is_float());
            let picked = product(index) * product(first.shape.get(1..).filter(|_| !is_mask)?);
            (Embedding, 0.0, pick(picked, &signature.inputs[1])?)
        }
        "_embedding_bag" | "_embedding_bag_forward_only" => {
            let (row, indices) = (*first.shape.get(1)? as f64, tensor(1)?);
            let read = (indices.elements() * row).min(first.elements());
            (Embedding, indices.elements() * row, (read + tensor(2)?.elements() * row) * size + index_bytes(indices))
        }
        "embedding_dense_backward" => {
            let table = signature.integer(2)? as f64 * *first.shape.last()? as f64;
            let written = table.min(first.elements()) * size;
            (Embedding, first.elements(), first.bytes()? + written + index_bytes(tensor(1)?))
        }
        "scatter" | "scatter_" | "scatter_add" | "scatter_add_" | "scatter_reduce" | "scatter_reduce_" => {
            let index = tensor(2)?;
            let source = tensor(3).map_or(0.0, |_| index.elements());
            let written = index.elements().min(first.elements());
            (Embedding, index.elements(), (source + written) * size + index_bytes(index))
        }
        "index_add" | "index_add_" | "index_copy" | "index_copy_" => {
            let source = tensor(3)?;
            let written = source.elements().min(first.elements()) * size;
            (Embedding, source.elements(), source.bytes()? + written + index_bytes(tensor(2)?))
        }
        "index_put_" | "_index_put_impl_" => {
            let values = tensor(2).filter(|values| !values.shape.is_empty())?;
            (Embedding, 0.0, values.bytes()? + values.elements().min(first.elements()) * size)
        }
        "copy_" => (Copy, 0.0, first.elements() * size + tensor(1)?.bytes()?),
        "cat" | "_cat" | "stack" | "_chunk_cat" if !first.list.is_empty() => (Copy, 0.0, 2.0 * first.bytes()?),
        "clone" | "contiguous" | "flip" | "roll" | "split_with_sizes_copy" | "tril" | "triu" | "tril_" | "triu_" => {
            (Copy, 0.0, tensor(0)?.bytes()? + first.elements() * size)
        }
        "upsample_nearest1d"
        | "upsample_nearest2d"
        | "upsample_nearest3d"
        | "upsample_bilinear2d"
        | "upsample_bicubic2d"
        | "upsample_trilinear3d" => {
            let output = product(first.shape.get(..2)?) * product(&signature.integers(1)?);
            (Copy, 0.0, first.bytes()? + output * size)
        }
        "_local_scalar_dense" => (Copy, 0.0, size),
        _ => return None,
    };
    Some(Cost::vector(class, flops, bytes, first.dtype?))
}
