//! The control page, which all processes of a run share. It says whether to record right now, and holds the settings.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::unistd::Pid;

use crate::mapping::Mapping;
use crate::monitor::Detail;
use crate::{Settings, now};

const LAUNCHER_SILENCE: Duration = Duration::from_secs(2);

/// The fixed start of the control page. The encoded settings follow it.
#[repr(C)]
struct Page {
    capture: AtomicU64,
    /// When the launcher last drained the rings.
    heartbeat: AtomicU64,
    /// The process and the GPU from which the launcher wants a checkpoint, or zero.
    checkpoint: AtomicU64,
    /// A futex that counts calls of `wake`.
    wakeups: AtomicU32,
    /// The number of the last capture window that triggers may open.
    last_window: AtomicU32,
    /// Counts the times that the launcher has asked for all records.
    flush_requests: AtomicU32,
    /// The code of a [`Detail`].
    detail: AtomicU32,
    launcher: i32,
}

/// The stage of a run that both records a timeline and collects counters. Any other run is always `Recording`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunStage {
    #[default]
    Recording,
    /// The timeline is paused while one process measures.
    Rotating,
    /// The program runs a second time, for kernel replay.
    Replaying,
}

/// A snapshot of the state of a run's capture windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CaptureState {
    /// How many windows have been opened.
    pub windows: u32,
    /// How many processes keep the window open, so that the first rank to stop does not cut the others short.
    pub holders: u16,
    /// Whether the run is over, so that collectors send what they have and stop for good.
    pub finished: bool,
    pub stage: RunStage,
}

impl CaptureState {
    pub fn is_capturing(self) -> bool {
        self.holders > 0 && !self.finished && self.stage == RunStage::Recording
    }

    fn pack(self) -> u64 {
        u64::from(self.windows) << 32
            | u64::from(self.holders) << 16
            | (self.stage as u64) << 1
            | u64::from(self.finished)
    }

    fn unpack(bits: u64) -> Self {
        let stage = match bits >> 1 & 3 {
            0 => RunStage::Recording,
            1 => RunStage::Rotating,
            _ => RunStage::Replaying,
        };
        Self { windows: (bits >> 32) as u32, holders: (bits >> 16) as u16, finished: bits & 1 != 0, stage }
    }
}

/// One process's mapping of the control page.
#[derive(Debug)]
pub struct ControlPage {
    mapping: Mapping,
    settings: Settings,
}

impl ControlPage {
    pub(crate) fn create(settings: Settings) -> io::Result<(Self, OwnedFd)> {
        let encoded = postcard::to_stdvec(&settings).map_err(io::Error::other)?;
        let (mapping, descriptor) = Mapping::create(size_of::<Page>() + encoded.len())?;
        let page = Page {
            capture: AtomicU64::new(0),
            heartbeat: AtomicU64::new(now()),
            checkpoint: AtomicU64::new(0),
            wakeups: AtomicU32::new(0),
            last_window: AtomicU32::new(settings.max_windows.unwrap_or(u32::MAX)),
            flush_requests: AtomicU32::new(0),
            detail: AtomicU32::new(Detail::default() as u32),
            launcher: Pid::this().as_raw(),
        };
        // SAFETY: the mapping has room for both, and nobody else has it yet.
        unsafe {
            mapping.base().cast::<Page>().write(page);
            mapping.base().add(size_of::<Page>()).copy_from(encoded.as_ptr(), encoded.len());
        }
        Ok((Self { mapping, settings }, descriptor))
    }

    pub(crate) fn open(descriptor: &OwnedFd) -> io::Result<Self> {
        let mapping = Mapping::open(descriptor, size_of::<Page>())?;
        // SAFETY: this is the rest of the mapping, which never changes.
        let encoded = unsafe {
            std::slice::from_raw_parts(mapping.base().add(size_of::<Page>()), mapping.len() - size_of::<Page>())
        };
        Ok(Self { settings: postcard::from_bytes(encoded).map_err(io::Error::other)?, mapping })
    }

