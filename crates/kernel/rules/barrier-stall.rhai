//! Warps spend much of their time waiting for each other at barriers
//!
//! At __syncthreads every warp of a block waits for the slowest. That is often a symptom: whatever makes one warp slow
//! shows here as the wait of all the others.
//!
//! Model: the fix removes three quarters of the barrier stalls, because some barriers must stay.

let waited = kernel.stall("barrier");
if waited < 0.2 {
    return;
}

#{
    message: `Warps wait at barriers for ${percent(waited)} of their time.`,
    fix: `Give the warps of a block equal work between barriers, and use fewer: do the last steps of a reduction with
        shuffles, use two buffers in turn, or use smaller blocks so that others can run meanwhile.`,
    evidence: [stall_metric("barrier"), "smsp__average_warp_latency_per_inst_issued.ratio"],
    stalls: #{ barrier: 0.25 },
    at: "stall:barrier",
    opcodes: `(BAR|bar\.|barrier).*`,
    causes: ["uncoalesced-global", "bank-conflicts", "fp64", "divergence", "atomic-contention", "local-memory", "small-grid"],
}
