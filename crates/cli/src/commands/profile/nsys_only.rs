//! The flags of `nsys profile`, `launch` and `start` that we do not support.

use crate::ignored::UnsupportedFlags;

#[rustfmt::skip]
const LONG_ONLY: &[&str] = &[
    "accelerator-trace", "auto-report-name", "clock-frequency-changes", "command-file", "cpu-cluster-events",
    "cpu-core-events", "cpu-core-metrics", "cpu-socket-events", "cpu-socket-metrics", "cuda-flush-interval", "dask",
    "debug-symbols", "discard-environment", "duration-frames", "enable", "event-sample", "event-sampling-frequency",
    "event-sampling-interval", "flush-on-cudaprofilerstop", "ftrace", "ftrace-keep-user-config", "gds-metrics",
    "gpu-metrics-set", "gpu-video-device",
    "gpu-video-devices", "gpuctxsw", "hotkey-capture", "ib-net-info-devices", "ib-net-info-files", "ib-net-info-output",
    "ib-switch-congestion-devices", "ib-switch-congestion-nic-device", "ib-switch-congestion-percent",
    "ib-switch-congestion-threshold-high", "ib-switch-metrics-devices", "ib-switch-metrics-nic-device", "nccl-trace",
    "nic-metrics", "nvtx-domain-exclude", "nvtx-domain-include", "os-events",
    "osrt-backtrace-depth", "osrt-backtrace-stack-size", "osrt-backtrace-threshold", "osrt-file-access",
    "python-functions-trace", "resolve-symbols", "run-as", "samples-per-backtrace", "sampling-period",
    "sampling-trigger", "soc-metrics", "start-frame-index", "stop-on-range-end", "storage-metrics",
    "cpu-metrics", "dts-api-port", "event-sampling-multiplex-interval", "gds-libs-path", "ib-switch-congestion-device",
    "ib-switch-metrics-device", "process-scope", "show-source-info", "soc-metrics-frequency", "soc-metrics-set",
];

#[rustfmt::skip]
const LONG_ONLY_AT_START: &[&str] = &[
    "cpu-core-events", "cpuctxsw", "debug-symbols", "event-sample", "event-sampling-frequency",
    "event-sampling-interval", "flush-on-cudaprofilerstop", "ftrace", "ftrace-keep-user-config", "gpu-metrics-device",
    "gpu-metrics-devices", "gpu-metrics-frequency", "gpu-metrics-set", "gpu-video-device", "gpu-video-devices",
    "gpuctxsw", "ib-net-info-devices", "ib-net-info-files", "ib-net-info-output", "ib-switch-congestion-devices",
    "ib-switch-congestion-nic-device", "ib-switch-congestion-percent", "ib-switch-congestion-threshold-high",
    "ib-switch-metrics-devices", "ib-switch-metrics-nic-device", "nic-metrics", "os-events", "samples-per-backtrace",
    "sampling-frequency", "sampling-period",
    "cpu-metrics", "dts-api-port", "event-sampling-multiplex-interval", "ib-switch-congestion-device",
    "ib-switch-metrics-device", "enable", "storage-metrics", "syscall",
];

/// The flags of `nsys profile` and `nsys launch` that are accepted and ignored.
#[derive(Debug)]
pub struct NsysOnly;

impl UnsupportedFlags for NsysOnly {
    const WITH_VALUE: &[&str] = LONG_ONLY;
    const WITH_SHORT_FORM: &[(char, &str)] = &[('b', "backtrace")];
    const WITHOUT_VALUE: &[&str] = &[];
}

/// The flags of `nsys start` that are accepted and ignored.
#[derive(Debug)]
pub struct NotAtStart;

impl UnsupportedFlags for NotAtStart {
    const WITH_VALUE: &[&str] = LONG_ONLY_AT_START;
    const WITH_SHORT_FORM: &[(char, &str)] = &[('b', "backtrace"), ('s', "sample"), ('x', "stop-on-exit")];
    const WITHOUT_VALUE: &[&str] = &[];
}
