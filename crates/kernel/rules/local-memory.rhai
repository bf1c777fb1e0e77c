//! Threads keep data in local memory, which is as far away as global memory
//!
//! An array is placed in local memory when it is indexed by a value that is unknown at compile time. Other variables
//! are spilled there when the registers run out.
//!
//! Model: the fix removes the local memory requests and their share of the L1 sectors. L2 and DRAM then move at most
//! the sectors of global memory. A spill is one instruction. An access to an indexed array takes up to four, with its
//! address and its loop's counter and branch, and unrolling removes them all.

let local = 0.0;
let local_requests = 0.0;
let other = 0.0;
let other_requests = 0.0;
let evidence = [];
for op in ["ld", "st"] {
    let names = [`l1tex__t_requests_pipe_lsu_mem_local_op_${op}.sum`, `l1tex__t_sectors_pipe_lsu_mem_local_op_${op}.sum`];
    local_requests += kernel[names[0]];
    local += kernel[names[1]];
    other_requests += kernel[`l1tex__t_requests_pipe_lsu_mem_global_op_${op}.sum`];
    other += kernel[`l1tex__t_sectors_pipe_lsu_mem_global_op_${op}.sum`];
    evidence += names;
}
let own = share(local, local + other);
if own < 0.05 {
    return;
}

let left_of = |sectors| max(1.0 - share(local, sectors), share(other, sectors));
let l2 = left_of.call(kernel["lts__t_sectors_srcunit_tex_op_read.sum"] + kernel["lts__t_sectors_srcunit_tex_op_write.sum"]);
let dram = left_of.call((kernel.dram_bytes("read") + kernel.dram_bytes("write")) / 32.0);
let slots = kernel.sms * kernel.cycles;
let in_shared = kernel["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"];
// Triton has no arrays, and a kernel at the limit of 255 registers has run out of them.
let must_spill = kernel.owner == "triton" || kernel.get("launch__registers_per_thread") == 255.0;
let assumed = if must_spill { local_requests } else { 0.0 };
let spills = share(kernel.get("derived__local_spilling_requests") ?? assumed, local_requests);

// An SM issues 4 instructions in a cycle.
let issued = 4.0 * slots * kernel.roof("issue");
let rate = kernel.get("smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.per_cycle_elapsed") ?? 0.0;
let products = rate * kernel.cycles / 32.0;
let removed = min(local_requests * (4.0 - 3.0 * spills), issued - products - other_requests - in_shared);
let instructions = 1.0 - share(removed, issued);
let indexing = if spills > 0.5 { 1.0 } else { instructions };
let for_arrays = `Index small arrays only with constants, so that they stay in registers: unroll the loops that walk
    them, or move them to shared memory.`;
let for_spills = `Keep fewer values alive at once, or allow more registers with __launch_bounds__ or maxnreg.`;
#{
    message: `${percent(own)} of the sectors that threads read and write are in local memory.
        ${if spills > 0.5 { "Most of those requests are spilled registers." } else { "" }}`,
    fix: #{
        cuda: if spills > 0.5 { for_spills } else { `${for_arrays} If ptxas -v reports spills: ${for_spills}` },
        triton: "The tiles do not fit in the registers. Raise num_warps, or loop over smaller tiles.",
    },
    evidence: evidence + ["launch__registers_per_thread", "derived__local_spilling_requests"],
    roofs: #{
        issue: instructions,
        alu: indexing,
        control: indexing,
        fma: max(indexing, share(products, 4.0 * slots * kernel.roof("fma"))),
        lsu: 1.0 - share(local_requests, local_requests + other_requests + in_shared),
        l1: 1.0 - own * (1.0 - share(in_shared / slots, kernel.roof("l1"))),
        l2: l2,
        dram: dram,
    },
    stalls: #{ lg_throttle: 1.0 - own, long_scoreboard: l2, drain: l2, mio_throttle: l2 },
    at: "local_sectors",
    opcodes: `(LDL|STL|ld\.local|st\.local).*`,
}
