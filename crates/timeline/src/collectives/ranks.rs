//! Finds the ranks that one timeline holds, and gathers the collectives of each.

use std::collections::{BTreeMap, BTreeSet};

use gpuscope_model::codes::{HOST_PROPERTY, MERGED_PROPERTY, RANK_PROPERTY, copy_kind};
use gpuscope_model::tables::{mpi_rank, process, property};
use gpuscope_model::{ProcessId, rank_in_name};
use gpuscope_roofline::Dtype;
use gpuscope_stats::cuda::{GpuWorkKind, LaunchedOp};
use gpuscope_stats::numbering::Numbering;
use gpuscope_stats::nvtx::NvtxRanges;
use gpuscope_stats::packed::Packed;
use gpuscope_stats::{Result, View};
use rustc_hash::{FxHashMap, FxHashSet};

use super::call::{Collective, CollectiveCall, Communicator, Operation, RankCollectives};
use super::host::{HostCollective, HostCollectives};
use super::inference::{DescribedKernel, fill_in_communicators};
use super::stated::StatedCalls;
use crate::lane::Lane;
use crate::ops::{GpuState, OpKind};
use crate::states::MAX_LAUNCH_LATENCY_NS;

/// One process on one GPU, or a process that communicates without a GPU.
#[derive(Debug, Default)]
pub struct TracedRank {
    pub process: ProcessId,
    /// An index into the timeline's lanes.
    pub lane: Option<usize>,
    /// The rank that MPI, the environment or the name of the process gives.
    pub number: Option<i64>,
    /// The size of the largest communicator that it made, and its rank in that.
    pub in_largest_communicator: Option<(u32, u32)>,
    pub host: Option<String>,
    /// Its events were merged into the file, so they need not be on the clock of the others.
    pub has_own_clock: bool,
    pub collectives: RankCollectives,
}

impl TracedRank {
    /// Returns each lane and process that communicates, and the busiest lane of each other process that states a rank.
    pub fn all(
        view: &View,
        ranges: &NvtxRanges,
        lanes: &[Lane],
        kinds: &[OpKind],
        mut on_host: HostCollectives,
    ) -> Result<Vec<Self>> {
        let communicates = Vec::from_iter(kinds.iter().map(|kind| kind.state() == GpuState::Communication));
        let kernels = Vec::from_iter(lanes.iter().map(|lane| {
            let ops = lane.ops.range(0..if communicates.contains(&true) { lane.ops.len() } else { 0 });
            Vec::from_iter(ops.filter(|op| communicates[op.kind as usize]))
        }));
        let mut launches = Vec::from_iter(kernels.iter().flatten().map(|op| (op.thread, op.called)));
        launches.sort_unstable();
        let stated = StatedCalls::load(view, ranges, &launches)?;
        let properties = view.trace().rows::<property::Row>()?.into_iter();
        let properties = FxHashMap::from_iter(properties.filter_map(|row| Some(((row.process?, row.name), row.value))));
        let property = |process, name: &str| properties.get(&(process, name.to_owned()));
        let numbers = stated_numbers(view, |process| property(process, RANK_PROPERTY)?.parse().ok(), lanes)?;

        let mut found = BTreeMap::<ProcessId, Vec<Option<usize>>>::new();
        for own in lanes.chunk_by(|a, b| a.process == b.process) {
            let process = own[0].process;
            let mut chosen = Vec::from_iter(own.iter().filter(|lane| !kernels[lane.index].is_empty()));
            let is_rank = numbers.contains_key(&process)
                || on_host.0.contains_key(&process)
                || property(process, MERGED_PROPERTY).is_some();
            if chosen.is_empty() && is_rank {
                chosen.extend(own.iter().max_by_key(|lane| lane.ops.len()));
            }
            found.insert(process, chosen.iter().map(|lane| Some(lane.index)).collect());
        }
        on_host.0.keys().for_each(|process| _ = found.entry(*process).or_insert(vec![None]));

        let mut ranks = Vec::new();
        for (process, own) in found {
            for (position, lane) in own.iter().enumerate() {
                let on_host = on_host.0.remove(&process).unwrap_or_default();
                let mut builder = Builder { stated: &stated, kinds, process, collectives: Default::default() };
                builder.add_all(lane.map(|lane| (&lanes[lane], &kernels[lane][..])), (position, own.len()), on_host);
                ranks.push(Self {
                    process,
                    lane: *lane,
                    number: numbers.get(&process).copied().filter(|_| own.len() == 1),
                    in_largest_communicator: stated.largest_communicator(process).filter(|_| own.len() == 1),
                    host: property(process, HOST_PROPERTY).cloned(),
                    has_own_clock: property(process, MERGED_PROPERTY).is_some(),
                    collectives: builder.collectives,
                });
            }
        }
        // Processes that communicate have different ranks, so a number that they share is one that they inherited.
        let mut stated =
            Vec::from_iter(ranks.iter().filter(|rank| !rank.collectives.all.is_empty()).filter_map(|rank| rank.number));
        stated.sort_unstable();
        if stated.windows(2).any(|pair| pair[0] == pair[1]) {
            ranks.iter_mut().for_each(|rank| rank.number = None);
            ranks.retain(|rank| !rank.collectives.all.is_empty());
        }
        // A rank's other child processes inherit its environment too.
        let weight = |rank: &Self| (rank.collectives.all.len(), rank.lane.map(|lane| lanes[lane].ops.len()));
        let mut by_weight = Vec::from_iter(&ranks);
        by_weight.sort_by_key(|rank| weight(rank));
        let owners = FxHashMap::from_iter(by_weight.iter().map(|rank| (rank.number, rank.process)));
        ranks.retain(|rank| {
            !rank.collectives.all.is_empty() || rank.number.is_none() || owners[&rank.number] == rank.process
        });
        Ok(ranks)
    }
}