    fn page(&self) -> &Page {
        // SAFETY: the mapping has the size of a page, any bytes are a valid one, and only its atomics change.
        unsafe { &*self.mapping.base().cast() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn state(&self) -> CaptureState {
        CaptureState::unpack(self.page().capture.load(Ordering::Acquire))
    }

    /// Opens a capture window, or joins the open one, and returns its number. Returns `None` if no more may be opened.
    pub fn hold_window(&self) -> Option<u32> {
        let held = self.update(|state| {
            let opens = state.holders == 0;
            let allowed = !state.finished && (!opens || self.may_open_another(state));
            let windows = state.windows.saturating_add(opens.into());
            allowed.then_some(CaptureState { windows, holders: state.holders.checked_add(1)?, ..state })
        });
        held.map(|state| state.windows)
    }

    /// Closes that window if nobody else holds it.
    pub fn release_window(&self, window: u32) {
        self.update(|state| {
            Some(CaptureState { holders: state.holders.checked_sub(1)?, ..state }).filter(|_| state.windows == window)
        });
    }

    /// Closes the window whoever holds it, and allows no other.
    pub fn close_window(&self) {
        self.page().last_window.store(0, Ordering::Release);
        self.update(|state| Some(CaptureState { holders: 0, ..state }));
    }

    /// Lets triggers open this many more windows, or any number for `None`.
    pub fn allow_windows(&self, more: Option<u32>) {
        let last = self.state().windows.saturating_add(more.unwrap_or(u32::MAX));
        self.page().last_window.store(last, Ordering::Release);
    }

    /// Whether the last window that is allowed has closed.
    pub fn windows_used_up(&self) -> bool {
        let state = self.state();
        state.holders == 0 && !self.may_open_another(state)
    }

    fn may_open_another(&self, state: CaptureState) -> bool {
        state.windows < self.page().last_window.load(Ordering::Acquire)
    }

    /// Asks every collector to send its records, followed by the round number that this returns.
    pub fn request_flush(&self) -> u32 {
        let round = self.page().flush_requests.fetch_add(1, Ordering::AcqRel) + 1;
        self.wake();
        round
    }

    pub fn flush_requests(&self) -> u32 {
        self.page().flush_requests.load(Ordering::Acquire)
    }

    pub fn set_detail(&self, detail: Detail) {
        self.page().detail.store(detail as u32, Ordering::Release);
        self.wake();
    }

    pub fn detail(&self) -> Detail {
        Detail::from_code(self.page().detail.load(Ordering::Acquire) as u8)
    }

    pub fn set_stage(&self, stage: RunStage) {
        self.update(|state| Some(CaptureState { stage, ..state }));
    }

    /// Asks a process for a rotation checkpoint. Takes its pid and a CUDA ordinal, or `None` to withdraw the request.
    pub fn request_checkpoint(&self, from: Option<(u32, u32)>) {
        let bits = from.map_or(0, |(pid, device)| u64::from(pid) << 32 | u64::from(device));
        self.page().checkpoint.store(bits, Ordering::Release);
    }

    /// The ordinal of the GPU on which this process is to make a checkpoint, if any.
    pub fn requested_checkpoint(&self, pid: u32) -> Option<u32> {
        let bits = self.page().checkpoint.load(Ordering::Acquire);
        (bits >> 32 == u64::from(pid)).then_some(bits as u32)
    }

    pub fn finish(&self) {
        self.update(|state| Some(CaptureState { finished: true, ..state }));
    }

    fn update(&self, change: impl Fn(CaptureState) -> Option<CaptureState>) -> Option<CaptureState> {
        let mut changed = None;
        let _ = self.page().capture.fetch_update(Ordering::AcqRel, Ordering::Acquire, |bits| {
            changed = change(CaptureState::unpack(bits));
            changed.map(CaptureState::pack)
        });
        self.wake();
        changed
    }

    /// Ends the [`wait`](Self::wait) of every process. Safe in a signal handler.
    pub fn wake(&self) {
        let word = &self.page().wakeups;
        word.fetch_add(1, Ordering::AcqRel);
        // SAFETY: the address is that of a live, aligned word.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }

    pub fn wakeups(&self) -> u32 {
        self.page().wakeups.load(Ordering::Acquire)
    }

    /// Sleeps until [`wakeups`](Self::wakeups) is no longer `seen`, for at most `timeout`.
    pub fn wait(&self, seen: u32, timeout: Duration) {
        let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
        // SAFETY: both pointers are to live values.
        unsafe { libc::syscall(libc::SYS_futex, self.page().wakeups.as_ptr(), libc::FUTEX_WAIT, seen, &timeout) };
    }

    pub fn record_heartbeat(&self) {
        self.page().heartbeat.store(now(), Ordering::Relaxed);
    }

    /// Whether the launcher has died. Both tests are needed: a missing heartbeat can be Ctrl-Z, and the launcher's pid
    /// means nothing in another namespace.
    pub fn launcher_is_gone(&self) -> bool {
        let silence = Duration::from_nanos(now().saturating_sub(self.page().heartbeat.load(Ordering::Relaxed)));
        silence > LAUNCHER_SILENCE
            && nix::sys::signal::kill(Pid::from_raw(self.page().launcher), None) == Err(Errno::ESRCH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::CaptureTrigger;

    #[test]
    fn settings_reach_the_other_end() {
        let trigger = CaptureTrigger::NvtxRange { text: "步骤".into(), domain: Some(String::new()) };
        let cupti = Some("/lib/libcupti.so.13".into());
        let settings =
            Settings { nvtx: true, allocations: true, trigger, max_windows: Some(3), cupti, ..Default::default() };
        let (_launcher, descriptor) = ControlPage::create(settings.clone()).unwrap();
        assert_eq!(*ControlPage::open(&descriptor).unwrap().settings(), settings);
    }

    #[test]
    fn a_window_stays_open_until_its_last_holder_leaves() {
        let (control, _) = ControlPage::create(Settings { max_windows: Some(1), ..Default::default() }).unwrap();
        assert_eq!([control.hold_window(), control.hold_window()], [Some(1); 2]);
        control.release_window(1);
        assert!(control.state().is_capturing() && !control.windows_used_up());
        control.release_window(1);
        assert!(!control.state().is_capturing() && control.windows_used_up());
        assert_eq!(control.hold_window(), None);
    }

    #[test]
    fn a_holder_of_a_closed_window_cannot_end_the_next() {
        let (control, _) = ControlPage::create(Settings::default()).unwrap();
        control.hold_window();
        control.close_window();
        assert_eq!(control.hold_window(), None);
        control.allow_windows(Some(1));
        assert_eq!(control.hold_window(), Some(2));
        control.release_window(1);
        assert!(control.state().is_capturing());
    }
}
