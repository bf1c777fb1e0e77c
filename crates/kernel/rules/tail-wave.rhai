//! The last wave of blocks leaves much of the GPU empty
//!
//! A wave is as many blocks as fit on the GPU at once. Blocks of equal length end together, so a last wave that is
//! nearly empty can take as long as a full one.
//!
//! Model: the time shrinks from the rounded-up number of waves to the fractional number, but by no more than the
//! measured shortfall of achieved against theoretical occupancy.

let waves = kernel["launch__waves_per_multiprocessor"];
let whole = ceiling(waves);
if waves <= 1.0 || waves / whole > 0.9 {
    return;
}

let occupancy = ["sm__warps_active.avg.pct_of_peak_sustained_active", "sm__maximum_warps_per_active_cycle_pct"];
let present = share(kernel[occupancy[0]], kernel[occupancy[1]]) * share(kernel["sm__cycles_active.avg"], kernel.cycles);
let wave = kernel["launch__grid_size"] / waves;
#{
    message: `The grid takes ${number(whole)} waves of ${number(wave)} blocks, and the last is
        ${percent(waves - whole + 1.0)} full.`,
    fix: `Make the grid a multiple of ${number(wave)} blocks, with a grid-stride loop, or use many more and smaller ones.`,
    evidence: ["launch__waves_per_multiprocessor", "launch__grid_size"] + occupancy,
    time: max(waves / whole, present),
}
