//! Many threads of a warp do atomics on the same few addresses
//!
//! Atomics on one address run one after another: those on global memory in the one slice of L2 that holds it, at about
//! three cycles each, and those on shared memory as extra wavefronts. The GPU as a whole looks idle meanwhile.
//!
//! Model: the time that the busiest L2 slice works beyond the average is time spent queuing. Combining a warp's values
//! first divides it by the sectors per request. In shared memory, the fix removes the bank conflicts of atomics.
//! Contention that remains at one atomic per warp is reported by the imbalance rule.

let requests = 0.0;
let sectors = 0.0;
let evidence = [];
for op in ["red", "atom"] {
    let names = [
        `l1tex__t_requests_pipe_lsu_mem_global_op_${op}.sum`,
        `l1tex__t_sectors_pipe_lsu_mem_global_op_${op}.sum`,
    ];
    requests += kernel[names[0]];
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
let in_global = queue * (1.0 - share(requests, sectors));
if max(in_global, in_shared) < 0.05 {
    return;
}

let finding = #{
    fix: `Combine first, and let one thread do the atomic: reduce in the warp with __shfl_down_sync, or keep a copy of
        the counters for each warp or block in shared memory and add it once at the end.`,
    at: "executed",
};
finding + if in_global >= in_shared {
    let left = share(requests, sectors);
    #{
        message: `A warp's atomic becomes ${number(1.0 / left)} operations in L2, and they queue in a few of its slices
            for ${percent(queue)} of the time.`,
        evidence: evidence + unit,
        time: 1.0 - in_global,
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
