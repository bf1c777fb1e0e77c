//! The last wave of blocks leaves much of the GPU empty
//!
//! A wave is as many blocks as fit on the GPU at once. Blocks of equal length end together, so a last wave that is
//! nearly empty can take as long as a full one.
//!
//! Model: the time shrinks from the rounded-up number of waves to the fractional number, but by no more than the
//! measured shortfall of achieved against theoretical occupancy, if the report has that.

let waves = kernel["launch__waves_per_multiprocessor"];
let whole = ceiling(waves);
if waves <= 1.0 || waves / whole > 0.9 {
    return;
}

let occupancy = ["sm__warps_active.avg.pct_of_peak_sustained_active", "sm__maximum_warps_per_active_cycle_pct"];
let achieved = share(kernel.get(occupancy[0]) ?? 0.0, kernel.get(occupancy[1]) ?? 0.0);
let active = [kernel.get("sm__cycles_active.avg"), kernel.get("gpc__cycles_elapsed.max")];
let present = if active[0] == () || active[1] == () { achieved } else { achieved * share(active[0], active[1]) };
let wave = kernel["launch__grid_size"] / waves;
#{
    message: `The grid takes ${number(whole)} waves of ${number(wave)} blocks, and the last is
        ${percent(waves - whole + 1.0)} full.`,
    fix: #{
        cuda: `Make the grid a multiple of ${number(wave)} blocks, with a grid-stride loop, or use many more and smaller
            ones.`,
        triton: `Choose tile sizes that make the grid a multiple of ${number(wave)} programs, or launch that many and
            let each loop over tiles.`,
        library: `Choose a batch or shape that fills the last wave: ${percent(whole / waves - 1.0)} more work would take
            about the same time, and ${percent(1.0 - (whole - 1.0) / waves)} less would save a wave.`,
    },
    evidence: ["launch__waves_per_multiprocessor", "launch__grid_size"] + occupancy,
    time: max(waves / whole, present),
}