/// Returns the rank of each process that states one: through MPI, or else its environment, or else its name.
fn stated_numbers(
    view: &View,
    of_environment: impl Fn(ProcessId) -> Option<i64>,
    lanes: &[Lane],
) -> Result<FxHashMap<ProcessId, i64>> {
    let processes = view.trace().rows::<process::Row>()?;
    let by_name = processes.iter().filter_map(|row| Some((row.process, rank_in_name(row.name.as_ref()?)?)));
    let all = processes.iter().map(|row| row.process).chain(lanes.iter().map(|lane| lane.process));
    let by_environment = all.filter_map(|process| Some((process, of_environment(process)?)));
    let by_mpi = view.trace().rows::<mpi_rank::Row>()?.into_iter().map(|row| (row.thread.process(), row.rank));
    Ok(by_name.chain(by_environment).chain(by_mpi).collect())
}

/// Gathers the collectives of one rank.
struct Builder<'b> {
    stated: &'b StatedCalls,
    kinds: &'b [OpKind<'b>],
    process: ProcessId,
    collectives: RankCollectives,
}

/// A collective, with the start and the end of the call that launched it.
type Launched = ((i64, i64), Collective);

impl Builder<'_> {
    /// `gpus` is the position of the lane among those of its process that communicate, and their number.
    fn add_all(&mut self, lane: Option<(&Lane, &[LaunchedOp])>, gpus: (usize, usize), on_host: Vec<HostCollective>) {
        let none = Packed::default();
        let ops = lane.map_or(&none, |(lane, _)| lane.ops);
        let mut all = lane.map(|(lane, kernels)| self.of_kernels(lane.device, kernels, gpus)).unwrap_or_default();
        all.extend(self.of_host(on_host, ops));
        all.sort_by_key(|((called, _), _)| *called);

        let is_compute = |op: &LaunchedOp| self.kinds[op.kind as usize].state() == GpuState::Compute;
        let main_thread = ops.iter().filter(is_compute).find(|op| op.has_call()).map(|op| op.thread);
        let (mut earlier, mut computed, mut follows_backward) = (ops.iter().peekable(), i64::MIN, false);
        let mut stream_ends = FxHashMap::default();
        for ((called, returned), mut collective) in all {
            let is_before = |op: &LaunchedOp| (op.called, op.start) < (called, collective.start);
            for op in std::iter::from_fn(|| earlier.next_if(is_before)).filter(is_compute) {
                computed = computed.max(op.end);
                follows_backward = op.has_call() && Some(op.thread) != main_thread;
            }
            let previous = collective.stream.and_then(|stream| stream_ends.insert(stream, collective.end));
            if previous.is_some_and(|end| collective.start.saturating_sub(end) <= MAX_LAUNCH_LATENCY_NS) {
                collective.ready = collective.start.min(computed.max(returned));
            }
            self.collectives.all.push(Collective { follows_backward, ..collective });
        }
    }

    fn of_kernels(&mut self, device: u32, kernels: &[LaunchedOp], (gpu, gpus): (usize, usize)) -> Vec<Launched> {
        let (mut shapes, mut streams, mut known) = (Numbering::default(), Numbering::default(), FxHashMap::default());
        let (mut launched, mut described) = (Vec::<Launched>::new(), Vec::new());
        let mut previous_batch = None;
        for op in kernels {
            let kind = &self.kinds[op.kind as usize];
            let (mut calls, batch_start) = self.stated.of_kernel(device, op);
            // A large group takes several kernels, which count as one.
            let batch = batch_start.map(|start| (op.thread, start));
            let is_continued = batch.is_some() && batch == std::mem::replace(&mut previous_batch, batch);
            if let Some((_, first)) = launched.last_mut().filter(|_| is_continued) {
                (first.start, first.end) = (first.start.min(op.start), first.end.max(op.end));
                continue;
            }
            // A thread that drives several GPUs makes each call once for each of them.
            if gpus > 1 && !calls.is_empty() && calls.len() % gpus == 0 {
                calls = &calls[gpu * calls.len() / gpus..][..calls.len() / gpus];
            }
            let batch = *known.entry((kind.name, calls)).or_insert_with(|| self.add_batch(kind.name, calls));
            described.push(DescribedKernel {
                shape: shapes.number((kind.name, kind.class)),
                stream: kind.stream,
                batch,
            });
            let stream = Some(streams.number(kind.stream) as u8);
            let collective = Collective { start: op.start, end: op.end, ready: op.start, stream, ..Default::default() };
            launched.push(((op.called, op.returned), collective));
        }
        fill_in_communicators(&mut described, &mut self.collectives.batches);
        launched.iter_mut().zip(described).for_each(|((_, own), kernel)| own.batch = kernel.batch as u32);
        launched
    }

    /// Adds the list of calls that a kernel serves, and returns its index.
    fn add_batch(&mut self, kernel: &str, stated: &[usize]) -> usize {
        let communicators = &mut self.collectives.communicators;
        for (name, described) in stated.iter().filter_map(|call| self.stated.communicator(self.process, *call)) {
            let known = communicators.entry(name).or_default();
            if known.size.is_none() {
                *known = described;
            }
        }
        let mut calls = Vec::from_iter(stated.iter().map(|call| self.stated.call(*call).clone()));
        if calls.is_empty() {
            calls.push(CollectiveCall::default());
        }
        for call in &mut calls {
            call.name = kernel.to_owned();
            // PyTorch's barrier is an all-reduce.
            if matches!(call.operation, Operation::Other | Operation::Barrier) {
                call.operation = Operation::of_name(kernel);
            }
            // Only a kernel that reduces has the type in its name.
            if matches!(Operation::of_name(kernel), Operation::AllReduce | Operation::ReduceScatter | Operation::Reduce)
            {
                let in_name = || kernel.split('_').find_map(Dtype::parse).map(|dtype| dtype.name().to_owned());
                call.dtype = call.dtype.take().or_else(in_name);
            }
        }
        self.collectives.batches.push(combine(calls, communicators));
        self.collectives.batches.len() - 1
    }

    fn of_host(&mut self, mut on_host: Vec<HostCollective>, ops: &Packed<LaunchedOp>) -> Vec<Launched> {
        let copied = |op: LaunchedOp, direction| match self.kinds[op.kind as usize].class {
            GpuWorkKind::Copy { copy_kind, bytes, .. } if copy_kind == direction => Some(bytes),
            _ => None,
        };
        let downloads = ops.range(0..if on_host.iter().any(HostCollective::is_unnamed) { ops.len() } else { 0 });
        let downloaded = FxHashSet::from_iter(downloads.filter_map(|op| copied(op, copy_kind::DEVICE_TO_HOST)));
        for own in on_host.iter_mut().filter(|own| own.is_unnamed()) {
            let later = ops.range(ops.partition_point(|op| op.called < own.end)..ops.len());
            let result = later.take_while(|op| op.called == own.end).find(|op| op.thread == own.thread);
            own.call.bytes = result.and_then(|op| copied(op, copy_kind::HOST_TO_DEVICE));
            // An all-reduce gives back as much as it took.
            if own.call.bytes.is_some_and(|bytes| downloaded.contains(&bytes)) {
                own.call.operation = Operation::AllReduce;
            }
        }
        let (batches, mut known) = (&mut self.collectives.batches, FxHashMap::default());
        // One call of MPI can wait for several messages.
        let collectives =
            on_host.chunk_by(|a, b| (a.thread, a.start, a.end) == (b.thread, b.start, b.end)).map(|same| {
                let calls = Vec::from_iter(same.iter().map(|own| own.call.clone()));
                let batch = *known.entry(calls).or_insert_with_key(|calls| {
                    batches.push(calls.clone());
                    batches.len() as u32 - 1
                });
                let HostCollective { start, end, .. } = same[0];
                ((start, start), Collective { start, end, ready: start, batch, ..Collective::default() })
            });
        collectives.collect()
    }
}

