//! Warps spend much of their time waiting for each other at barriers
//!
//! At __syncthreads every warp of a block waits for the slowest. That is often a symptom: whatever makes one warp slow
//! shows here as the wait of all the others.
//!
//! Model: some barriers must stay, and a kernel with balanced work still waits at them for up to a fifth of its time.
//! The fix removes the wait beyond that. A kernel that loads by TMA is left out, as its warps wait for each other by
//! design.

let waited = kernel.stall("barrier");
let balanced = 0.2;
if waited <= balanced || kernel.loads_by_tma {
    return;
}

#{
    message: `Warps wait at barriers for ${percent(waited)} of their time.`,
    fix: #{
        cuda: `Give the warps of a block equal work between barriers, and use fewer: do the last steps of a reduction
            with shuffles, use two buffers in turn, or use smaller blocks so that others can run meanwhile.`,
        triton: `Triton puts a barrier at each reduction across warps and each step of a loop over tiles. Lower
            num_warps, take longer steps with a larger tile, or accumulate elementwise in the loop and reduce once after
            it.`,
    },
    evidence: [stall_metric("barrier"), "smsp__average_warp_latency_per_inst_issued.ratio"],
    stalls: #{ barrier: (1.0 - waited) * balanced / (1.0 - balanced) / waited },
    at: "stall:barrier",
    opcodes: `(BAR|bar\.|barrier).*`,
    causes: ["uncoalesced-global", "bank-conflicts", "fp64", "divergence", "atomic-contention", "local-memory", "small-grid"],
}
