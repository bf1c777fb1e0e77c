//! Warps wait for loads, and too few are in flight to keep memory busy
//!
//! A load from DRAM takes several hundred cycles. The bytes in flight, divided by that time, are the bandwidth that a
//! kernel gets. A kernel that loads by TMA is left out, as some of its warps do nothing but wait.
//!
//! Model: the fix doubles the bytes that each thread has in flight, which halves the stall time and the number of
//! blocks.

let waited = kernel.stall("long_scoreboard");
if waited < 0.3 || kernel.loads_by_tma {
    return;
}

let is_scalar = "elementwise_kernel<" in kernel.name && "vectorized_elementwise_kernel<" !in kernel.name
    && ("gpu_kernel_impl" in kernel.name || "unrolled_" in kernel.name);
let for_pytorch = if is_scalar {
    `PyTorch loads one element at a time here, as the tensors are not all contiguous and of one shape and dtype. Produce
        them in the dtype and layout in which they are used.`
};
#{
    message: `Warps wait for data from memory for ${percent(waited)} of their time, while DRAM is at
        ${percent(kernel.roof("dram"))} of its peak.`,
    fix: #{
        cuda: `Have more bytes in flight: load 16 bytes a thread, as float4, give each thread several elements and load
            them all before the first is used, or prefetch the next tile. Avoid loads whose address comes from another
            load.`,
        triton: `Have more bytes in flight: enlarge the tile or lower num_warps until a thread loads 16 bytes or more,
            and raise num_stages for a loop, with tl.range(..., num_stages=N) if it has no tl.dot.`,
        pytorch: for_pytorch,
    },
    evidence: [
        stall_metric("long_scoreboard"),
        "smsp__average_warp_latency_per_inst_issued.ratio",
        "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    ],
    roofs: #{ blocks: 0.5 },
    stalls: #{ long_scoreboard: 0.5 },
    at: "stall:long_scoreboard",
    opcodes: `(LDG|LDL|LD\.|TEX|TLD|ATOMG|ld\.global|ld\.local|tex\.|atom\.).*`,
    causes: [
        "uncoalesced-global", "divergence", "atomic-contention", "local-memory", "small-grid", "partial-warps",
        "tail-wave", "low-occupancy", "cache-misses", "imbalance",
    ],
}
