//! Shortens the `op_name` of an XLA operation to the names of the model's layers.

use crate::codes::pass;

/// Calls that compile or map a function. Their argument is the name of that function, and no layer.
const COMPILED_CALLS: [&str; 7] = ["jit", "pjit", "pmap", "xla_pmap", "xmap", "shard_map", "xla_computation"];

/// Scopes that JAX and TensorFlow add for control flow and differentiation.
const STRUCTURE: &str = "while body cond body_pred scan checkpoint remat remat2 rematted_computation closed_call core_call \
    pjit jit shard_map custom_jvp_call custom_vjp_call custom_vjp_call_jaxpr custom_lin gradient_tape gradients \
    StatefulPartitionedCall PartitionedCall";

/// JAX's common primitives. They tell the end of a whole name from the end of a scope.
const PRIMITIVES: &str = "abs add add_any all_gather all_to_all and argmax argmin broadcast_in_dim clamp concatenate \
    conv_general_dilated convert_element_type copy cos cumsum custom_call custom_partitioning div dot_general \
    dynamic_slice dynamic_update_slice eq erf erf_inv exp exp2 expm1 ffi_call floor gather ge gt integer_pow iota le log \
    log1p logistic lt max min mul ne neg not or pad pallas_call pmax pow ppermute psum psum_scatter ragged_dot \
    random_bits reduce_and reduce_max reduce_min reduce_or reduce_precision reduce_prod reduce_scatter reduce_sum \
    reduce_window_max reduce_window_sum rem reshape rev round rsqrt scatter scatter-add select_and_scatter_add select_n \
    sharding_constraint sign sin slice sort split sqrt square squeeze sub tanh threefry2x32 top_k transpose xor";

/// What an `op_name` such as `jit(step)/transpose(jvp(Net))/attn0/query/dot_general` says of its operation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct XlaOpName {
    /// The layers from the model down, such as `Net.attn0.query`. It is empty outside any layer.
    pub scope: String,
    /// The framework's own operation, such as `dot_general`.
    pub primitive: Option<String>,
    /// A code of `operator.pass`. Only a function that is differentiated has one.
    pub pass: Option<u32>,
}

impl XlaOpName {
    /// Parses the name of one operation, as in HLO metadata. Its last part is the primitive.
    pub fn of_operation(op_name: &str) -> Self {
        Self::parse(op_name, |_| true)
    }

    /// Parses the `name` of an XLA thunk or kernel. For a fusion that is the common prefix of the fused operations, so its
    /// last part may be a layer.
    pub fn of_prefix(name: &str) -> Self {
        Self::parse(name, |last| is_in(PRIMITIVES, last))
    }

    fn parse(op_name: &str, is_primitive: impl Fn(&str) -> bool) -> Self {
        let (mut layers, mut pass, mut primitive) = (Vec::<&str>::new(), None, None);
        // How many brackets are open whose content is no layer.
        let mut skipped = 0_usize;
        // XLA joins the names of merged operations with semicolons.
        let op_name = op_name.split(';').next().unwrap_or_default();
        for piece in op_name.split_inclusive(['/', '(', ')', '[', ']']) {
            let word = piece.trim_end_matches(['/', '(', ')', '[', ']']);
            let mark = piece[word.len()..].chars().next();
            if skipped > 0 {
                skipped = skipped + usize::from(matches!(mark, Some('(' | '[')))
                    - usize::from(matches!(mark, Some(')' | ']')));
            } else if mark == Some('(') {
                skipped = usize::from(COMPILED_CALLS.contains(&word));
                match word {
                    "transpose" => pass = Some(pass::BACKWARD),
                    "jvp" => pass = pass.or(Some(pass::FORWARD)),
                    _ => {}
                }
            } else if matches!(mark, None | Some('[')) && !word.is_empty() && is_primitive(word) {
                primitive = Some(word.to_owned());
                break;
            } else {
                skipped = usize::from(mark == Some('['));
                if matches!(word, "gradient_tape" | "gradients") {
                    pass = Some(pass::BACKWARD);
                }
                // Flax names a method other than `__call__` as `layer.method`, inside the scope of the layer or alone.
                let method_of =
                    word.split_once('.').filter(|(_, method)| !method.starts_with(|c: char| c.is_ascii_digit()));
                let layer = method_of.map_or(word, |(layer, _)| layer);
                let is_structure = is_in(STRUCTURE, layer) || layer.starts_with("branch_") && layer.ends_with("_fun");
                let is_repeat = method_of.is_some() && layers.last() == Some(&layer);
                // An einsum makes a scope of its subscripts.
                if !(layer.is_empty() || is_structure || is_repeat || word.contains("->")) {
                    layers.push(layer);
                }
            }
        }
        Self { scope: layers.join("."), primitive, pass }
    }
}

fn is_in(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codes::pass::{BACKWARD, FORWARD};

    #[test]
    fn only_layers_are_left_of_a_name() {
        for (name, scope, primitive, pass) in [
            ("jit(step)/jit(main)/jvp(Net)/attn0/query/dot_general", "Net.attn0.query", "dot_general", Some(FORWARD)),
            ("jit(step)/transpose(jvp(Net))/up1/transpose", "Net.up1", "transpose", Some(BACKWARD)),
            (
                "jit(f)/transpose(jvp(Net/head))/dot_general[dims=(((1,), (0,)))]",
                "Net.head",
                "dot_general",
                Some(BACKWARD),
            ),
            ("jit(f)/Net/attn/...qhd,...khd->...hqk/dot_general", "Net.attn", "dot_general", None),
            (
                "pjit(f)/vmap(Net.loss)/Net.encode/while/body/checkpoint/mlp/mlp.up/jit(relu)/max",
                "Net.mlp",
                "max",
                None,
            ),
            ("jit(f)/jvp(jit(take))/gather;jit(f)/Other/add", "", "gather", Some(FORWARD)),
            ("gradient_tape/sequential/dense_1/MatMul", "sequential.dense_1", "MatMul", Some(BACKWARD)),
        ] {
            let expected = XlaOpName { scope: scope.into(), primitive: Some(primitive.into()), pass };
            assert_eq!(XlaOpName::of_operation(name), expected, "{name}");
        }
    }

    #[test]
    fn a_prefix_may_end_in_a_layer() {
        assert_eq!(XlaOpName::of_prefix("jit(f)/Net/head").scope, "Net.head");
        assert_eq!(XlaOpName::of_prefix("jit(f)/Net/head/dot_general").scope, "Net.head");
        assert_eq!(XlaOpName::of_prefix("jit(f)/jit(main)"), XlaOpName::default());
    }
}
