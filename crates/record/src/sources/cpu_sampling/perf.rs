//! Opens the perf events that sample one CPU. See `man perf_event_open`.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use perf_event_open_sys::bindings as sys;

use super::short_threads::FAST_PERIOD;
use crate::sources::perf_ring::{PerfRing, open_event};

/// How much of the top of the stack is copied with each sample. Frames beyond it are lost.
const STACK_BYTES: u32 = 32 << 10;
/// How much is copied with a sample of a [`FastTimer`]. It is less, as a ring must hold more of those.
const FAST_STACK_BYTES: u32 = 8 << 10;
/// A period of days, for a timer that is not to fire.
const IDLE_PERIOD_NS: u64 = 1 << 50;
/// The ring sizes to try. The first is what any user may lock for each CPU, which that user's runs have to share.
const RING_BYTES: [usize; 3] = [512 << 10, 256 << 10, 128 << 10];

const FIELDS: [u32; 6] = [
    sys::PERF_SAMPLE_TID,
    sys::PERF_SAMPLE_TIME,
    sys::PERF_SAMPLE_CPU,
    sys::PERF_SAMPLE_PERIOD,
    sys::PERF_SAMPLE_REGS_USER,
    sys::PERF_SAMPLE_STACK_USER,
];

/// The sampled registers, in the order of their numbers: the frame pointer, the stack pointer, the instruction pointer.
#[cfg(target_arch = "x86_64")]
pub const REGISTERS: &[u32] = &[6, 7, 8];
/// The sampled registers: the frame pointer, the link register, the stack pointer, the program counter.
#[cfg(target_arch = "aarch64")]
pub const REGISTERS: &[u32] = &[29, 30, 31, 32];

/// A second timer for one CPU, which reports through that CPU's ring. It is off at first.
pub struct FastTimer(OwnedFd);

impl FastTimer {
    fn open(cpu: i32, in_kernel_too: bool, ring: &OwnedFd) -> io::Result<Self> {
        let timer = open_event(attributes(Some(IDLE_PERIOD_NS), FAST_STACK_BYTES, in_kernel_too), cpu)?;
        // SAFETY: both descriptors are perf events.
        match unsafe { perf_event_open_sys::ioctls::SET_OUTPUT(timer.as_raw_fd(), ring.as_raw_fd()) } {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(Self(timer)),
        }
    }

    /// Sets the period, or turns the timer off. That acts on all threads, but each keeps the period that was set when
    /// it started. So the timer does not fire for threads that started while it was off.
    pub fn set(&self, period: Option<Duration>) {
        let timer = self.0.as_raw_fd();
        let nanoseconds = period.map_or(IDLE_PERIOD_NS, |period| period.as_nanos() as u64);
        let switch =
            if period.is_some() { perf_event_open_sys::ioctls::ENABLE } else { perf_event_open_sys::ioctls::DISABLE };
        // SAFETY: the descriptor is a perf event, and the kernel reads the period from the address that it is given.
        unsafe {
            perf_event_open_sys::ioctls::PERIOD(timer, &raw const nanoseconds as u64);
            switch(timer, 0);
        }
    }
}

/// Returns the attributes that the regular and the fast timer share. With no period there are no samples.
fn attributes(period_ns: Option<u64>, stack_bytes: u32, in_kernel_too: bool) -> sys::perf_event_attr {
    let mut attributes = sys::perf_event_attr {
        type_: sys::PERF_TYPE_SOFTWARE,
        size: size_of::<sys::perf_event_attr>() as u32,
        config: period_ns.map_or(sys::PERF_COUNT_SW_DUMMY, |_| sys::PERF_COUNT_SW_CPU_CLOCK).into(),
        sample_type: FIELDS.into_iter().map(u64::from).sum(),
        sample_regs_user: REGISTERS.iter().map(|number| 1 << number).sum(),
        sample_stack_user: stack_bytes,
        clockid: nix::libc::CLOCK_MONOTONIC,
        ..Default::default()
    };
    attributes.__bindgen_anon_1.sample_period = period_ns.unwrap_or(1);
    attributes.set_disabled(1);
    attributes.set_inherit(1);
    attributes.set_exclude_kernel((!in_kernel_too).into());
    attributes.set_exclude_hv(1);
    attributes.set_use_clockid(1);
    attributes.set_sample_id_all(1);
    attributes
}

/// Keeps the calling thread's events with that thread for as long as the descriptor is open.
///
/// When the kernel switches between a thread and a child that has inherited all of its events, it swaps the two sets.
/// Ours could then end with the child, after which their period cannot be set. One event that is not inherited
/// prevents the swap.
pub fn pin_events_to_thread() -> io::Result<OwnedFd> {
    let mut attributes = attributes(None, 0, false);
    attributes.set_inherit(0);
    open_event(attributes, -1)
}

/// Opens one CPU's event for each process that the calling thread starts from now on, beginning at its `exec`, and for
/// all its descendants. There is a fast timer too if that would be at least twice as fast as `period`.
pub fn open_cpu(
    cpu: i32,
    period: Option<Duration>,
    switches: bool,
    in_kernel_too: bool,
) -> io::Result<(PerfRing, Option<FastTimer>)> {
    let mut attributes = attributes(period.map(|period| period.as_nanos() as u64), STACK_BYTES, in_kernel_too);
    attributes.set_context_switch(switches.into());
    attributes.set_enable_on_exec(1);
    attributes.set_mmap(1);
    attributes.set_comm(1);
    attributes.set_comm_exec(1);
    attributes.set_task(1);
    let event = open_event(attributes, cpu)?;
    let ring = RING_BYTES.into_iter().find_map(|bytes| PerfRing::map(&event, bytes).ok());
    let ring = ring.ok_or(io::ErrorKind::OutOfMemory)?;
    let timer = (period >= Some(2 * FAST_PERIOD)).then(|| FastTimer::open(cpu, in_kernel_too, &event)).transpose()?;
    Ok((ring, timer))
}
