//! The grid has too few blocks to fill the GPU
//!
//! A block runs on one SM, and an SM needs many warps to hide latency.
//!
//! Model: the same work in more blocks uses every SM. The time that warps spend waiting then shrinks further, in
//! proportion to the blocks that each SM still has room for, unless the kernel has a pipeline of asynchronous copies.

let blocks = kernel["launch__grid_size"];
let waves = kernel["launch__waves_per_multiprocessor"];
if waves > 0.9 || waves == 0.0 {
    return;
}

let used = share(blocks, kernel.sms);
let full = blocks / waves;
let hidden = if kernel.is_pipelined { 0.0 } else { kernel.waiting };
#{
    message: if used < 1.0 {
        `The grid has ${number(blocks)} blocks, and the GPU has ${number(kernel.sms)} SMs with room for ${number(full)}.`
    } else {
        `The grid has ${number(blocks)} blocks, and the GPU has room for ${number(full)} at once.`
    },
    fix: #{
        cuda: `Launch at least ${number(full)} blocks: give each thread less to do, split a long loop or reduction over
            blocks, or batch several launches into one.`,
        triton: `Launch at least ${number(full)} programs: use smaller tiles, or split the reduced dimension over
            programs. If the grid must stay, raise num_warps.`,
        library: `The call has too little work for this GPU. Use a larger batch, or join several such calls into one.`,
    },
    evidence: ["launch__grid_size", "launch__waves_per_multiprocessor", "device__attribute_multiprocessor_count"],
    time: used * (1.0 - hidden * (1.0 - share(waves, used))),
}
