//! Lists the flags of `ncu` that gpuscope accepts and ignores.

use crate::ignored::UnsupportedFlags;

/// The unsupported flags of `gpuscope kernels`.
#[derive(Debug)]
pub struct NcuOnly;

#[rustfmt::skip]
impl UnsupportedFlags for NcuOnly {
    const WITH_VALUE: &[&str] = &[
        "app-replay-buffer", "app-replay-match", "app-replay-mode", "call-stack-type", "config-file",
        "config-file-path", "import-sass", "injection-path-32", "injection-path-64", "max-connections", "mode", "mps",
        "mps-num-clients", "mps-timeout", "native-exclude", "native-include", "nvtx-push-pop-scope",
        "pipeline-boost-state", "pm-sampling-buffer-size", "pm-sampling-interval", "pm-sampling-max-passes",
        "preload-library", "print-nvtx-rename", "python-exclude", "python-include", "range-filter",
        "range-replay-options", "rename-kernels-export", "rename-kernels-path", "resolve-source-file",
        "sampling-buffer-size", "sampling-interval", "sampling-max-passes", "section-folder-recursive",
        "target-processes-filter", "warp-sampling-buffer-size", "warp-sampling-interval", "warp-sampling-max-passes",
        "communicator", "communicator-shmem-num-peers", "communicator-tcp-hostname", "communicator-tcp-num-peers",
        "communicator-tcp-port", "lockstep-nvtx-exclude", "lockstep-nvtx-include", "metric-distribution-groups",
        "warp-samples-per-interval",
    ];
    const WITH_SHORT_FORM: &[(char, &str)] = &[('p', "port")];
    const WITHOUT_VALUE: &[&str] = &[
        "call-stack", "disable-extra-suffixes", "forward-signals", "null-stdin", "open-in-ui", "print-fp",
        "print-metric-attribution", "print-rule-details", "support-32bit", "verbose",
        "disable-pm-warp-sampling", "lockstep-kernel-launch",
    ];
}
