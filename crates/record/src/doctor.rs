//! Checks that this machine has everything that a recording needs, before a real run.

use std::ffi::OsString;
use std::path::PathBuf;

use gpuscope_cuda::{CudaVersion, Cupti, Driver, MetricHost, cupti_advice};
use gpuscope_wire::Settings;

use crate::control::supervisor::record;
use crate::launch::embedded;
use crate::launch::program::ProgramExit;
use crate::system::permissions::{PERMISSION_FIX, counter_rights};
use crate::system::procfs;
use crate::{Problem, RunOptions};

/// The outcome of one check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckStatus {
    Good,
    /// Something is wrong, but timelines can still be recorded.
    Warning,
    Failed,
}

/// One line of the doctor's output.
#[derive(Debug)]
pub struct Check {
    pub subject: &'static str,
    pub status: CheckStatus,
    /// What was found and, for a fault, how to fix it.
    pub finding: String,
}

impl Check {
    fn new(subject: &'static str, status: CheckStatus, finding: impl ToString) -> Self {
        Self { subject, status, finding: finding.to_string() }
    }
}

/// Runs all checks. `trial` is a command that calls [`run_trial`], and is recorded as any program would be.
pub fn run_checks(trial: (OsString, Vec<OsString>), cupti: Option<PathBuf>) -> Vec<Check> {
    let mut checks = vec![match embedded::unpack(&embedded::COLLECTOR) {
        Ok(path) => Check::new("Collector", CheckStatus::Good, format_args!("loads from {}", path.display())),
        Err(error) => Check::new("Collector", CheckStatus::Failed, error),
    }];
    checks.extend(driver_and_gpus());
    if checks.iter().all(|check| check.status == CheckStatus::Good) {
        checks.extend(trial_recording(trial, cupti.clone()));
        checks.push(counter_permission());
        let driver = Driver::load().and_then(|driver| driver.version());
        checks.extend(driver.into_iter().flat_map(|driver| counter_limits(driver, cupti.clone())));
    }
    checks
}

/// Runs the smallest CUDA program that leaves a trace: one memset.
pub fn run_trial() -> gpuscope_cuda::Result<()> {
    let driver = Driver::load()?;
    driver.init()?;
    driver.run_trial_memset(0)
}

fn driver_and_gpus() -> Vec<Check> {
    let (driver, version) = match Driver::load().and_then(|driver| driver.version().map(|version| (driver, version))) {
        Ok(found) => found,
        Err(cause) => {
            let fix =
                "Install the NVIDIA driver, or start the container with `--gpus all`. Reading reports needs neither";
            return vec![Check::new("Driver", CheckStatus::Failed, format_args!("{cause}. {fix}"))];
        }
    };
    if version.major < 12 {
        return vec![Check::new(
            "Driver",
            CheckStatus::Failed,
            format_args!("it is for CUDA {version}. Update it to one for 12 or later"),
        )];
    }
    let names = || -> gpuscope_cuda::Result<Vec<String>> {
        driver.init()?;
        (0..driver.device_count()?).map(|device| driver.device_name(device)).collect()
    };
    let gpus = match names() {
        Ok(names) => Check::new("GPUs", CheckStatus::Good, names.join(", ")),
        Err(cause) => Check::new(
            "GPUs",
            CheckStatus::Failed,
            format_args!("{cause}. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES"),
        ),
    };
    vec![Check::new("Driver", CheckStatus::Good, format_args!("for CUDA {version}")), gpus]
}

