//! The metrics that are sampled, under nsys's names, and the choice of those that a chip counts in one pass.

use gpuscope_cuda::Chip;

const SHARE: &str = ".avg.pct_of_peak_sustained_elapsed";
/// The suffix of clock rates, which are in hertz, as nsys stores them.
const RATE: &str = ".avg.per_second";

/// Each metric with the counters that can provide it. Those that the diagnosis needs come first, as not all may fit in
/// one pass.
const METRICS: [(&str, &[&str]); 23] = [
    ("SMs Active [Throughput %]", &["sm__cycles_active"]),
    ("SM Issue [Throughput %]", &["sm__inst_executed_realtime"]),
    ("DRAM Read Bandwidth [Throughput %]", &["dram__read_throughput", "dramc__read_throughput"]),
    ("DRAM Write Bandwidth [Throughput %]", &["dram__write_throughput", "dramc__write_throughput"]),
    (
        "Tensor Active [Throughput %]",
        &["sm__pipe_tensor_cycles_active_realtime", "sm__inst_executed_pipe_tensor_realtime"],
    ),
    ("PCIe RX Throughput [Throughput %]", &["pcie__read_bytes"]),
    ("PCIe TX Throughput [Throughput %]", &["pcie__write_bytes"]),
    ("GPC Clock Frequency [MHz]", &["gpc__cycles_elapsed"]),
    ("SYS Clock Frequency [MHz]", &["sys__cycles_elapsed"]),
    ("GR Active [Throughput %]", &["gr__cycles_active"]),
    ("GPU Active [Throughput %]", &["gpu__engine_cycles_active_gr_or_ce"]),
    (
        "Compute Warps in Flight [Throughput %]",
        &["sm__warps_active_shader_cs_realtime", "tpc__warps_active_shader_cs_realtime"],
    ),
    ("Unallocated Warps in Active SMs [Throughput %]", &["tpc__warps_inactive_sm_active_realtime"]),
    ("NVLink RX [Throughput %]", &["nvlrx__bytes"]),
    ("NVLink TX [Throughput %]", &["nvltx__bytes"]),
    ("Sync Copy Engine Active [Throughput %]", &["gpu__engine_cycles_active_any_syncce"]),
    (
        "Async Copy Engine Active [Throughput %]",
        &["gpu__engine_cycles_active_any_asyncce", "gpu__scheduler_engine_asyncce0_cycles_active"],
    ),
    ("Sync Compute in Flight [Throughput %]", &["gr__compute_cycles_active_queue_sync"]),
    ("Async Compute in Flight [Throughput %]", &["gr__compute_cycles_active_queue_async"]),
    ("Vertex/Tess/Geometry Warps in Flight [Throughput %]", &["tpc__warps_active_shader_vtg_realtime"]),
    ("Pixel Warps in Flight [Throughput %]", &["tpc__warps_active_shader_ps_realtime"]),
    ("PCIe Read Requests to BAR1 [Requests]", &["pcie__rx_requests_aperture_bar1_op_read"]),
    ("PCIe Write Requests to BAR1 [Requests]", &["pcie__rx_requests_aperture_bar1_op_write"]),
];

/// The metrics that one chip can sample together.
#[derive(Clone, Debug, Default)]
pub struct MetricSelection {
    pub names: Vec<&'static str>,
    /// CUPTI's metric for each name.
    pub counters: Vec<String>,
    /// The names of the metrics that the chip cannot sample, without their units.
    pub unavailable: Vec<&'static str>,
}

fn suffix_of(name: &str) -> &'static str {
    match name.rsplit(' ').next() {
        Some("[MHz]") => RATE,
        Some("[Requests]") => ".sum",
        _ => SHARE,
    }
}

impl MetricSelection {
    /// Chooses the metrics for a chip from [`sampled_chip`](gpuscope_cuda::MetricHost::sampled_chip).
    pub fn for_chip(chip: &Chip) -> Self {
        let mut chosen = Self::default();
        for (name, sources) in METRICS {
            // Some chips have a counter only within a group, as in `PCI.Triage.pcie__read_bytes`.
            let grouped = chip
                .metrics()
                .keys()
                .map(String::as_str)
                .filter(|known| known.rsplit_once('.').is_some_and(|(_, base)| sources.contains(&base)));
            let plain = sources.iter().copied().filter(|source| chip.metrics().contains_key(*source));
            let fits = |counter: &String| {
                let together = Vec::from_iter(chosen.counters.iter().chain([counter]));
                chip.configure(&together).is_ok_and(|configuration| configuration.passes == 1)
            };
            match plain.chain(grouped).map(|source| format!("{source}{}", suffix_of(name))).find(fits) {
                Some(counter) => {
                    chosen.names.push(name);
                    chosen.counters.push(counter);
                }
                None => chosen.unavailable.extend(name.split(" [").next()),
            }
        }
        chosen
    }

    /// Drops the NVLink metrics, for a GPU whose links are off or absent although its chip has them.
    pub fn without_nvlink(&self) -> Self {
        let mut kept = Self { unavailable: self.unavailable.clone(), ..Self::default() };
        for (name, counter) in self.names.iter().zip(&self.counters) {
            match name.starts_with("NVLink") {
                true => kept.unavailable.extend(name.split(" [").next()),
                false => {
                    kept.names.push(name);
                    kept.counters.push(counter.clone());
                }
            }
        }
        kept
    }
}

#[cfg(test)]
mod tests {
    use gpuscope_cuda::{Cupti, MetricHost};

    use super::*;

    #[test]
    #[ignore = "needs GPUSCOPE_CUDA_WHEELS"]
    fn each_generation_samples_what_the_diagnosis_needs_in_one_pass() {
        let roots = std::env::var_os("GPUSCOPE_CUDA_WHEELS").unwrap();
        let root = std::env::split_paths(&roots).find(|root| root.ends_with("13.0")).unwrap();
        let host = MetricHost::new(Cupti::load(&root.join("nvidia/cu13/lib/libcupti.so.13")).unwrap()).unwrap();
        for name in ["TU104", "GA100", "GA102", "AD102", "GH100", "GB100", "GB202"] {
            let chip = host.sampled_chip(name, Vec::new()).unwrap();
            let chosen = MetricSelection::for_chip(&chip);
            assert_eq!(chip.configure(&chosen.counters).unwrap().passes, 1);
            let lacking = METRICS[..10].iter().map(|(name, _)| *name).filter(|name| !chosen.names.contains(name));
            // Turing's counter for the tensor cores takes several passes.
            let excused = if name == "TU104" { vec!["Tensor Active [Throughput %]"] } else { Vec::new() };
            assert_eq!(Vec::from_iter(lacking), excused, "{name}");
        }
    }
}
