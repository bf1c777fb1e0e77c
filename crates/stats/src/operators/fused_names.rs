//! Lists the operators that a compiled kernel fuses.

use serde_json::Value;

/// The operators in Inductor's names that have an underscore inside, without any `_backward` at their end.
const COMPOUND_NAMES: &str = "_adaptive_avg_pool2d _fused_rms_norm _log_softmax _log_softmax_backward_data \
    _native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training _safe_softmax \
    _scaled_dot_product_cudnn_attention _scaled_dot_product_efficient_attention _scaled_dot_product_flash_attention \
    _scaled_mm _softmax_backward_data _to_copy _unsafe_index _unsafe_view as_strided avg_pool2d bitwise_and bitwise_not \
    bitwise_or clamp_max clamp_min constant_pad_nd convert_element_type embedding_dense floor_divide full_like \
    index_add index_put index_select leaky_relu lift_fresh linalg_vector_norm logical_and logical_not logical_or \
    masked_fill max_pool2d_with_indices mse_loss native_batch_norm native_dropout native_group_norm native_layer_norm \
    new_ones new_zeros nll_loss nll_loss_forward ones_like prepare_softmax_online rand_like scalar_tensor scatter_add \
    select_scatter slice_scatter split_with_sizes var_mean zeros_like";

/// The operators that a call fuses: those that its details list, or else those in the name of an Inductor kernel.
pub fn fused_operators(name: &str, details: Option<&str>) -> Vec<String> {
    let stated = || -> Option<Vec<String>> {
        let details: Value = serde_json::from_str(details?).ok()?;
        details.get("fused")?.as_array()?.iter().map(|name| name.as_str().map(str::to_owned)).collect()
    };
    let named = || Some(split(without_number(name).strip_prefix("triton_")?.split_once("_fused_")?.1));
    stated().or_else(named).unwrap_or_default()
}

/// A name without the number that Inductor or XLA puts at its end, which changes from one compilation to the next.
pub fn without_number(name: &str) -> &str {
    let separator = if name.starts_with("triton_") { '_' } else { '.' };
    let numbered = name.rsplit_once(separator).filter(|(_, number)| number.parse::<u32>().is_ok());
    numbered.map_or(name, |(stem, _)| stem)
}

/// Splits names that are joined with underscores, as in `add_native_layer_norm_backward__to_copy`.
fn split(mut rest: &str) -> Vec<String> {
    let mut names = Vec::new();
    while !rest.is_empty() {
        let ends_at = |end: usize| rest.get(end..).is_some_and(|after| after.is_empty() || after.starts_with('_'));
        let compounds = COMPOUND_NAMES.split(' ').filter(|name| rest.starts_with(name) && ends_at(name.len()));
        let word = || rest.match_indices('_').map(|(at, _)| at).find(|at| *at > 0).unwrap_or(rest.len());
        let mut end = compounds.map(str::len).max().unwrap_or_else(word);
        if rest[end..].starts_with("_backward") && ends_at(end + "_backward".len()) {
            end += "_backward".len();
        }
        names.push(rest[..end].to_owned());
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_of_an_inductor_kernel_splits_into_its_operators() {
        let name =
            "triton_red_fused__to_copy__softmax_add_native_layer_norm_native_layer_norm_backward_tanh_backward_12";
        let expected =
            ["_to_copy", "_softmax", "add", "native_layer_norm", "native_layer_norm_backward", "tanh_backward"];
        assert_eq!(fused_operators(name, None), expected);
        assert_eq!(fused_operators("triton_poi_fused_3", None), [""; 0]);
        assert_eq!(fused_operators(name, Some(r#"{"fused":["aten.add"]}"#)), ["aten.add"]);
    }
}
