//! Many threads of a warp do atomics on the same few addresses
//!
//! Atomics on one address run one after another: those on global memory in the one slice of L2 that holds it, at about
//! three cycles each, and those on shared memory as extra wavefronts. The GPU as a whole looks idle meanwhile.
//!
//! Model: the time that the busiest L2 slice works beyond the average is time spent queuing. Combining values first,
//! across the lanes of a warp and the trips of its loops, leaves one operation for each warp of the grid. Those come
//! after the kernel's loads, so their time adds to that of DRAM. In shared memory, the fix removes the bank conflicts
//! of atomics. Contention that remains at one atomic per warp is reported by the imbalance rule.

let sectors = 0.0;
let evidence = [];
for op in ["red", "atom"] {
    let names = [
        `l1tex__t_requests_pipe_lsu_mem_global_op_${op}.sum`,
        `l1tex__t_sectors_pipe_lsu_mem_global_op_${op}.sum`,
    ];
    sectors += kernel[names[1]];
    evidence += names;
}
let unit = ["max", "avg"].map(|slice| `lts__d_atomic_input_cycles_active.${slice}.pct_of_peak_sustained_elapsed`);
let queue = if sectors == 0.0 {
    0.0
} else if kernel.get(unit[0]) != () {
    share(3.0 * (kernel[unit[0]] - kernel[unit[1]]), 100.0)
} else {
    let uneven = share(kernel["lts__cycles_active.max"] - kernel["lts__cycles_active.avg"], kernel.l2_cycles);
    uneven * share(sectors, kernel["lts__t_sectors.sum"])
};
let conflicts = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_atom.sum";
let in_shared = (kernel.get(conflicts) ?? 0.0) / (kernel.sms * kernel.cycles);
let left = share(kernel["launch__thread_count"] / 32.0, sectors);
let in_global = queue * (1.0 - left);
if max(in_global, in_shared) < 0.05 {
    return;
}

let finding = #{
    fix: #{
        cuda: `Combine first, and let one thread do the atomic: reduce in the warp with __shfl_down_sync, or keep a copy
            of the counters for each warp or block in shared memory and add it once at the end.`,
        triton: `Reduce each tile with tl.sum or tl.histogram before tl.atomic_add, and give each program a larger tile.
            Or store a partial result for each program, and add those up in a second kernel.`,
        library: `Many elements go to the same few indices. Where the call is a scatter or index_add into a few rows,
            sum by segment or by a matrix product with one-hot rows; or scatter into several copies of the output, and
            add those up.`,
    },
    at: "executed",
};
finding + if in_global >= in_shared {
    #{
        message: `A warp's atomics become ${number(1.0 / left)} operations in L2, and they queue in a few of its slices
            for ${percent(queue)} of the time.`,
        evidence: evidence + unit,
        time: max(1.0 - queue, kernel.roof("dram")) + queue * left,
        roofs: #{ l2: 1.0 - (1.0 - left) * share(sectors, kernel.get("lts__t_sectors.sum") ?? sectors) },
        opcodes: `(REDG?|ATOMG?)(\..*)?|(red|atom)\..*`,
    }
} else {
    #{
        message: `Atomics on the same words of shared memory keep it busy for ${percent(in_shared)} of the time.`,
        evidence: [conflicts, "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum"],
        roofs: #{ l1: 1.0 - share(in_shared, kernel.roof("l1")) },
        opcodes: `ATOMS.*|(red|atom)\..*shared.*`,
    }
}
