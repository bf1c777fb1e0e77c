//! Converts the timestamps of deferred events from the program's clocks, which NVTX calls time domains, to ours.

use std::sync::OnceLock;

use gpuscope_cuda::sys::{self, NvtxSyncPoint, NvtxTimeDomain};
use gpuscope_wire::now;

use super::registry::{Registry, chosen_or_new_id};

/// The longest chain of conversions that is followed.
const MAX_CONVERSIONS: u32 = 8;

static TIME_DOMAINS: Registry<NvtxTimeDomain> = Registry::new();
/// The time domain of each scope that has one.
static SCOPES: Registry<u64> = Registry::new();
static TIMERS: Registry<Timer> = Registry::new();
/// The relation of each time domain to another one.
static RELATIONS: Registry<Relation> = Registry::new();
static CYCLE_COUNTER: OnceLock<Timer> = OnceLock::new();

/// A linear map from one clock to another.
#[derive(Clone, Copy)]
pub struct Conversion {
    point: NvtxSyncPoint,
    slope: f64,
}

impl Conversion {
    const IDENTITY: Self = Self { point: NvtxSyncPoint { src: 0, dst: 0 }, slope: 1.0 };

    pub fn apply(self, ticks: i64) -> i64 {
        self.point.dst.saturating_add((ticks.wrapping_sub(self.point.src) as f64 * self.slope).round() as i64)
    }

    fn then(self, next: Self) -> Self {
        Self { point: NvtxSyncPoint { dst: next.apply(self.point.dst), ..self.point }, slope: self.slope * next.slope }
    }
}

fn slope(first: NvtxSyncPoint, last: NvtxSyncPoint) -> Option<f64> {
    (first.src != last.src).then(|| last.dst.wrapping_sub(first.dst) as f64 / last.src.wrapping_sub(first.src) as f64)
}

/// A clock of the program that can be read, with its first reading and the collector's time at that moment.
struct Timer {
    read: Box<dyn Fn() -> i64 + Send + Sync>,
    first: NvtxSyncPoint,
}

impl Timer {
    fn new(read: impl Fn() -> i64 + Send + Sync + 'static) -> Self {
        Self { first: compare(&read), read: Box::new(read) }
    }

    fn conversion(&self, tick_ns: Option<f64>) -> Option<Conversion> {
        let point = compare(&self.read);
        Some(Conversion { point, slope: tick_ns.or_else(|| slope(self.first, point))? })
    }
}

/// Reads a clock and the collector's at once. Of three tries it takes the quickest, as the thread can be preempted in
/// one.
fn compare(read: impl Fn() -> i64) -> NvtxSyncPoint {
    let tries = [(); 3].map(|()| {
        let (before, src, after) = (now(), read(), now());
        (after - before, NvtxSyncPoint { src, dst: before.midpoint(after) as i64 })
    });
    tries.into_iter().min_by_key(|(taken, _)| *taken).unwrap_or_default().1
}

#[derive(Clone, Copy)]
struct Relation {
    target: u64,
    first: NvtxSyncPoint,
    last: NvtxSyncPoint,
    stated_slope: Option<f64>,
}

/// Takes the first reading of the processor's cycle counter, from which its rate is measured.
pub fn start() {
    CYCLE_COUNTER.get_or_init(|| Timer::new(cycles));
}

#[cfg(target_arch = "x86_64")]
fn cycles() -> i64 {
    // SAFETY: every x86-64 processor has this instruction.
    unsafe { std::arch::x86_64::_rdtsc() as i64 }
}

#[cfg(target_arch = "aarch64")]
fn cycles() -> i64 {
    let cycles;
    // SAFETY: Linux lets programs read this register.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) cycles, options(nomem, nostack)) };
    cycles
}

/// Returns the time domain's id.
pub fn register(domain: u32, attributes: NvtxTimeDomain) -> u64 {
    let id = chosen_or_new_id(attributes.timeDomainId);
    TIME_DOMAINS.insert(domain, id, attributes);
    if attributes.scopeId != 0 {
        SCOPES.insert(domain, attributes.scopeId, id);
    }
    id
}

