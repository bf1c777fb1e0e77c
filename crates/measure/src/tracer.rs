//! Gets the activity records of GPU work for a short time, and leaves CUPTI ready for any other tool.
//!
//! It does not subscribe, as `torch.profiler` keeps CUPTI's one subscription once it has run. It changes no setting
//! and registers no clock, as neither can be undone.

#![allow(unsafe_code)]

use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use gpuscope_cuda::{ActivityReader, Cupti, Error, Result, sys};
use gpuscope_record::lock;

use crate::work::WorkRecord;

/// The kinds of record that give the times of all GPU work, without serializing it.
const KINDS: [u32; 4] = [
    sys::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    sys::CUPTI_ACTIVITY_KIND_MEMCPY,
    sys::CUPTI_ACTIVITY_KIND_MEMCPY2,
    sys::CUPTI_ACTIVITY_KIND_MEMSET,
];

const BUFFER_WORDS: usize = 8 << 10;
const CALIBRATION_TIME: Duration = Duration::from_micros(300);
/// A clock that is this close to one tick in a nanosecond counts nanoseconds.
const NANOSECOND_TOLERANCE: f64 = 0.005;
/// How far a valid time may lie outside its call, as CUPTI only estimates the offset of the GPU's clock.
const MAX_SKEW_NS: f64 = 10e9;

static CUPTI: OnceLock<&Cupti> = OnceLock::new();
static BUFFERS: Mutex<ActivityBuffers> =
    Mutex::new(ActivityBuffers { lent: Vec::new(), records: Vec::new(), unread: 0 });

/// What CUPTI's callbacks share with the tracer.
struct ActivityBuffers {
    /// The buffers that CUPTI holds.
    lent: Vec<Box<[u64]>>,
    records: Vec<WorkRecord>,
    unread: usize,
}

/// Keeps the records of GPU work enabled until it is dropped.
pub struct Tracer {
    cupti: &'static Cupti,
    /// `torch.profiler` leaves CUPTI with a clock that counts the CPU's cycles.
    pub ns_per_tick: f64,
    last_drain: u64,
}

/// The work that has run since the previous drain.
pub struct TracedWork {
    /// The records, in the order of the launches.
    pub records: Vec<WorkRecord>,
    /// Whether no record is lost, and all have possible times.
    pub is_valid: bool,
}

/// Whether another tool is tracing kernels. CUPTI has no query for that, but it refuses serial kernel records then.
pub fn is_other_tool_tracing(cupti: &Cupti) -> bool {
    match cupti.set_kind(sys::CUPTI_ACTIVITY_KIND_KERNEL, true) {
        Ok(()) => cupti.set_kind(sys::CUPTI_ACTIVITY_KIND_KERNEL, false).is_err(),
        Err(error) => matches!(error, Error::Cupti { code: sys::CUPTI_ERROR_NOT_COMPATIBLE, .. }),
    }
}

impl Tracer {
    pub fn start(cupti: &'static Cupti) -> Result<Self> {
        CUPTI.get_or_init(|| cupti);
        // SAFETY: `request` hands out zeroed, aligned memory that only `complete` takes back.
        unsafe { cupti.register_buffers(request, complete) }?;
        let mut tracer = Self { cupti, ns_per_tick: 1.0, last_drain: 0 };
        KINDS.into_iter().try_for_each(|kind| cupti.set_kind(kind, true))?;
        tracer.ns_per_tick = calibrate(cupti)?;
        tracer.last_drain = cupti.timestamp()?;
        Ok(tracer)
    }

    /// Takes all records so far. The GPU must be idle.
    pub fn drain(&mut self) -> Result<TracedWork> {
        self.cupti.flush_forced()?;
        let dropped = self.cupti.take_dropped_count()?;
        let skew = (MAX_SKEW_NS / self.ns_per_tick) as u64;
        let earliest = std::mem::replace(&mut self.last_drain, self.cupti.timestamp()?).saturating_sub(skew).max(1);
        let times = earliest..self.last_drain + skew;
        let mut buffers = lock(&BUFFERS);
        let mut records = std::mem::take(&mut buffers.records);
        records.sort_by_key(|record| (record.correlation, record.graph_node, record.start));
        let is_possible =
            |work: &WorkRecord| times.contains(&work.start) && (work.start..times.end).contains(&work.end);
        let is_whole = dropped + std::mem::take(&mut buffers.unread) == 0;
        Ok(TracedWork { is_valid: is_whole && records.iter().all(is_possible), records })
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        KINDS.into_iter().for_each(|kind| _ = self.cupti.set_kind(kind, false));
        // A buffer that stayed in CUPTI would go to the next tool.
        let _ = self.drain();
    }
}

/// Returns the nanoseconds in a tick of CUPTI's clock.
fn calibrate(cupti: &Cupti) -> Result<f64> {
    let read = || {
        let (before, ticks) = (Instant::now(), cupti.timestamp()?);
        Result::Ok((before.elapsed(), before, ticks))
    };
    // The thread may be preempted within a reading, so the quickest of a few counts.
    let read_both = || (0..4).try_fold(read()?, |quickest, _| read().map(|next| next.min(quickest)));
    let (_, start, first_ticks) = read_both()?;
    std::thread::sleep(CALIBRATION_TIME);
    let (_, end, last_ticks) = read_both()?;
    let ratio = (end - start).as_nanos() as f64 / last_ticks.saturating_sub(first_ticks).max(1) as f64;
    Ok(if (ratio - 1.0).abs() < NANOSECOND_TOLERANCE { 1.0 } else { ratio })
}

unsafe extern "C" fn request(start: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let mut buffers = lock(&BUFFERS);
    buffers.lent.push(vec![0; BUFFER_WORDS].into_boxed_slice());
    let buffer = buffers.lent.last_mut().map_or(std::ptr::null_mut(), |buffer| buffer.as_mut_ptr());
    // SAFETY: CUPTI passes three places to fill.
    unsafe { (*start, *size, *max_records) = (buffer.cast(), BUFFER_WORDS * size_of::<u64>(), 0) };
}

unsafe extern "C" fn complete(_context: usize, _stream: u32, start: *mut u8, size: usize, used: usize) {
    let buffer = lock(&BUFFERS).lent.extract_if(.., |buffer| buffer.as_ptr().addr() == start.addr()).next();
    // An earlier tool may have left a buffer of its own in CUPTI.
    let (Some(_buffer), Some(cupti)) = (buffer, CUPTI.get()) else { return };
    // SAFETY: CUPTI is delivering the buffer, and has filled this much of it.
    let mut reader = unsafe { ActivityReader::new(cupti, std::slice::from_raw_parts(start, used.min(size))) };
    // Reading calls CUPTI, so it happens without the lock.
    let records = Vec::from_iter(reader.by_ref().filter_map(WorkRecord::of));
    let mut buffers = lock(&BUFFERS);
    buffers.records.extend(records);
    buffers.unread += reader.unread();
}
