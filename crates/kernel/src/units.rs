//! Derives the unit of a metric, as ncu prints it, from the metric's name. Reports do not store units.

/// Units that do not follow from [`UNIT_OF_WORD`], each with the substrings of names that have it. The first match
/// applies.
const EXCEPTIONS: &[(&str, &[&str])] = &[
    ("%/register", &["pct_occupancy_per_register_count"]),
    ("%/byte", &["pct_occupancy_per_shared_mem_size"]),
    (
        "",
        &[
            "device__",
            "derived__l1tex__",
            "derived__memory_l1_",
            "pct_occupancy_per_barrier_count",
            "launch__occupancy_per_",
            "_per_opcode",
            "explicit_evict_type",
            "memory_l1_sectors_",
            "__average_xbar2gpc_",
            "thread_inst_executed_per_inst",
            "thread_inst_executed_pred_on_per_inst",
            "__average_inst_latency",
            "average_branch_targets_threads_uniform",
            "l1tex__f_cycles_active",
            "gcc__xbar2gcc_sectors",
            "syslts__t_tag_requests",
        ],
    ),
    ("%", &["_pct", "derived__pct_"]),
    ("thread", &["_avg_thread_", "derived__sm__sass", "derived__smsp__sass", "launch__thread_count"]),
    ("block", &["launch__block_dim", "launch__cluster_max_potential_size", "launch__occupancy_limit_"]),
    ("cluster", &["launch__cluster_max_active"]),
    ("SM", &["launch__sm_count"]),
    ("register/thread", &["registers_per_thread"]),
    ("register", &["registers_allocated"]),
    ("byte/block", &["launch__shared_mem_per_block"]),
    ("byte/sector", &["_bytes_per_sector"]),
    ("sector", &["derived__memory_l2_theoretical"]),
    (
        "byte",
        &["l2_cache_size", "shared_mem_config_size", "memory_l2_sectors_", "mem_tensor_reads", "mem_tensor_writes"],
    ),
    ("sectors", &["memory_l1_", "memory_l2_"]),
    ("sample", &["dropped_samples", "merged_samples"]),
    ("pass", &["replayer_passes", "aggregated_passes"]),
    ("branches", &["_branch_targets", "pcsamp_warps_issue_stalled_branch_resolving"]),
    ("inst", &["stalled_no_instructions", "average_warps_issue_stalled", "tmain_requests", "instruction_replays"]),
    ("thread/warp", &["threads_launched_per_warp"]),
    ("inst/warp", &["_per_warp.", "average_warp_latency_issue_stalled"]),
    ("inst/cycle", &["inst_issued_per_issue_active"]),
    ("tag", &["lts__t_tag_requests"]),
    ("request", &["l1tex2xbar_read_requests"]),
    (
        "cycle",
        &[
            "average_warp_latency",
            "average_cta_latency",
            "average_warps_active_per_inst",
            "writeback_active",
            "__issue_",
            "t_set_conflicts",
            "__dcc_requests",
            "__icc_requests",
            "__imc_requests",
            "__tex_requests",
        ],
    ),
];

/// The unit that each word implies. The first word of a metric's name that is listed here decides.
const UNIT_OF_WORD: &[(&str, &str)] = &[
    ("bytes", "byte"),
    ("sectors", "sector"),
    ("cycles", "cycle"),
    ("inst", "inst"),
    ("warps", "warp"),
    ("threads", "thread"),
    ("ctas", "block"),
    ("time", "ns"),
    ("requests", "request"),
    ("wavefronts", ""),
    ("conflicts", ""),
];

/// Request counts have the unit `request` only for these caches.
const OUTER_CACHES: [&str; 5] = ["lts", "syslts", "lrc", "syslrc", "gcc"];

