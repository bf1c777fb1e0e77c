//! The same data misses L1 again and again, or DRAM delivers data that nobody asked for
//!
//! Repeated L1 misses show as many more bytes read from L2 than from DRAM. Unrequested data comes from scattered reads,
//! because DRAM delivers at least 64 bytes at a time. Data that is read twice from DRAM because it does not fit in L2
//! looks like any other streaming access, and is not detected. If the caches were not flushed before the launch, data
//! that was already in L2 looks like reuse. A kernel that loads by TMA bypasses L1 by design, and is left out.
//!
//! Model: reuse in L1 or shared memory cuts the reads from L2 to those from DRAM, and to a quarter at best. Larger
//! tiles for the tensor cores cut the load instructions and the traffic in shared memory likewise. Without scattered
//! reads, DRAM delivers only what L1 requested.

if kernel.loads_by_tma {
    return;
}

let evidence = ["lts__t_sectors_srcunit_tex_op_read.sum", "dram__bytes_read.sum", "l1tex__t_sector_hit_rate.pct"];
let asked = 32.0 * kernel[evidence[0]];
let written = 32.0 * kernel["lts__t_sectors_srcunit_tex_op_write.sum"];
let fetched = kernel.dram_bytes("read");
let finding = #{
    evidence: evidence + ["lts__t_sector_hit_rate.pct"],
    at: "sectors",
    opcodes: `(LDG|ld\.global).*`,
    causes: ["uncoalesced-global", "local-memory", "partial-warps"],
};

if fetched > 1.5 * asked && asked > 0.0 {
    let fix = "Keep data that is used together in runs of 64 bytes or more: sort the indices, or change the layout.";
    finding + #{
        message: `DRAM delivers ${number(fetched / asked)} times the bytes that L1 asks for.`,
        fix: #{ cuda: fix, triton: fix, library: fix },
        roofs: #{ dram: 1.0 - share(fetched - asked, fetched + kernel.dram_bytes("write")) },
    }
} else if asked > 3.0 * fetched && fetched > 0.0 {
    let left = 1.0 - share(asked, asked + written) * (1.0 - max(fetched / asked, 0.25));
    let hits = `, as only ${percent(kernel[evidence[2]] / 100.0)} of the sectors hit in L1`;
    finding + #{
        message: `Each byte from DRAM is read from L2 ${number(asked / fetched)}
            times${if kernel.is_pipelined { "" } else { hits }}.`,
        fix: #{
            cuda: `Use data more often for each time that it is loaded: keep a larger tile in shared memory or
                registers, and let one block do the work that shares its inputs.`,
            triton: `Use larger tiles, so that a program uses what it loads more often: doubling both sides of the
                output tile halves the loads of a matrix product. Raise num_warps with them.`,
        },
        roofs: if kernel.roof("tensor") > 0.01 {
            #{ l2: left, l1: left, lsu: left, issue: left, alu: left }
        } else {
            #{ l2: left }
        },
    }
}
