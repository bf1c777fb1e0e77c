//! The threads of a warp reach global memory at addresses that are far apart
//!
//! Memory moves in sectors of 32 bytes, and a request costs L1 and L2 one unit of work for each sector that it touches.
//! The ideal is the number of sectors that its bytes would fill if they were adjacent. It comes from the
//! per-instruction counts if the report has them, and otherwise from the bytes used per sector.
//!
//! Model: the work of L1 and L2 for global memory shrinks to the ideal. DRAM traffic shrinks only if it exceeded the
//! ideal, because the caches often absorb the wasted sectors. A library's matrix product on misaligned data is replaced
//! by another kernel, which only the tensor cores and DRAM bound.

let requests = 0.0;
let sectors = 0.0;
let local = 0.0;
let ideal = 0.0;
let evidence = ["memory_l2_theoretical_sectors_global", "memory_l2_theoretical_sectors_global_ideal"];
for op in ["ld", "st"] {
    let names = [
        `l1tex__t_requests_pipe_lsu_mem_global_op_${op}.sum`,
        `l1tex__t_sectors_pipe_lsu_mem_global_op_${op}.sum`,
        `smsp__sass_average_data_bytes_per_sector_mem_global_op_${op}.ratio`,
    ];
    let asked = kernel[names[0]];
    let moved = kernel[names[1]];
    let bytes = kernel.get(names[2]) ?? 0.0;
    // Four sectors per request may be a broadcast, which wastes nothing. Sixteen may be a 16-byte load per thread.
    ideal += if bytes > 0.0 { max(moved * bytes / 32.0, min(moved, 4.0 * asked)) } else { min(moved, 16.0 * asked) };
    requests += asked;
    sectors += moved;
    local += kernel.get(`l1tex__t_sectors_pipe_lsu_mem_local_op_${op}.sum`) ?? 0.0;
    evidence += names;
}
let counted = kernel.get(evidence[0]) ?? kernel.get("memory_l2_sectors_global") ?? 0.0;
let counted_ideal = kernel.get(evidence[1]) ?? kernel.get("memory_l2_sectors_global_ideal") ?? 0.0;
let needed = if counted_ideal > 0.0 { share(counted_ideal, counted) } else { share(ideal, sectors) };
if sectors == 0.0 || needed > 0.8 {
    return;
}

let own = share(sectors, sectors + local);
let left = 1.0 - own * (1.0 - needed);
let in_shared = kernel["l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"] / (kernel.sms * kernel.cycles);
let own_in_l1 = own * (1.0 - share(in_shared, kernel.roof("l1")));
let dram_bytes = kernel.dram_bytes("read") + kernel.dram_bytes("write");
let dram = if dram_bytes > 0.0 { share(32.0 * (needed * sectors + local), dram_bytes) } else { 1.0 };
// CUTLASS puts the number of elements that a thread loads at once into the name.
let name = kernel.name;
let is_misaligned = kernel.is_library && kernel.roof("tensor") > 0.01
    && ("_align1>" in name || "_align2>" in name || ("_align4>" in name && "f16" in name));
let for_caller = if is_misaligned {
    `A row of a matrix is not a multiple of 16 bytes, so the library falls back on a kernel with narrow loads. Pad each
        dimension to a multiple of 8, or better 64, and do not slice at odd offsets.`
} else {
    `The kernel walks a tensor across its rows. Produce the tensor in the layout in which it is read, so that no
        transposed or strided view has to be copied. For a gather, sort the indices.`
};
#{
    message: `A request to global memory touches ${number(sectors / requests)} sectors on average, where
        ${number(needed * sectors / requests)} would hold its data.`,
    fix: #{
        cuda: `Let neighbouring threads reach neighbouring addresses: make threadIdx.x the fastest index of the array,
            turn an array of structures into a structure of arrays, or go through a tile in shared memory.`,
        triton: `Let each tile cover at least 32 adjacent bytes along the dimension whose stride is 1: make the tile
            two-dimensional, or pass a contiguous tensor. Where Triton cannot see that offsets are adjacent, say so with
            tl.max_contiguous and tl.multiple_of.`,
        library: for_caller,
    },
    evidence: evidence,
    roofs: if is_misaligned {
        #{ sm: left, tensor: 1.0, l1: left, l2: left, dram: dram }
    } else {
        #{ l1: 1.0 - own_in_l1 * (1.0 - needed), l2: left, dram: dram }
    },
    stalls: #{ lg_throttle: left, drain: left },
    at: "excess_sectors",
    opcodes: `(LDG|STG|ld\.global|st\.global).*`,
}