/// Returns the base unit of a metric, such as `byte/s`. It is empty for a plain number.
pub fn unit_of(metric: &str) -> String {
    // A sampled metric has a prefix, as in `pmsampling:NAME` or `SM_A.Triage.NAME`.
    let start = metric.find("__").and_then(|at| metric[..at].rfind(['.', ':'])).map_or(0, |at| at + 1);
    let (name, suffix) = metric[start..].split_once('.').unwrap_or((&metric[start..], ""));
    if suffix.contains("pct") {
        return "%".to_owned();
    }
    let quantity = quantity_of(name, &metric[start..]);
    let is_per_cycle = suffix.ends_with("peak_sustained") || suffix.contains("per_cycle");
    let is_per_second = suffix.ends_with("per_second");
    let has_no_rates = name.starts_with("derived__") || name.contains("__ops_path_");
    match quantity {
        _ if has_no_rates || !(is_per_cycle || is_per_second) => quantity.to_owned(),
        "cycle" => if is_per_second { "hz" } else { "" }.to_owned(),
        // Resident warps add up once a cycle, so their rate is a number of warps.
        "warp" if is_per_cycle && !name.contains("launched") => quantity.to_owned(),
        _ => format!(
            "{}/{}",
            if quantity.is_empty() { "1" } else { quantity },
            if is_per_second { "s" } else { "cycle" }
        ),
    }
}

fn quantity_of(name: &str, with_suffix: &str) -> &'static str {
    if let Some((unit, _)) = EXCEPTIONS.iter().find(|(_, parts)| parts.iter().any(|part| with_suffix.contains(part))) {
        return unit;
    }
    let hardware = name.split("__").next().unwrap_or_default();
    match name.split('_').find_map(|word| UNIT_OF_WORD.iter().find(|(known, _)| *known == word)) {
        Some((_, "request")) if !OUTER_CACHES.contains(&hardware) => "",
        Some((_, unit)) => unit,
        None => "",
    }
}

/// A multiple of a base unit, such as `Kbyte` or `us`.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaledUnit {
    pub name: String,
    /// The size of this unit in base units.
    pub size: f64,
}

impl ScaledUnit {
    pub fn base(unit: &str) -> Self {
        Self { name: unit.to_owned(), size: 1.0 }
    }

    /// Returns the largest multiple of `unit` in which the magnitude of `value` is at least 1.
    pub fn fitting(unit: &str, value: f64) -> Self {
        let multiples: Vec<String> = match unit.split_once('/').unwrap_or((unit, "")) {
            ("ns", "") => ["ns", "us", "ms", "s"].map(String::from).into(),
            ("hz", "") => ["", "K", "M", "G"].map(|prefix| format!("{prefix}{unit}")).into(),
            ("byte", _) | ("flop" | "op", "s") => {
                ["", "K", "M", "G", "T", "P"].map(|prefix| format!("{prefix}{unit}")).into()
            }
            (what, "s") => ["s", "ms", "us", "ns"].map(|time| format!("{what}/{time}")).into(),
            _ => Vec::new(),
        };
        let steps = (0..).zip(multiples).map(|(step, name)| Self { name, size: 1000_f64.powi(step) });
        steps.filter(|step| value.is_finite() && step.size <= value.abs()).last().unwrap_or_else(|| Self::base(unit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_grows_with_the_value_as_in_ncu() {
        for (unit, value, name, size) in [
            ("ns", 41_696.0, "us", 1e3),
            ("byte/s", 1.07e12, "Tbyte/s", 1e12),
            ("byte/block", 1024.0, "Kbyte/block", 1e3),
            ("hz", 1.1e12, "Ghz", 1e9),
            ("sector/s", 7.8e10, "sector/ns", 1e9),
            ("byte", 0.0, "byte", 1.0),
            ("byte", f64::INFINITY, "byte", 1.0),
            ("cycle", 82_453.0, "cycle", 1.0),
        ] {
            assert_eq!(ScaledUnit::fitting(unit, value), ScaledUnit { name: name.to_owned(), size });
        }
    }
}
