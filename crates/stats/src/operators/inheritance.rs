//! Gives launches outside the described intervals the operators of described launches in the same sequence.
//!
//! The operator, module and line follow from the sequence of the kernels' names. Shapes need more, as a grid rounds its
//! sizes and a persistent kernel's grid does not show them at all:
//! - every launch for a step's length before and after has the described name, grid, block and bytes;
//! - at least two described steps have that place, and all of them have the same shapes there.

use std::collections::BTreeMap;

use gpuscope_model::ThreadId;

use super::repetition::{Match, Repetition, SEPARATOR};
use super::suffix_array::SuffixArray;

/// A thread with less than this share of a lane's launches does not run the steps, and says nothing of their shapes.
const MIN_THREAD_SHARE: f64 = 0.1;

/// One launch of a lane. Its numbers are equal where what they stand for is equal.
#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub thread: ThreadId,
    /// The number of its name.
    pub name: u32,
    /// The number of its name together with its grid, block and bytes.
    pub configuration: u32,
    /// The description that it was launched in.
    pub description: Option<u32>,
    /// What the trace states of its operator.
    pub operator: Option<KnownOperator>,
}

/// The operator of a described launch.
#[derive(Clone, Copy)]
pub(super) struct KnownOperator {
    /// The number of the launch's name together with the operator's name, module, line and pass.
    pub label: u32,
    /// The number of the operator's shapes and types.
    pub shapes: u32,
    /// It is a backward operator whose forward call was not recorded.
    pub lacks_forward: bool,
}

/// The described launch that another takes its operator from.
#[derive(Clone, Copy)]
pub(super) struct SourceLaunch {
    /// An index into the lane.
    pub from: u32,
    pub has_shapes: bool,
}

/// For each launch of a lane, the described launch that it repeats.
pub(super) fn inherit(launches: &[Launch]) -> Vec<Option<SourceLaunch>> {
    // Threads interleave differently in each step, so each is a sequence of its own.
    let mut threads = BTreeMap::<ThreadId, Vec<u32>>::new();
    for (at, launch) in (0..).zip(launches) {
        threads.entry(launch.thread).or_default().push(at);
    }
    let described = DescribedLaunches::new(launches, &threads);
    let mut inherited = vec![None; launches.len()];
    // How many more threads have launches that differ from the described ones from each launch on.
    let mut differing = vec![0_i32; launches.len() + 1];
    for indices in threads.values() {
        let is_confirmed = described.inherit_on_thread(indices, &mut inherited);
        if indices.len() as f64 >= MIN_THREAD_SHARE * launches.len() as f64 {
            // The backward pass runs on a thread of its own, between two launches of the same step on the main one.
            let is_in_doubt = |at: usize| !is_confirmed[at] && inherited[indices[at] as usize].is_some();
            for at in (1..indices.len()).filter(|at| is_in_doubt(at - 1) && is_in_doubt(*at)) {
                differing[indices[at - 1] as usize] += 1;
                differing[indices[at] as usize] -= 1;
            }
        }
    }
    let mut threads_in_doubt = 0;
    for (inherited, change) in inherited.iter_mut().zip(differing) {
        threads_in_doubt += change;
        inherited.iter_mut().for_each(|inherited| inherited.has_shapes &= threads_in_doubt == 0);
    }
    inherited
}

/// The described launches of a lane, as one sequence with a segment for each description and thread.
struct DescribedLaunches<'l> {
    launches: &'l [Launch],
    /// For each position, its index in the lane, or `None` at a separator.
    indices: Vec<Option<u32>>,
    repetition: Repetition,
    names: SuffixArray,
    configurations: SuffixArray,
    /// For each place, whether two or more steps have it and agree on its shapes.
    has_constant_shapes: Vec<bool>,
}

