//! Decides from the sequence of launches when a program has reached its steady loop.
//!
//! A loop is steady when it has run for a while with no kernel that is new to the process, as start-up, compilation and
//! autotuning all keep launching new ones.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// How long a loop must run, unless the user says otherwise or its steps can be told from a model's layers.
const DEFAULT_SETTLE: Duration = Duration::from_millis(500);
/// A loop needs this many timed steps, or `MIN_SLOW_STEPS` that take `SLOW_FACTOR` times the time to settle.
const MIN_STEPS: u64 = 12;
const MIN_SLOW_STEPS: u64 = 3;
const SLOW_FACTOR: u32 = 4;
/// More repetitions than a model has layers, which last longer than a loop over its parameters, are steps.
const MANY_STEPS: (u64, Duration) = (150, Duration::from_millis(150));
/// XLA runs at most this many launches of a candidate between two kernels of its autotuner.
const MAX_CANDIDATE_LAUNCHES: u32 = 64;
/// The size limit of the table of kernels. What is forgotten counts as new.
const MAX_KERNELS: usize = 1 << 16;

/// One launch of a kernel or a graph.
#[derive(Clone, Copy)]
pub struct ObservedLaunch {
    /// It identifies the kernel's code, or the graph.
    pub key: u64,
    pub is_graph: bool,
    pub correlation: u32,
    /// Whether the launch is recorded and undisturbed, so that it gives the timeline a true time.
    pub is_timed: bool,
    /// Whether the description of PyTorch's operators has seen whole steps.
    pub has_described_steps: bool,
}

/// What a launch is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchPurpose {
    Work,
    /// A compiler or an autotuner makes it.
    Tuning,
    /// It initializes or loads a model's weights.
    Loading,
}

/// The facts about a launch that cost too much to find for each.
pub trait LaunchSource {
    /// Whether only autotuners have a kernel of this name.
    fn is_autotuner_kernel(&self) -> bool;

    /// What the Python stack says.
    fn purpose(&self) -> LaunchPurpose;

    fn now(&self) -> Instant;
}

#[derive(Clone, Copy, Default)]
struct KernelHistory {
    is_autotuner: bool,
    is_known: bool,
    has_been_launched: bool,
    /// The stretch that the other fields count in.
    stretch: u32,
    count: u64,
    first: u64,
    last: u64,
}

/// The launches since the last new kernel.
#[derive(Default)]
struct LoopCandidate {
    number: u32,
    since: u32,
    keys: Vec<u64>,
    launches: u64,
    has_graph: bool,
    /// The number of launches before the current run of timed ones, and when that began.
    timed_from: Option<(u64, Instant)>,
    next_check: u64,
    is_steady: bool,
}

/// Follows the launches of a process, to tell whether it is in a steady loop.
#[derive(Default)]
pub struct SteadyDetector {
    settle: Option<Duration>,
    kernels: FxHashMap<u64, KernelHistory>,
    stretch: LoopCandidate,
    /// Whether the last launch was an autotuner's.
    is_tuning: bool,
    /// The correlation ids of the last autotuning until they are taken, and for how many more launches it may go on.
    tuning: Option<(RangeInclusive<u32>, u32)>,
}

impl SteadyDetector {
    pub fn new(settle: Option<Duration>) -> Self {
        Self { settle, stretch: LoopCandidate { number: 1, ..LoopCandidate::default() }, ..Self::default() }
    }

    pub fn is_steady(&self) -> bool {
        self.stretch.is_steady
    }

    pub fn is_tuning(&self) -> bool {
        self.is_tuning
    }

    /// A number that changes with each new kernel, and the correlation id of the launch that last changed it.
    pub fn stretch(&self) -> (u32, u32) {
        (self.stretch.number, self.stretch.since)
    }

    pub fn take_finished_tuning(&mut self) -> Option<RangeInclusive<u32>> {
        let is_over = |(_, left): &mut (_, u32)| !self.is_tuning && (*left == 0 || self.stretch.is_steady);
        self.tuning.take_if(is_over).map(|(correlations, _)| correlations)
    }

    /// Makes the loop settle again, as its last steps have not been timed.
    pub fn wait_for_timed_steps(&mut self) {
        (self.stretch.timed_from, self.stretch.is_steady) = (None, false);
    }

    pub fn observe(&mut self, launch: ObservedLaunch, source: &impl LaunchSource) {
        if self.kernels.len() == MAX_KERNELS {
            self.kernels.clear();
        }
        let history = self.kernels.entry(launch.key).or_default();
        // Some programs make a graph for each step, so a graph is new at its second launch.
        let is_repeated = std::mem::replace(&mut history.has_been_launched, true);
        let is_new = !history.is_known && (is_repeated || !launch.is_graph);
        if is_new {
            (history.is_known, history.is_autotuner) = (true, source.is_autotuner_kernel());
        }
        self.tuning.iter_mut().for_each(|(_, left)| *left = left.saturating_sub(1));
        if history.is_autotuner {
            return self.restart(launch.correlation, LaunchPurpose::Tuning, MAX_CANDIDATE_LAUNCHES);
        } else if is_new || self.is_tuning {
            return self.restart(launch.correlation, source.purpose(), 0);
        }

        let stretch = &mut self.stretch;
        stretch.launches += 1;
        stretch.has_graph |= launch.is_graph;
        if history.stretch != stretch.number && history.is_known {
            (history.stretch, history.count, history.first) = (stretch.number, 0, stretch.launches);
            stretch.keys.push(launch.key);
        }
        (history.count, history.last) = (history.count + 1, stretch.launches);
        if stretch.is_steady {
            return;
        }
        stretch.timed_from =
            launch.is_timed.then(|| stretch.timed_from.unwrap_or_else(|| (stretch.launches, source.now())));
        if stretch.launches >= stretch.next_check {
            stretch.next_check = stretch.launches + stretch.keys.len() as u64;
            self.stretch.is_steady = self.has_settled(launch.has_described_steps, source);
            if self.stretch.is_steady {
                self.confirm(launch.correlation, source);
            }
        }
    }

