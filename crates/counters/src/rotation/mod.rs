//! The launcher's side of rotation, which multiplexes the counters over the iterations of a loop instead of replaying.

mod checkpoint;
mod launch_groups;
mod outcomes;
pub mod planner;
mod positions;
mod rerun_list;
mod spread;
mod windows;