impl<'l> DescribedLaunches<'l> {
    fn new(launches: &'l [Launch], threads: &BTreeMap<ThreadId, Vec<u32>>) -> Self {
        let launch = |at: &u32| &launches[*at as usize];
        let mut indices = Vec::new();
        let segments =
            threads.values().flat_map(|all| all.chunk_by(|a, b| launch(a).description == launch(b).description));
        for segment in segments.filter(|segment| launch(&segment[0]).description.is_some()) {
            // A description may begin inside an operator, or after the forward pass of its first backward pass.
            let early = &segment[..segment.len() * 2 / 3];
            let lacks_forward = |at: &u32| launch(at).operator.is_some_and(|operator| operator.lacks_forward);
            let segment = &segment[early.iter().rposition(lacks_forward).map_or(0, |last| last + 1)..];
            let has_operator = |at: &u32| launch(at).operator.is_some();
            if let Some((first, last)) =
                segment.iter().position(has_operator).zip(segment.iter().rposition(has_operator))
            {
                indices.extend(segment[first..=last].iter().copied().map(Some).chain([None]));
            }
        }
        let tokens = |token: &dyn Fn(&Launch) -> u32| {
            Vec::from_iter(indices.iter().map(|at| at.as_ref().map_or(SEPARATOR, |at| token(launch(at)))))
        };
        let repetition =
            Repetition::find(&tokens(&|launch| launch.operator.map_or(SEPARATOR - 1, |known| known.label)));
        let shapes = tokens(&|launch| launch.operator.map_or(SEPARATOR, |known| known.shapes));
        let mut agreement = vec![None; indices.len()];
        for (at, place) in repetition.places.iter().map(|place| *place as usize).enumerate().filter(|(a, b)| a != b) {
            *agreement[place].get_or_insert(true) &= shapes[at] == shapes[place];
        }
        Self {
            launches,
            names: SuffixArray::new(repetition.trim_ends(tokens(&|launch| launch.name))),
            configurations: SuffixArray::new(repetition.trim_ends(tokens(&|launch| launch.configuration))),
            repetition,
            has_constant_shapes: agreement.into_iter().map(|agrees| agrees == Some(true)).collect(),
            indices,
        }
    }

    /// Fills in the launches of one thread. For each, it returns whether the launches around it are as described.
    fn inherit_on_thread(&self, indices: &[u32], inherited: &mut [Option<SourceLaunch>]) -> Vec<bool> {
        let own = Vec::from_iter(indices.iter().map(|at| &self.launches[*at as usize]));
        let names = Vec::from_iter(own.iter().map(|launch| launch.name));
        for run in self.repetition.matches(&self.names, &names) {
            let sources = self.agreed(&self.names, &run, &names, &own, |_, known| Some((known.label, 0)));
            for (at, from) in run.launches.zip(sources) {
                inherited[indices[at] as usize] = from.map(|from| SourceLaunch { from, has_shapes: false });
            }
        }

        let mut is_confirmed = vec![false; indices.len()];
        let configurations = Vec::from_iter(own.iter().map(|launch| launch.configuration));
        for run in self.repetition.matches(&self.configurations, &configurations) {
            let Some(period) = self.repetition.period(run.starts[0]).filter(|period| *period <= run.launches.len())
            else {
                continue;
            };
            let sources = self.agreed(&self.configurations, &run, &configurations, &own, |position, known| {
                self.has_constant_shapes[self.repetition.places[position] as usize]
                    .then_some((known.label, known.shapes))
            });
            // Where a step begins is not known, so any launch within a step's length of a difference may share its step.
            let margin = |is_at_end_of_trace: bool| if is_at_end_of_trace { 0 } else { period - 1 };
            let first = run.launches.start + margin(run.launches.start == 0);
            for at in first..run.launches.end - margin(run.launches.end == indices.len()) {
                is_confirmed[at] = true;
                if let Some(from) = sources[at - run.launches.start] {
                    inherited[indices[at] as usize] = Some(SourceLaunch { from, has_shapes: true });
                }
            }
        }
        is_confirmed
    }

    /// For each launch of a run, the described launch that it repeats, if all the ways in which the run fits agree on
    /// `key`. `tokens` are those of `own`, the launches of the thread.
    fn agreed(
        &self,
        described: &SuffixArray,
        run: &Match,
        tokens: &[u32],
        own: &[&Launch],
        key: impl Fn(usize, KnownOperator) -> Option<(u32, u32)>,
    ) -> Vec<Option<u32>> {
        let path = |start: u32| self.repetition.follow(described, start, &tokens[run.launches.clone()]);
        let operator = |position: u32| self.launches[self.indices[position as usize]? as usize].operator;
        // Where all layers launch the same kernels, a run through described launches still shows which layer is which.
        let confirmations = |start: &u32| {
            let pairs = path(*start).zip(&own[run.launches.clone()]);
            pairs
                .filter(|(at, own)| own.operator.is_some_and(|it| Some(it.label) == operator(*at).map(|it| it.label)))
                .count()
        };
        let counts = Vec::from_iter(run.starts.iter().map(confirmations));
        let most = counts.iter().max();
        let mut starts =
            run.starts.iter().zip(&counts).filter(|(_, count)| Some(*count) == most).map(|(start, _)| *start);

        let keyed =
            |position: u32| Some((self.indices[position as usize]?, key(position as usize, operator(position)?)?));
        let mut sources = Vec::from_iter(starts.next().into_iter().flat_map(path).map(keyed));
        for start in starts {
            for (source, other) in sources.iter_mut().zip(path(start).map(keyed)) {
                source.take_if(|(_, key)| Some(*key) != other.map(|(_, key)| key));
            }
        }
        sources.into_iter().map(|source| source.map(|(index, _)| index)).collect()
    }
}
