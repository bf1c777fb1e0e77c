//! The block's size is no multiple of 32, so its last warp is partly empty
//!
//! An instruction costs the same whether a warp has 32 threads or one.
//!
//! Model: full warps would do the work in fewer instructions and requests, by the share of lanes that hold a thread.

let threads = kernel["launch__block_size"];
let warps = ceiling(threads / 32.0);
let filled = share(threads, 32.0 * warps);
if filled == 1.0 || filled == 0.0 {
    return;
}

#{
    message: `A block has ${number(threads)} threads, which fill ${percent(filled)} of the lanes of its warps.`,
    fix: #{
        cuda: `Make the block a multiple of 32 threads, such as 256 or 32x8.`,
    },
    evidence: ["launch__block_size", "smsp__thread_inst_executed_per_inst_executed.ratio"],
    roofs: #{ sm: filled, l1: filled, l2: filled, blocks: threads / max(256.0, 32.0 * warps) },
    time: filled,
}