    /// Looks at the Python stack, as an autotuner may time kernels that are not new.
    pub fn confirm(&mut self, correlation: u32, source: &impl LaunchSource) {
        let purpose = source.purpose();
        if purpose != LaunchPurpose::Work {
            self.restart(correlation, purpose, 0);
        }
    }

    /// Starts a stretch. If the launch is an autotuner's, the `later` launches after it may be too.
    fn restart(&mut self, correlation: u32, purpose: LaunchPurpose, later: u32) {
        self.is_tuning = purpose == LaunchPurpose::Tuning;
        if self.is_tuning {
            let first = self.tuning.as_ref().map_or(correlation, |(correlations, _)| *correlations.start());
            self.tuning = Some((first..=correlation, later));
        }
        let number = self.stretch.number.checked_add(1).unwrap_or(1);
        self.stretch = LoopCandidate { number, since: correlation, ..LoopCandidate::default() };
    }

    /// The number of steps in the stretch. The kernels that are launched least often are launched once in a step.
    fn steps(&self) -> u64 {
        let still_repeats = |history: &&KernelHistory| {
            let usual_gap = (history.last - history.first).checked_div(history.count.saturating_sub(1));
            usual_gap.is_some_and(|gap| self.stretch.launches - history.last <= 2 * gap)
        };
        let histories = self.stretch.keys.iter().filter_map(|key| self.kernels.get(key));
        let mut counts = Vec::from_iter(histories.filter(still_repeats).map(|history| history.count));
        counts.sort_unstable();
        // A few kernels run only in some steps, as for logging.
        counts.get(counts.len() / 10).copied().unwrap_or(0)
    }

    fn has_settled(&self, has_described_steps: bool, source: &impl LaunchSource) -> bool {
        let LoopCandidate { timed_from: Some((untimed, since)), launches, has_graph, .. } = self.stretch else {
            return false;
        };
        let steps = self.steps() * (launches + 1 - untimed) / launches;
        let (time, settle) = (source.now() - since, self.settle.unwrap_or(DEFAULT_SETTLE));
        let are_steps = has_described_steps || has_graph || (steps >= MANY_STEPS.0 && time >= MANY_STEPS.1);
        (steps >= MIN_STEPS && (time >= settle || (are_steps && self.settle.is_none())))
            || (steps >= MIN_SLOW_STEPS && time >= settle.saturating_mul(SLOW_FACTOR))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Source(LaunchPurpose, bool, Instant);

    impl LaunchSource for Source {
        fn is_autotuner_kernel(&self) -> bool {
            self.1
        }

        fn purpose(&self) -> LaunchPurpose {
            self.0
        }

        fn now(&self) -> Instant {
            self.2
        }
    }

    /// Each letter is a kernel and each digit a graph. `x` is XLA's autotuner, `t` and `u` are launched by Triton's, and
    /// `w` loads weights. Returns the index of each launch at which the loop became steady.
    fn settles_at(launches: &str, microseconds: u64, has_described_steps: bool) -> Vec<usize> {
        let (mut detector, start) = (SteadyDetector::new(None), Instant::now());
        let settles = |(at, name): &(usize, char)| {
            let purpose = match name {
                't' | 'u' => LaunchPurpose::Tuning,
                'w' => LaunchPurpose::Loading,
                _ => LaunchPurpose::Work,
            };
            let source = Source(purpose, *name == 'x', start + Duration::from_micros(*at as u64 * microseconds));
            let (key, is_graph, was_steady) = (*name as u64, name.is_ascii_digit(), detector.is_steady());
            let launch = ObservedLaunch { key, is_graph, correlation: *at as u32, is_timed: true, has_described_steps };
            detector.observe(launch, &source);
            detector.is_steady() && !was_steady
        };
        launches.chars().enumerate().filter(settles).map(|(at, _)| at).collect()
    }

    #[test]
    fn the_layers_of_the_first_step_are_no_loop() {
        let step = format!("e{}h", "ab".repeat(80));
        let steps = settles_at(&step.repeat(100), 100, false).into_iter().map(|at| at / step.len());
        // A step takes 16 ms, so half a second has passed after 31 more.
        assert_eq!(Vec::from_iter(steps), [31]);
    }

    #[test]
    fn twelve_steps_are_enough_where_they_are_known_to_be_steps() {
        for (step, has_described_steps) in [("eababh", true), ("12", false)] {
            let found = settles_at(&step.repeat(50), 10, has_described_steps);
            assert!(matches!(found[..], [at] if (12..=14).contains(&(at / step.len()))), "{step}: {found:?}");
        }
    }

    #[test]
    fn autotuning_and_loading_are_never_steady() {
        for start_up in ["tu", "xab", "w"] {
            let start_up = start_up.repeat(3000);
            let found = settles_at(&(start_up.clone() + &"cd".repeat(400)), 1000, false);
            assert!(matches!(found[..], [at] if at >= start_up.len() + 2 * 150), "{found:?}");
        }
    }

    #[test]
    fn each_loop_settles_by_itself() {
        let found = settles_at(&["ab", "cd"].map(|step| step.repeat(200)).concat(), 1000, false);
        assert_eq!(Vec::from_iter(found.into_iter().map(|at| at / 400)), [0, 1]);
    }
}