/// The time domain of timestamps whose schema names none.
pub fn of_scope(domain: u32, scope: u64) -> u64 {
    SCOPES.get(domain, scope).copied().unwrap_or(sys::NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED.into())
}

pub fn add_timer(domain: u32, id: u64, read: impl Fn() -> i64 + Send + Sync + 'static) {
    TIMERS.insert(domain, id, Timer::new(read));
}

/// Notes that two time domains had these values at once, and by what factor they differ if the program knows that.
pub fn relate(domain: u32, source: u64, target: u64, point: NvtxSyncPoint, factor: Option<f64>) {
    let reversed = NvtxSyncPoint { src: point.dst, dst: point.src };
    for (source, target, last, factor) in
        [(source, target, point, factor), (target, source, reversed, factor.map(f64::recip))]
    {
        let known = RELATIONS.get(domain, source).filter(|known| known.target == target);
        // A time domain that can already be converted keeps its existing relation.
        if known.is_some() || conversion(domain, source).is_none() {
            let first = known.map_or(last, |known| known.first);
            let stated_slope = factor.or(known.and_then(|known| known.stated_slope));
            RELATIONS.insert(domain, source, Relation { target, first, last, stated_slope });
        }
    }
}

/// The conversion to the collector's clock, or `None` if the program has not related the time domain to it yet.
pub fn conversion(domain: u32, id: u64) -> Option<Conversion> {
    chained_conversion(domain, id, MAX_CONVERSIONS)
}

fn chained_conversion(domain: u32, id: u64, steps_left: u32) -> Option<Conversion> {
    let attributes = TIME_DOMAINS.get(domain, id);
    let tick_ns = attributes.filter(|own| own.timerResolution > 0).map(|own| 1e9 / own.timerResolution as f64);
    let by_relation = || {
        let relation = RELATIONS.get(domain, id)?;
        let next = chained_conversion(domain, relation.target, steps_left.checked_sub(1)?)?;
        let slope = relation.stated_slope.or_else(|| slope(relation.first, relation.last));
        Some(Conversion { point: relation.last, slope: slope.or(tick_ns.map(|tick| tick / next.slope))? }.then(next))
    };
    predefined(attributes.map_or(id, |own| own.timestampTypeId))
        .or_else(|| TIMERS.get(domain, id)?.conversion(tick_ns))
        .or_else(by_relation)
}

fn predefined(timestamp_type: u64) -> Option<Conversion> {
    let clock = match u32::try_from(timestamp_type).ok()? {
        sys::NVTX_TIMESTAMP_TYPE_TOOL_PROVIDED
        | sys::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC
        | sys::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_COARSE
        | sys::NVTX_TIMESTAMP_TYPE_CPP_STEADY_CLOCK => return Some(Conversion::IDENTITY),
        sys::NVTX_TIMESTAMP_TYPE_CPU_TSC => return CYCLE_COUNTER.get()?.conversion(None),
        sys::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME
        | sys::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_REALTIME_COARSE
        | sys::NVTX_TIMESTAMP_TYPE_C_TIMESPEC_GET
        | sys::NVTX_TIMESTAMP_TYPE_CPP_SYSTEM_CLOCK => libc::CLOCK_REALTIME,
        sys::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_MONOTONIC_RAW => libc::CLOCK_MONOTONIC_RAW,
        sys::NVTX_TIMESTAMP_TYPE_CPU_CLOCK_GETTIME_BOOTTIME => libc::CLOCK_BOOTTIME,
        _ => return None,
    };
    let point = compare(|| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a live struct.
        unsafe { libc::clock_gettime(clock, &mut time) };
        time.tv_sec * 1_000_000_000 + time.tv_nsec
    });
    Some(Conversion { point, slope: 1.0 })
}
