//! Finds a GPU whose clock is offset from the host's, and shifts its work.
//!
//! Work starts after its launch began, and ends before the wait for it returns. The first gives the least shift that the
//! GPU's times need, and the second the most that they bear. If zero is not between the two, the clock is off.
//! If no one shift fits the whole trace, the clock drifts, and the work between each two waits gets a shift of its own.

use gpuscope_model::CallKind;
use rustc_hash::FxHashMap;

use super::launches::{Call, Launches, WorkClass};
use super::pending::NO_TIME;

/// Work may seem to start this long before its launch. Old traces round their times to microseconds.
const EARLY_TOLERANCE_NS: i64 = 10_000;
/// Work may seem to end this long after its wait. ROCm's times are off by up to tens of microseconds.
const LATE_TOLERANCE_NS: i64 = 50_000;
/// The least time from the start of a launch to that of its kernel, and from a kernel's end to that of the wait.
const LATENCY_NS: i64 = 5_000;
/// A wait that is shorter than this found its GPU idle, and may have been for another one.
const MIN_WAIT_NS: i64 = 50_000;

/// The shift for the work from each start on, sorted by that start. The first is also for all earlier work.
type Shifts = Vec<(i64, i64)>;

/// Shifts the work of each GPU whose clock is off. Returns a sentence for each such GPU.
pub(super) fn align(launches: &mut Launches) -> Vec<String> {
    let copy_waits = waits_for_copies(&launches.calls);
    let has_one_process =
        launches.lanes.keys().next().map(|key| key.0) == launches.lanes.keys().next_back().map(|key| key.0);
    let mut shifts = FxHashMap::<_, Shifts>::default();
    let mut findings = Vec::new();
    for (key @ (process, device), lane) in &launches.lanes {
        let whole = bounds(launches, lane, &copy_waits);
        let (symptom, direction) = if whole.least > EARLY_TOLERANCE_NS && (whole.early >= 2 || whole.is_tight()) {
            ("started before it was launched", "later")
        } else if whole.most < -LATE_TOLERANCE_NS && whole.late >= 2 {
            ("ended after the host had waited for it", "earlier")
        } else {
            continue;
        };
        let found = whole.nearest(0).map(|shift| vec![(0, shift)]).or_else(|| drift(launches, lane, &copy_waits));
        let repair = match found.as_deref() {
            Some([(_, shift)]) => format!("was moved {} {direction}", milliseconds(*shift)),
            Some(all) => {
                let largest = all.iter().map(|(_, shift)| shift.saturating_abs()).max().unwrap_or(0);
                format!("as the clock drifts, was moved by up to {}", milliseconds(largest))
            }
            // Work can end after a wait that was for something else, but it never starts before its launch.
            None if whole.least <= EARLY_TOLERANCE_NS => continue,
            None => "is left as it is, as no shift agrees with the host's waits".to_owned(),
        };
        let gpu = if has_one_process {
            format!("GPU {device}")
        } else {
            format!("GPU {device} in process {}", process.pid())
        };
        findings.push(format!("the clock of {gpu} was off: its work {symptom}, and {repair}"));
        shifts.extend(found.map(|found| (*key, found)));
    }
    for work in launches.work.iter_mut().filter(|work| work.class != WorkClass::Wait && work.start != NO_TIME) {
        if let Some(shifts) = shifts.get(&(work.process, work.device)) {
            let (_, shift) = shifts[shifts.partition_point(|(from, _)| *from <= work.start).saturating_sub(1)];
            work.start = work.start.saturating_add(shift);
        }
    }
    findings
}

/// Finds a shift for each stretch of work that ends in a wait, as near to the one before as it can be. Returns `None` if a
/// stretch has none, or if the stretches overlap.
fn drift(launches: &Launches, lane: &[u32], copy_waits: &FxHashMap<u32, Call>) -> Option<Shifts> {
    let wait_after = |at: &u32| {
        let work = &launches.work[*at as usize];
        launches.call_of(work).and_then(|call| launches.device_sync_after(call)).map(|sync| sync.start)
    };
    let is_awaited_copy =
        |at: &u32| launches.work[*at as usize].call.is_some_and(|call| copy_waits.contains_key(&call));
    let (mut shifts, mut shift) = (Shifts::new(), 0);
    for stretch in lane.chunk_by(|a, b| wait_after(a) == wait_after(b) && !is_awaited_copy(a)) {
        let Some(start) = launches.launched(stretch).map(|(_, work, _)| work.start).min() else { continue };
        shift = bounds(launches, stretch, copy_waits).nearest(shift)?;
        shifts.push((start, shift));
    }
    (shifts.len() > 1 && shifts.is_sorted_by_key(|(start, _)| *start)).then_some(shifts)
}

