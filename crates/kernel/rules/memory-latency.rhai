//! Warps wait for loads, and too few are in flight to keep memory busy
//!
//! A load from DRAM takes several hundred cycles. The bytes in flight, divided by that time, are the bandwidth that a
//! kernel gets.
//!
//! Model: the fix doubles the bytes that each thread has in flight, which halves the stall time and the number of
//! blocks.

let waited = kernel.stall("long_scoreboard");
if waited < 0.3 {
    return;
}

#{
    message: `Warps wait for data from memory for ${percent(waited)} of their time, while DRAM is at
        ${percent(kernel.roof("dram"))} of its peak.`,
    fix: `Have more bytes in flight: load 16 bytes a thread, as float4, give each thread several elements and load them
        all before the first is used, or prefetch the next tile. Avoid loads whose address comes from another load.`,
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
