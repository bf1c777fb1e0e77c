//! What looks like a matrix product runs without the tensor cores
//!
//! Counters cannot show what a kernel computes, so this rule looks for the signs of a matrix product: multiply-adds are
//! a large share of the instructions, there are many of them per DRAM byte, their operands are loaded repeatedly, and
//! there are hardly any special functions.
//!
//! Model: the instructions and the traffic in L1 fall to a third. That is what a plain WMMA kernel gains; a tuned
//! library gains several times more.

if kernel.roof("tensor") > 0.01 {
    return;
}
let rate = |op| `smsp__sass_thread_inst_executed_op_${op}_pred_on.sum.per_cycle_elapsed`;
let evidence = ["ffma", "hfma"].map(rate);
let products = (kernel[evidence[0]] + (kernel.get(evidence[1]) ?? 0.0)) * kernel.cycles;
let all = kernel["smsp__inst_executed.sum"] * kernel["smsp__thread_inst_executed_pred_on_per_inst_executed.ratio"];
let loads = 32.0 * (
    kernel["l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"] + kernel["l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum"]
);
let bytes = max(kernel.dram_bytes("read") + kernel.dram_bytes("write"), 1.0);
let is_product = share(products, all) > 0.15
    && products > 16.0 * bytes
    && products < 32.0 * loads
    && loads > 8.0 * kernel["launch__thread_count"]
    && kernel.roof("xu") < 0.25 * kernel.roof("fma");
if !is_product {
    return;
}

let for_caller = if kernel.owner == "xla" {
    `Allow TF32, with jax.default_matmul_precision("tensorfloat32"), or compute in BF16 or FP16.`
} else if kernel.owner == "cudnn" {
    `Allow TF32, with torch.backends.cudnn.allow_tf32, or compute in BF16 or FP16. Use channel counts that are multiples
        of 8.`
} else if kernel.owner in ["cublas", "cutlass", "inductor"] {
    `Allow TF32, with torch.set_float32_matmul_precision("high") or CUBLAS_TF32_TENSOR_OP_MATH, or compute in BF16 or
        FP16.`
};
let left = 1.0 / 3.0;
#{
    message: `${percent(share(products, all))} of the instructions are multiply-adds on data that is used many times,
        and the tensor cores are idle.`,
    fix: #{
        cuda: `If this is a matrix product or a convolution, call cuBLAS, cuDNN or CUTLASS, or use tl.dot or WMMA, with
            TF32, FP16 or BF16 inputs.`,
        triton: `If this is a matrix product, use tl.dot with tiles of at least 16 in each dimension, on FP16 or BF16
            inputs or with input_precision="tf32".`,
        library: for_caller,
    },
    evidence: evidence + ["sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"],
    roofs: #{ sm: left, l1: left, l2: left },
    at: "executed",
    opcodes: `(FFMA|HFMA2|fma\.).*`,
    causes: ["uncoalesced-global", "bank-conflicts", "divergence", "local-memory", "partial-warps", "low-occupancy"],
}
