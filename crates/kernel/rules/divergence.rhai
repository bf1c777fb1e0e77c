//! The threads of a warp take different paths
//!
//! A warp executes each path that any of its threads takes, while the other threads idle. Threads that are predicated
//! off count as idle. Lanes that are empty because of the block size are reported by the partial-warps rule.
//!
//! Model: the instruction count shrinks to the fraction of threads that were active, as if all threads of each warp
//! took one path. The stalls that come with each instruction shrink likewise. Threads can seldom be sorted perfectly,
//! and the few long-running warps hide latency less well, so 3% of the loss is assumed to remain.

let threads = kernel["launch__block_size"];
let lanes = threads / ceiling(threads / 32.0);
let metric = "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio";
let working = share(kernel[metric], lanes);
if working > 0.8 || working == 0.0 {
    return;
}

let left = working + 0.03 * (1.0 - working);
#{
    message: `On average ${number(kernel[metric])} of a warp's ${number(lanes)} threads work on an instruction.`,
    fix: #{
        cuda: `Give the threads of a warp the same path and the same number of trips: branch on the warp's index and not
            the lane's, sort the work by kind or by size, or let a whole warp share one long item.`,
        triton: `Masked lanes idle. Choose a tile size that is nearer the real size, or loop over smaller tiles, and
            lower num_warps if the tile has fewer elements than the program has threads.`,
    },
    evidence: [metric, "smsp__thread_inst_executed_per_inst_executed.ratio"],
    roofs: #{ sm: left, l1: left },
    stalls: #{ wait: left, selected: left, not_selected: left, branch_resolving: left, no_instruction: left },
    at: "idle_lanes",
}