fn trial_recording((program, arguments): (OsString, Vec<OsString>), cupti: Option<PathBuf>) -> Vec<Check> {
    const SUBJECT: &str = "Recording";
    let run = || -> crate::Result<_> {
        let folder = tempfile::tempdir().map_err(crate::Error::Setup)?;
        let collector = Settings { cuda: true, cupti, ..Default::default() };
        let options = RunOptions {
            program,
            arguments,
            output: Some(crate::Destination { name: folder.path().join("trial").into(), ..Default::default() }),
            collector,
            ..Default::default()
        };
        record(&options, |_| {}).map(|(summary, program)| (summary, program.wait()))
    };
    let (summary, exit) = match run() {
        Ok(outcome) => outcome,
        Err(error) => return vec![Check::new(SUBJECT, CheckStatus::Failed, error)],
    };
    let mut checks: Vec<Check> =
        summary.cupti.iter().map(|cupti| Check::new("CUPTI", CheckStatus::Good, cupti)).collect();
    checks.extend(summary.problems.iter().map(|problem| match problem {
        Problem::NoCupti { .. } => Check::new("CUPTI", CheckStatus::Failed, problem),
        Problem::OtherSubscriber { .. } => Check::new("Other tools", CheckStatus::Failed, problem),
        Problem::ReplacedInjection { .. } => Check::new("Other tools", CheckStatus::Warning, problem),
        Problem::Unavailable(_) => Check::new(SUBJECT, CheckStatus::Warning, problem),
        _ => Check::new(SUBJECT, CheckStatus::Failed, problem),
    }));
    checks.push(match (summary.counts.memsets, exit) {
        (1, ProgramExit::Exited(0)) if summary.loss.is_complete() => {
            Check::new(SUBJECT, CheckStatus::Good, "a trial program was recorded")
        }
        (_, ProgramExit::Exited(0)) => {
            Check::new(SUBJECT, CheckStatus::Failed, "a trial program ran, but was not recorded completely")
        }
        _ => {
            Check::new(SUBJECT, CheckStatus::Failed, "a trial program could not use the first GPU. Check `nvidia-smi`")
        }
    });
    checks
}

/// Returns a warning for each way in which the releases of the driver and of CUPTI limit counters.
fn counter_limits(driver: CudaVersion, cupti: Option<PathBuf>) -> Vec<Check> {
    let cupti = cupti.or_else(MetricHost::find).and_then(|path| Cupti::load(&path).ok());
    let release = cupti.and_then(|cupti| cupti.version().ok());
    let mut limits = Vec::new();
    if release.is_none_or(|release| release.major != driver.major || release < CudaVersion { major: 12, minor: 6 }) {
        limits.push(format!(
            "they need a CUPTI of the driver's major release, from CUDA 12.6 or later. To get one, {}",
            cupti_advice(driver)
        ));
    }
    if driver < (CudaVersion { major: 12, minor: 4 }) {
        limits.push(
            "a driver before CUDA 12.4 cannot list a kernel's arguments, so kernels are not replayed. For more than one \
             pass, use --replay-mode rotate or application"
                .to_owned(),
        );
    }
    limits.into_iter().map(|limit| Check::new("Counters", CheckStatus::Warning, limit)).collect()
}

fn counter_permission() -> Check {
    let (admin_only, is_admin) = counter_rights();
    let dcgm = procfs::processes().any(|(_, task)| matches!(task.name.as_str(), "nv-hostengine" | "dcgm-exporter"));
    check_counters(admin_only, is_admin, dcgm)
}

fn check_counters(admin_only: Option<bool>, is_admin: bool, dcgm_runs: bool) -> Check {
    let warning = |finding: &str| Check::new("Counters", CheckStatus::Warning, finding);
    match admin_only {
        Some(true) if !is_admin => warning(&format!(
            "the driver restricts hardware counters to administrators (ERR_NVGPUCTRPERM); timelines do not need them. \
             {PERMISSION_FIX}"
        )),
        None if !is_admin => warning("the driver does not say whether this user may read hardware counters"),
        _ if dcgm_runs => warning("permitted, but DCGM runs and may hold them. `dcgmi profile --pause` frees them"),
        _ => Check::new("Counters", CheckStatus::Good, "this user may read hardware counters"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_need_permission_only_where_the_driver_restricts_them() {
        assert!(check_counters(Some(true), false, false).finding.contains("NVreg_RestrictProfilingToAdminUsers=0"));
        assert_eq!(check_counters(Some(true), true, false).status, CheckStatus::Good);
        assert_eq!(check_counters(Some(false), false, false).status, CheckStatus::Good);
        assert!(check_counters(Some(false), false, true).finding.contains("DCGM"));
    }
}
