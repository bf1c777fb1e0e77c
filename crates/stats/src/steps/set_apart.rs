//! Finds the stretches of a run that are not its steps, each from evidence of its own.

use std::ops::Range;

use gpuscope_cubin::is_xla_autotuner;
use gpuscope_model::ProcessId;
use gpuscope_model::codes::copy_kind;
use rustc_hash::{FxHashMap, FxHashSet};

use super::content::Role;
use super::host_calls::{HostCalls, NotableCall};
use super::sequence::Sequence;
use super::step::{LoopStep, SetApartKind, median};
use crate::cuda::{GpuLanes, GpuWorkKind, LaunchedOp};
use crate::nvtx::NvtxRanges;

/// A kind of stretch, with its start and end.
pub(super) type SetApartSpan = (SetApartKind, i64, i64);

/// Parts of the names of the ranges of PyTorch's and XLA's autotuners and compilers.
const AUTOTUNER_RANGES: [&str; 4] = ["CachingAutotuner.", "XlaAutotuner", "Benchmarker.benchmark", "_autotuning"];
const COMPILER_RANGES: [&str; 7] = [
    "compile_inner",
    "entire_frame_compile",
    "backend_compile",
    "compile_fx",
    "XlaCompile",
    "PJRT_Client_Compile",
    "Client::Compile",
];
/// Parts of the names of kernels that come compiled.
const LIBRARY_KERNELS: [&str; 9] = ["::", "nvjet", "cutlass", "cudnn", "xmma", "gemm_", "Cijk_", "nccl", "cublas"];

/// A benchmark runs at most this many launches between two flushes of the cache.
const MAX_BENCHMARKED: usize = 64;
const MIN_BENCHMARK_RUNS: usize = 5;
/// A fill of fewer blocks than this is too small to flush the L2 cache.
const MIN_FLUSH_BLOCKS: u32 = 1024;
/// The host takes at least this long to compile a kernel, in nanoseconds.
const MIN_COMPILATION: i64 = 20_000_000;
const MIN_CHECKPOINT_BYTES: i64 = 4 << 20;
/// The GPU is idle for at least this long while a checkpoint is written, in nanoseconds.
const MIN_CHECKPOINT_IDLE: i64 = 10_000_000;

/// The ranges of compilers and autotuners, by process.
pub(super) fn compiler_ranges(ranges: &NvtxRanges) -> FxHashMap<ProcessId, Vec<SetApartSpan>> {
    let mut kinds = FxHashMap::default();
    let mut found = FxHashMap::<_, Vec<_>>::default();
    for range in &ranges.all {
        let kind = kinds.entry(range.label).or_insert_with(|| {
            let has = |words: &[&str]| words.iter().any(|word| ranges.text(range).contains(word));
            // Inductor's autotuner also has a range for each ordinary launch.
            let tunes = has(&AUTOTUNER_RANGES) && !has(&["CachingAutotuner.run"]);
            tunes.then_some(SetApartKind::Autotuning).or(has(&COMPILER_RANGES).then_some(SetApartKind::Compilation))
        });
        if let Some(kind) = kind {
            found.entry(range.thread.process()).or_default().push((*kind, range.start, range.end));
        }
    }
    found
}

