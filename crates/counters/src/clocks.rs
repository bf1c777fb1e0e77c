//! Locks the clocks of GPUs, and makes sure that they are unlocked however the launcher ends.
//!
//! A separate process, the clock locker, holds the locks. It reads a GPU's UUID from each line of its standard input,
//! and resets all that it has locked when that input ends, which happens even if the launcher is killed.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use gpuscope_record::{nvml, uuid_text};
use nix::sys::signal::{SigSet, Signal};
use nvml_wrapper::enum_wrappers::device::ClockLimitId;
use nvml_wrapper::enums::device::GpuLockedClocksSetting;
use rustc_hash::FxHashMap;

use crate::CollectError;

const OK: &str = "ok";

/// Unlocks the clocks of the GPUs with these NVML indices, or of all GPUs if the list is empty.
pub fn reset_clocks(devices: &[u32]) -> Result<(), CollectError> {
    let nvml = nvml::load().map_err(CollectError::Clocks)?;
    let reset = || {
        let devices = if devices.is_empty() { (0..nvml.device_count()?).collect() } else { devices.to_vec() };
        devices.into_iter().try_for_each(|index| nvml.device_by_index(index)?.reset_gpu_locked_clocks())
    };
    reset().map_err(|cause| CollectError::Clocks(cause.to_string()))
}

/// The main function of the clock locker. It prints one line when it has started, and one for each line of input.
pub fn run_clock_locker() -> Result<(), CollectError> {
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
    SigSet::from_iter(signals).thread_block().map_err(|cause| gpuscope_record::Error::Setup(cause.into()))?;
    // A failed write is ignored, as the clocks must be reset even if the launcher is gone.
    let answer =
        |result: Result<(), &String>| _ = writeln!(io::stdout(), "{}", result.map_or_else(|cause| &**cause, |()| OK));
    let nvml = nvml::load();
    answer(nvml.as_ref().map(drop));
    let Ok(nvml) = nvml else { return Ok(()) };

    let mut locked = Vec::new();
    for uuid in io::stdin().lines().map_while(io::Result::ok) {
        let base = GpuLockedClocksSetting::Symbolic { lower_bound: ClockLimitId::Tdp, upper_bound: ClockLimitId::Tdp };
        let result = nvml
            .device_by_uuid(uuid)
            .and_then(|mut device| device.set_gpu_locked_clocks(base).map(|()| locked.push(device)));
        answer(result.map_err(|cause| cause.to_string()).as_ref().copied());
    }
    let failures: Vec<_> = locked.iter_mut().filter_map(|device| device.reset_gpu_locked_clocks().err()).collect();
    failures.first().map_or(Ok(()), |cause| Err(CollectError::Clocks(cause.to_string())))
}

/// The launcher's handle to the clock locker process.
pub struct ClockLocker {
    process: Child,
    answers: BufReader<ChildStdout>,
    asked: FxHashMap<[u8; 16], Result<(), String>>,
}

impl ClockLocker {
    pub fn start(mut command: Command) -> Result<Self, CollectError> {
        // In its own process group, the process survives a signal to ours.
        let mut process = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(gpuscope_record::Error::Setup)?;
        let answers = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut clock_locker = Self { process, answers, asked: FxHashMap::default() };
        clock_locker.answer().map_err(CollectError::Clocks).map(|()| clock_locker)
    }

    pub fn lock(&mut self, gpu: [u8; 16]) -> Result<(), String> {
        if !self.asked.contains_key(&gpu) {
            // If the write fails, reading the answer fails too.
            let _ = self.process.stdin.as_mut().map(|input| writeln!(input, "GPU-{}", uuid_text(gpu)));
            let answer = self.answer();
            log::debug!("locking the clocks of GPU-{}: {answer:?}", uuid_text(gpu));
            self.asked.insert(gpu, answer);
        }
        self.asked[&gpu].clone()
    }

    fn answer(&mut self) -> Result<(), String> {
        match (&mut self.answers).lines().next() {
            Some(Ok(line)) if line == OK => Ok(()),
            Some(Ok(cause)) => Err(cause),
            _ => Err("the process that locks them has exited".to_owned()),
        }
    }
}

impl Drop for ClockLocker {
    fn drop(&mut self) {
        // Waiting closes the process's standard input first, which makes it reset the clocks and exit.
        let _ = self.process.wait();
    }
}
