//! Tells the user which launches ran only once because a replay could have changed the program.

use std::collections::BTreeMap;

use gpuscope_wire::counters::ReplayHazard;

use crate::problem::CounterProblem;

const MAX_NAMES: usize = 3;

/// The launches that had a single pass: for each hazard, their number and the names of the first few kernels.
#[derive(Default)]
pub struct SinglePassLaunches(BTreeMap<ReplayHazard, (u64, Vec<String>)>);

/// Returns why a launch was not replayed, and the value of `--replay-despite` that allows it, if one does.
fn explain(hazard: ReplayHazard) -> (&'static str, Option<&'static str>) {
    match hazard {
        ReplayHazard::SharedMemory => ("can reach memory that is shared with another process or device", None),
        ReplayHazard::PeerMemory => ("can reach the memory of another GPU", None),
        ReplayHazard::PinnedMemory => ("can reach pinned host memory", Some("pinned")),
        ReplayHazard::UnknownArguments => ("has arguments that the driver cannot list", None),
        ReplayHazard::ManagedMemory => ("can reach managed memory, in a program with several threads", Some("managed")),
        ReplayHazard::PageableMemory => ("holds what may be a pointer to pageable host memory", Some("pageable")),
        ReplayHazard::DeviceHeap => ("may use the device heap, as a kernel calls malloc or launches kernels", None),
        ReplayHazard::UnsavedMemory => ("can reach memory that could not be saved", None),
        ReplayHazard::OtherContextBusy => ("ran while another context had work in flight", None),
        ReplayHazard::GraphEvents => ("signals or awaits events", None),
    }
}

impl SinglePassLaunches {
    pub fn add(&mut self, hazard: ReplayHazard, kernel: &str) {
        let (count, names) = self.0.entry(hazard).or_default();
        *count += 1;
        if names.len() <= MAX_NAMES && !names.iter().any(|name| name == kernel) {
            names.push(kernel.to_owned());
        }
    }

    pub fn problems(self) -> impl Iterator<Item = CounterProblem> {
        self.0.into_iter().map(|(hazard, (count, names))| {
            let others = if names.len() > MAX_NAMES { " and others" } else { "" };
            let names = names[..names.len().min(MAX_NAMES)].join(", ");
            let launches = if count == 1 { "1 launch".to_owned() } else { format!("{count} launches") };
            let (reason, kind) = explain(hazard);
            let permission = kind.map_or_else(String::new, |kind| {
                format!(", or --replay-despite {kind} if you know that a replay is harmless")
            });
            CounterProblem::Incomplete(format!(
                "some metrics of {launches} ({names}{others}). Each ran just once and was counted in one pass, because \
                 it {reason}. For all metrics, use --replay-mode rotate or application{permission}"
            ))
        })
    }
}