/// The launches of autotuners and of Triton's `do_bench`, which flushes the cache and times each run with events.
pub(super) fn benchmarks(sequence: &Sequence, lanes: &GpuLanes, calls: &HostCalls) -> Vec<Range<usize>> {
    let kind_at = |at: usize| lanes.kind(&sequence.first_op(at));
    let mut roles = vec![None; sequence.symbol_table.len()];
    let (mut flushes, mut checks) = (Vec::new(), Vec::new());
    for (at, symbol) in sequence.symbols().iter().enumerate() {
        let (fills, is_check) = *roles[*symbol as usize].get_or_insert_with(|| {
            let name = &kind_at(at).name;
            (name.contains("FillFunctor<int>") || name.contains("FillFunctor<signed char>"), is_xla_autotuner(name))
        });
        let is_large =
            || matches!(kind_at(at).detail.class, GpuWorkKind::Kernel { grid, .. } if grid[0] >= MIN_FLUSH_BLOCKS);
        flushes.extend((fills && is_large()).then_some(at));
        checks.extend(is_check.then_some(at));
    }
    let timed = flushes.chunk_by(|a, b| b - a <= MAX_BENCHMARKED).filter(|run| run.len() >= MIN_BENCHMARK_RUNS);
    let timed = timed.filter_map(|run| {
        let [first, last] = [run[0], run[run.len() - 1]];
        let [start, end] = [first, last].map(|at| sequence.first_op(at).called);
        let events = calls.between(sequence.lane.process, NotableCall::EventRecord, start, end).len();
        (2 * events >= run.len()).then(|| first..sequence.len().min(2 * last - run[run.len() - 2]))
    });
    let checked = checks.chunk_by(|a, b| b - a <= MAX_BENCHMARKED).map(|run| run[0]..run[run.len() - 1] + 1);
    let mut spans = Vec::from_iter(timed.chain(checked));
    spans.sort_by_key(|span| span.start);

    // A benchmark warms its kernel up first, with no flushes.
    let mut joined = Vec::<Range<usize>>::new();
    for span in spans {
        let own = FxHashSet::from_iter(&sequence.symbols()[span.clone()]);
        match joined.last_mut() {
            Some(last) if (last.end..span.start).all(|at| own.contains(&sequence.symbols()[at])) => {
                last.end = last.end.max(span.end)
            }
            _ => joined.push(span),
        }
    }
    joined
}

/// The host gaps in which a module was loaded, and after which a kernel that no library holds ran for the first time.
pub(super) fn compilations(sequence: &Sequence, lanes: &GpuLanes, calls: &HostCalls) -> Vec<SetApartSpan> {
    let mut found = Vec::new();
    if calls.between(sequence.lane.process, NotableCall::ModuleLoad, i64::MIN, i64::MAX).is_empty() {
        return found;
    }
    let mut seen = FxHashSet::default();
    for at in (1..sequence.len()).filter(|at| seen.insert(sequence.symbols()[*at])) {
        let (start, op) = (sequence.first_op(at - 1).returned, sequence.first_op(at));
        let is_compiled = sequence.host_gap(at) >= MIN_COMPILATION
            && sequence.at(at).content.has(Role::Kernel)
            && !LIBRARY_KERNELS.iter().any(|word| lanes.kind(&op).name.contains(word))
            && !calls.between(sequence.lane.process, NotableCall::ModuleLoad, start, op.called).is_empty();
        found.extend(is_compiled.then_some((SetApartKind::Compilation, start, op.called)));
    }
    found
}

/// The time from the beginning of each capture to the instantiation of its graph.
pub(super) fn captures(process: ProcessId, calls: &HostCalls) -> Vec<SetApartSpan> {
    let begins = calls.between(process, NotableCall::CaptureBegin, i64::MIN, i64::MAX);
    let limits = begins.iter().skip(1).map(|begin| begin.0).chain([i64::MAX]);
    let ends = begins.iter().zip(limits).filter_map(|(begin, limit)| {
        let last = calls.between(process, NotableCall::CaptureEnd, begin.0, limit).iter().take(2).next_back()?;
        Some((SetApartKind::GraphCapture, begin.0, last.1))
    });
    ends.collect()
}

