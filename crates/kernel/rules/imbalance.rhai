//! Some SMs, warps or slices of L2 have much more to do than the others
//!
//! A kernel ends when its slowest SM does, and a block holds its resources until its slowest warp ends. Each address
//! belongs to one L2 slice, so a few hot addresses can overload one slice.
//!
//! Model: with balanced work, the busiest SM or L2 slice takes the average time. Where warps end early, their slots are
//! refilled, and stall time shrinks in proportion. The largest of these three gains is reported.

let waves = kernel["launch__waves_per_multiprocessor"];
let best = #{ time: 0.85 };

let sm = ["sm__cycles_active.avg", "sm__cycles_active.max"];
let even = 1.0 - share(kernel[sm[1]] - kernel[sm[0]], kernel.cycles);
if even < best.time && kernel["launch__grid_size"] >= kernel.sms {
    best = #{
        message: `The busiest SM works ${number(kernel[sm[1]] / kernel[sm[0]])} times as long as the average.`,
        fix: #{
            cuda: `Cut long items into pieces of equal size, start the longest first, or let blocks take work from a
                queue.`,
            triton: "Use smaller tiles, split long loops over programs, or give the lowest program ids the most work.",
        },
        evidence: sm,
        time: even,
    };
}

let slice = ["lts__cycles_active.avg", "lts__cycles_active.max"];
let elapsed = kernel.l2_cycles;
even = 1.0 - share(kernel[slice[1]] - kernel[slice[0]], elapsed);
if even < min(best.time, 0.5) && kernel[slice[1]] > 0.8 * elapsed {
    let has_atomics = (kernel.get("lts__d_atomic_input_cycles_active.avg.pct_of_peak_sustained_elapsed") ?? 0.0) > 0.0;
    best = #{
        message: `One slice of L2 works ${number(kernel[slice[1]] / kernel[slice[0]])} times as long as the average.`,
        fix: if has_atomics {
            #{
                cuda: "Send fewer atomics to the hot addresses: combine a whole block's values in shared memory first.",
                triton: "Send fewer atomics to the hot addresses: reduce a larger tile before each tl.atomic_add.",
            }
        } else {
            #{
                cuda: "Read the hot addresses once for each block, or keep several copies of them.",
                triton: "Load the hot addresses once for each program, outside its loops, and use larger tiles.",
            }
        },
        evidence: slice,
        time: even,
    };
    if has_atomics {
        best += #{ at: "executed", opcodes: `(REDG?|ATOMG?)(\..*)?|(red|atom)\..*` };
    }
}

let warps = ["sm__warps_active.avg.pct_of_peak_sustained_active", "sm__maximum_warps_per_active_cycle_pct"];
let present = share(kernel[warps[0]], kernel[warps[1]]);
even = 1.0 - kernel.waiting * (1.0 - present);
// Blocks that end as fast as they can be started leave warp slots empty too.
if even < best.time && present < 0.6 && waves > 3.0 && !kernel.is_pipelined && kernel.roof("blocks") < 0.5 {
    best = #{
        message: `Only ${percent(present)} of the warps that fit on an SM are running, as some end long before the
            others of their block.`,
        fix: #{ cuda: "Give the warps of a block equal work, or use smaller blocks.", triton: "Lower num_warps." },
        evidence: warps,
        time: even,
    };
}

if best.message != () {
    best + #{ causes: ["atomic-contention", "divergence", "small-grid", "tail-wave"] }
}