/// Makes one call of the sends and receives of an all-to-all, and of equal collectives that were grouped.
fn combine(mut calls: Vec<CollectiveCall>, communicators: &BTreeMap<String, Communicator>) -> Vec<CollectiveCall> {
    /// A stage of a pipeline exchanges data with two peers at most.
    const MIN_PEERS_OF_ALL_TO_ALL: usize = 3;
    let peers = |operation| {
        let own = calls.iter().filter(|call| call.operation == operation);
        own.filter_map(|call| call.peer).collect::<FxHashSet<_>>()
    };
    let (targets, sources) = (peers(Operation::Send), peers(Operation::Receive));
    let names = BTreeSet::from_iter(calls.iter().map(|call| &call.communicator));
    let size = calls[0].communicator.as_ref().and_then(|name| communicators.get(name)?.size);
    let reaches_all = size.map_or(targets.len() >= MIN_PEERS_OF_ALL_TO_ALL, |size| targets.len() == size as usize);
    if names.len() == 1 && reaches_all && targets == sources {
        calls.retain(|call| call.operation == Operation::Send);
        calls.iter_mut().for_each(|call| (call.operation, call.peer) = (Operation::AllToAll, None));
    }
    calls.dedup_by(|later, first| {
        let is_same = (later.operation, &later.communicator) == (first.operation, &first.communicator);
        let is_merged = is_same && !first.operation.is_transfer();
        if is_merged {
            first.bytes = first.bytes.zip(later.bytes).map(|(first, later)| first.saturating_add(later));
        }
        is_merged
    });
    calls
}