/// Large copies to the host after a loop has begun, around which the GPU is idle, unless most steps have them.
pub(super) fn checkpoints(sequence: &Sequence, lanes: &GpuLanes, steps: &[LoopStep]) -> Vec<SetApartSpan> {
    let ops = &sequence.lane.ops;
    let bytes = |op: LaunchedOp| match lanes.kind(&op).detail.class {
        GpuWorkKind::Copy { copy_kind: copy_kind::DEVICE_TO_HOST, bytes, .. } => Some(bytes),
        _ => None,
    };
    let first = steps.first().map_or(ops.len(), |step| step.ops.end.saturating_sub(1));
    let copies = Vec::from_iter(
        (first..ops.len()).filter(|at| sequence.symbol_table.of_op(&ops.at(*at)).content.has(Role::Readback)),
    );
    let runs = copies.chunk_by(|a, b| b - a <= 3);
    let large = Vec::from_iter(runs.filter(|run| {
        run.iter().filter_map(|at| bytes(ops.at(*at))).fold(0, i64::saturating_add) >= MIN_CHECKPOINT_BYTES
    }));
    if 2 * large.len() > steps.len() {
        return Vec::new();
    }
    let usual = median(steps.iter().map(LoopStep::duration));
    let stretches = large.into_iter().filter_map(|run| {
        // The loss that is read at the end of the step before is no part of a checkpoint.
        let first = *run.iter().find(|at| bytes(ops.at(**at)) > Some(1024))?;
        let last = run[run.len() - 1];
        let start = ops.before(first).map_or(ops.at(first).start, |before| before.end.min(ops.at(first).start));
        let end = ops.get(last + 1).map_or(ops.at(last).end, |next| next.start.max(ops.at(last).end));
        let busy = ops.range(first..last + 1).map(|op| op.duration()).fold(0, i64::saturating_add);
        let idle = end.saturating_sub(start).saturating_sub(busy);
        (idle >= MIN_CHECKPOINT_IDLE.max(usual / 2)).then_some((SetApartKind::Checkpoint, start, end))
    });
    stretches.collect()
}

/// The forward passes between and after the steps of a training loop.
pub(super) fn evaluations(sequence: &Sequence, steps: &[LoopStep]) -> Vec<SetApartSpan> {
    let ops = &sequence.lane.ops;
    let stretches = steps.iter().enumerate().filter_map(|(index, step)| {
        let next = steps.get(index + 1);
        let between =
            Some(step.ops.end..next.map_or(ops.len(), |next| next.ops.start)).filter(|ops| ops.start <= ops.end)?;
        let between = ops.range(between);
        let content = sequence.symbol_table.content_of(between.clone());
        // Without a next step, a single forward pass is the beginning of one that was cut off.
        let least = if next.is_some() {
            1
        } else {
            sequence.symbol_table.content_of(ops.range(step.ops.clone()))[Role::Matrix]
        };
        let is_forward =
            content[Role::Matrix] >= least && !content.has(Role::Backward) && !content.has(Role::Optimizer);
        let end = next.map(|next| next.start).or(between.map(|op| op.end).max())?;
        is_forward.then_some((SetApartKind::Evaluation, step.end, end))
    });
    stretches.collect()
}

/// Orders stretches by start, so that none overlap. Where several hold a moment, the last kind in [`SetApartKind`] gets
/// it, and none gets the moments in `holes`.
pub(super) fn without_overlap(stretches: &[SetApartSpan], holes: &[(i64, i64)]) -> Vec<SetApartSpan> {
    let all = stretches.iter().map(|(kind, start, end)| (*kind as usize, *start, *end));
    let all = all.chain(holes.iter().map(|(start, end)| (SetApartKind::ALL.len(), *start, *end)));
    let edges =
        all.filter(|(_, start, end)| start < end).flat_map(|(rank, start, end)| [(start, rank, 1), (end, rank, -1)]);
    let mut edges = Vec::from_iter(edges);
    edges.sort_unstable();
    let mut open = [0; SetApartKind::ALL.len() + 1];
    let mut result = Vec::<SetApartSpan>::new();
    for pair in edges.windows(2) {
        let ((start, rank, change), end) = (pair[0], pair[1].0);
        open[rank] += change;
        let kind = open.iter().rposition(|count| *count > 0).and_then(|rank| SetApartKind::ALL.get(rank));
        match (kind.filter(|_| start < end), result.last_mut()) {
            (Some(kind), Some(last)) if (last.0, last.2) == (*kind, start) => last.2 = end,
            (Some(kind), _) => result.push((*kind, start, end)),
            (None, _) => {}
        }
    }
    result
}