/// The shifts that some work's launches and waits allow.
struct Bounds {
    least: i64,
    most: i64,
    /// How many launches come after their work.
    early: usize,
    /// How much work ends after its wait.
    late: usize,
}

impl Bounds {
    /// Whether a launch and a wait ask for about the same shift, which no one wrong time can bring about.
    fn is_tight(&self) -> bool {
        self.most.abs_diff(self.least) <= 2 * LATE_TOLERANCE_NS.unsigned_abs()
    }

    /// The allowed shift that is nearest to `wanted`, if there is one.
    fn nearest(&self, wanted: i64) -> Option<i64> {
        let margin = (self.most.saturating_sub(self.least) / 2).clamp(0, LATENCY_NS);
        let shift = wanted.min(self.most.saturating_sub(margin)).max(self.least.saturating_add(margin));
        (self.least <= self.most.saturating_add(LATE_TOLERANCE_NS)).then_some(shift)
    }
}

fn bounds(launches: &Launches, lane: &[u32], copy_waits: &FxHashMap<u32, Call>) -> Bounds {
    // For each launch, how long before it the work started; for each wait, how long after the work it returned.
    let (mut leads, mut slacks, mut late) = (Vec::new(), FxHashMap::<i64, i64>::default(), 0);
    let (mut last_starts, mut last_call) = (FxHashMap::default(), None);
    for (_, work, call) in launches.launched(lane) {
        // An offset keeps the order of a stream. Work that breaks the order has a wrong time of its own.
        let previous = last_starts.insert((work.context, work.stream), work.start);
        if previous.is_some_and(|previous| work.start < previous) {
            continue;
        }
        if std::mem::replace(&mut last_call, work.call) != work.call {
            leads.push(call.start.saturating_sub(work.start));
        }
        let wait = work.call.and_then(|call| copy_waits.get(&call)).or_else(|| launches.device_sync_after(call));
        if let Some(wait) = wait.filter(|wait| wait.end.saturating_sub(wait.start) >= MIN_WAIT_NS) {
            let slack = wait.end.saturating_sub(work.end());
            late += usize::from(slack < -LATE_TOLERANCE_NS);
            slacks.entry(wait.start).and_modify(|least| *least = slack.min(*least)).or_insert(slack);
        }
    }
    let early = leads.iter().filter(|lead| **lead > 0).count();
    let most = supported_maximum(slacks.into_values().map(i64::saturating_neg).collect())
        .map_or(i64::MAX, i64::saturating_neg);
    let strict = Bounds { least: leads.iter().copied().max().unwrap_or(i64::MIN), most, early, late };
    if strict.is_tight() { strict } else { Bounds { least: supported_maximum(leads).unwrap_or(i64::MIN), ..strict } }
}

/// The largest value, or the second largest if the largest is positive and over twice that, as one wrong time can make it.
fn supported_maximum(values: Vec<i64>) -> Option<i64> {
    let (first, second) = values
        .into_iter()
        .map(Some)
        .fold((None, None), |(first, second), value| (first.max(value), second.max(first.min(value))));
    first.map(|first| second.filter(|second| first > 0 && first / 2 > *second).unwrap_or(first))
}

/// The waits for a stream that directly follow a copy on their thread, by the index of the copy's call. That is how
/// PyTorch makes a copy block.
fn waits_for_copies(calls: &[Call]) -> FxHashMap<u32, Call> {
    const MAX_PAUSE_NS: i64 = 20_000;
    let is_pair = |copy: &Call, wait: &Call| {
        matches!(copy.kind, CallKind::Copy { .. })
            && wait.kind == CallKind::StreamSync
            && wait.thread == copy.thread
            && (0..MAX_PAUSE_NS).contains(&wait.start.saturating_sub(copy.end))
    };
    // The calls are sorted by correlation id, which rises with each call. The wait begins with the copy, which can block too.
    let pairs = (0..).zip(calls.windows(2)).filter(|(_, pair)| is_pair(&pair[0], &pair[1]));
    pairs.map(|(at, pair)| (at, Call { start: pair[0].start, ..pair[1] })).collect()
}

fn milliseconds(nanoseconds: i64) -> String {
    format!("{:.3} ms", nanoseconds.unsigned_abs() as f64 / 1e6)
}
