//! Registers, shared memory, barriers or the block's size leave room for few warps on an SM
//!
//! An SM hides latency by running other warps while one is stalled. With few resident warps, it often has none to run.
//! A kernel with a pipeline of asynchronous copies hides latency without them, and is left out.
//!
//! Model: stall time shrinks in proportion to the warps that could be added, as far as the grid has blocks for them.
//! Time spent queuing for a busy unit stays the same.

let metric = "sm__maximum_warps_per_active_cycle_pct";
let known = kernel.occupancy;
let occupancy = (kernel.get(metric) ?? known.percent ?? kernel[metric]) / 100.0;
let waves = kernel["launch__waves_per_multiprocessor"];
if occupancy > 0.5 || occupancy == 0.0 || waves <= 1.0 || kernel.is_pipelined {
    return;
}

let fixes = #{
    "registers": "Use fewer registers, with __launch_bounds__ or maxnreg, as long as none spill",
    "shared memory": "Use less shared memory for each block, or more threads for the same amount",
    "barriers": "Use fewer named barriers",
    "block size": "Use larger blocks",
};
let triton_fixes = #{
    "registers": "Use smaller tiles or raise num_warps, so that each thread holds less",
    "shared memory": "Lower num_stages, use smaller tiles, or raise num_warps",
    "block size": "Raise num_warps, and the tile size with it",
};
let limit = if known.limiter == () { "" } else { `, because of its ${known.limiter}` };
let step = if known.step == () { "" } else { `: ${known.step}` };
#{
    message: `An SM holds only ${percent(occupancy)} of the warps that it could${limit}.`,
    fix: #{
        cuda: `${fixes[known.limiter ?? ""] ?? "Ask less of an SM for each block"}${step}. gpuscope occupancy shows each
            step.`,
        triton: `${triton_fixes[known.limiter ?? ""] ?? "Use smaller tiles"}${step}.`,
    },
    evidence: [metric] + ["registers", "shared_mem", "warps", "blocks"].map(|of| `launch__occupancy_limit_${of}`),
    roofs: #{ blocks: if known.limiter == "block size" { share(kernel["launch__block_size"], 256.0) } else { 1.0 } },
    time: 1.0 - kernel.waiting * (1.0 - max(occupancy, 1.0 / waves)),
    causes: ["partial-warps"],
}
