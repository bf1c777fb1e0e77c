//! Reads operators from the names of NVTX ranges: those of PyTorch's `emit_nvtx`, and those of XLA.

/// What the name of a range says of its operator.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct RangeOperator<'t> {
    pub name: &'t str,
    pub sequence: Option<i64>,
    /// The shapes of the inputs, as JSON.
    pub shapes: Option<&'t str>,
    /// The scope in JAX, such as `jit(step)/jvp(Mlp)/Dense_0/dot_general`.
    pub scope: Option<&'t str>,
}

/// The operator that a range stands for, if any.
pub(super) fn parse(text: &str) -> Option<RangeOperator<'_>> {
    match text.strip_prefix("Thunk:#") {
        Some(fields) => xla_thunk(fields.trim_end_matches('#')),
        None => emit_nvtx(text),
    }
}

/// Reads a name such as `aten::mm, seq = 7, op_id = 12, sizes = [[4, 8], [8, 2]], input_op_ids = [(3,0), (5,0)]`.
fn emit_nvtx(text: &str) -> Option<RangeOperator<'_>> {
    let name = &text[..[", seq = ", ", op_id = ", ", sizes = "].iter().filter_map(|key| text.find(key)).min()?];
    let field = |key: &str| text[name.len()..].split_once(key).map(|(_, rest)| rest);
    let sequence = field(", seq = ").and_then(|rest| rest.split(',').next()?.trim().parse().ok());
    let shapes = field(", sizes = ").map(|rest| rest.split(", input_op_ids").next().unwrap_or(rest));
    // The ranges of `record_function` get the same fields, and are no operators.
    let is_operator = sequence.is_some()
        || (name.contains("::") && !name.contains(' ') && !name.starts_with("FSDP::"))
        || ["autograd::engine::", "triton_", "record_param_comms"].iter().any(|start| name.starts_with(start));
    is_operator.then_some(RangeOperator { name, sequence, shapes, scope: None })
}

/// Reads fields such as `name=jit(step)/Dense_0/dot_general,hlo_op=gemm_fusion_dot.3`.
fn xla_thunk(fields: &str) -> Option<RangeOperator<'_>> {
    let (before, after) = fields.rsplit_once("hlo_op=")?;
    let scope = before.strip_prefix("name=").map(|scope| scope.trim_end_matches(',')).filter(|scope| !scope.is_empty());
    Some(RangeOperator { name: after.split(',').next()?, scope, ..RangeOperator::default() })
}
