//! The Rhai engine for rules, and the functions and properties that it offers to scripts.

use std::collections::BTreeMap;
use std::rc::Rc;

use rhai::{Dynamic, Engine, EvalAltResult, Map, Position};

use super::owner::Ownership;
use super::roofs::{self, COMPUTE, RoofUtilization, WARP_LATENCY};
use crate::Metrics;
use crate::occupancy::{Architecture, Block, OccupancyParameter, Resource};
use crate::profile::DURATION;
use crate::section::SectionLibrary;

/// The most operations that one script may run. The built-in rules take under a thousand.
pub(super) const MAX_STEPS: u64 = 1_000_000;
pub(super) const MAX_STRING_BYTES: usize = 16 << 10;
pub(super) const MAX_ITEMS: usize = 10_000;
pub(super) const MAX_CALL_DEPTH: usize = 16;
pub(super) const OPCODES: &str = "sass__inst_executed_per_opcode";
/// In these states a warp is issuing or is queued for a busy unit, so more warps would not help.
const CONTENTION_STATES: [&str; 6] =
    ["selected", "not_selected", "math_pipe_throttle", "mio_throttle", "lg_throttle", "tex_throttle"];
/// The metrics that show the use of the tensor memory accelerator (TMA). Only the first leaves out stores.
const TMA_METRICS: [&str; 3] = [
    "l1tex__m_xbar2l1tex_read_bytes_mem_global_op_tma_ld.sum",
    "sm__pipe_tma_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "l1tex__tmain_requests.avg.pct_of_peak_sustained_elapsed",
];
/// The metrics that count `cp.async` instructions.
const ASYNC_COPY_METRICS: [&str; 2] = ["smsp__sass_inst_executed_op_ldgsts.sum", "smsp__inst_executed_op_ldgsts.sum"];
/// Two stages of a small tile of a matrix product take this much shared memory.
const MIN_PIPELINE_BYTES: f64 = 16384.0;

type Result<T> = std::result::Result<T, Box<EvalAltResult>>;

/// The error value that ends a script when the launch lacks a metric. It holds the metric's name.
#[derive(Clone)]
pub(super) struct MissingMetric(pub String);

/// Everything that a script can read about one launch.
pub(super) struct RuleInputs {
    pub metrics: Metrics,
    pub roofs: Option<RoofUtilization>,
    pub library: Rc<SectionLibrary>,
    pub name: String,
    pub ownership: Ownership,
    pub architecture: Option<Architecture>,
}

/// The `kernel` variable of a script.
#[derive(Clone)]
pub(super) struct Kernel(pub Rc<RuleInputs>);

fn missing_metric(metric: &str) -> Box<EvalAltResult> {
    EvalAltResult::ErrorRuntime(Dynamic::from(MissingMetric(metric.to_owned())), Position::NONE).into()
}

impl RuleInputs {
    /// Returns the finite value of a measured metric, or of one that a section derives.
    pub fn get(&self, metric: &str) -> Option<f64> {
        let derived = || self.library.metric(metric, &self.metrics).value.number();
        self.metrics.number(metric).or_else(derived).filter(|value| value.is_finite())
    }

    fn require(&self, metric: &str) -> Result<f64> {
        self.get(metric).ok_or_else(|| missing_metric(metric))
    }

    /// Returns the DRAM bytes read or written. The metric's name differs by chip, and some reports have only sectors.
    fn dram_bytes(&self, direction: &str) -> Result<f64> {
        let usual = format!("dram__bytes_{direction}.sum");
        let others = || {
            let sectors = self.get(&format!("dram__sectors_{direction}.sum")).map(|sectors| 32.0 * sectors);
            self.get(&format!("dram__bytes_op_{direction}.sum")).or(sectors)
        };
        self.require(&usual).or_else(|error| others().ok_or(error))
    }

    /// Returns the elapsed L2 cycles. L2 has its own clock; if its rate was not collected, the similar SM clock is
    /// used.
    fn l2_cycles(&self) -> Result<f64> {
        match self.get("lts__cycles_elapsed.avg.per_second") {
            Some(rate) => Ok(rate * self.require(DURATION)? / 1e9),
            None => self.require(roofs::CYCLES),
        }
    }

    /// Returns whether the first of these metrics that the launch has is above zero.
    fn is_positive(&self, metrics: &[&str]) -> Option<bool> {
        metrics.iter().find_map(|metric| self.get(metric)).map(|value| value > 0.0)
    }

    fn loads_by_tma(&self) -> bool {
        self.is_positive(&TMA_METRICS).unwrap_or(false)
    }

    /// Returns whether the kernel hides latency with asynchronous copies, and so needs few warps. Where those were not
    /// counted, a kernel with large tiles in shared memory is taken to, unless its tensor cores are known to be idle.
    fn is_pipelined(&self) -> bool {
        let has_stages = || {
            let tensor = self.roofs.as_ref().zip(roofs::roof_index("tensor").ok()).map(|(all, roof)| all.share(roof));
            self.get("launch__shared_mem_per_block_dynamic") >= Some(MIN_PIPELINE_BYTES)
                && tensor.is_none_or(|share| share > 0.01)
        };
        self.loads_by_tma() || self.is_positive(&ASYNC_COPY_METRICS).unwrap_or_else(has_stages)
    }

    /// Returns the occupancy, its limiter and the smallest change that gives more warps, or `None` if they are unknown.
    fn occupancy(&self) -> Option<Map> {
        let block = Block::of(&self.metrics)?;
        let architecture = self.architecture?;
        let occupancy = architecture.occupancy(block).ok()?;
        let (limiter, variable) = match occupancy.limiters().first()? {
            Resource::Registers => ("registers", OccupancyParameter::Registers),
            Resource::SharedMemory => ("shared memory", OccupancyParameter::SharedMemory),
            Resource::Barriers => ("barriers", OccupancyParameter::Barriers),
            Resource::Warps | Resource::Blocks => ("block size", OccupancyParameter::Threads),
        };
        let mut properties =
            Map::from([("limiter".into(), limiter.into()), ("percent".into(), occupancy.percent().into())]);
        if let Some((value, gain)) = architecture.gains(block, variable).ok()?.first() {
            let step = format!("{value} in place of {} for {}", variable.of(&architecture, block), variable.name());
            properties.insert("step".into(), format!("{step} would give {:.0}%", gain.percent()).into());
        }
        Some(properties)
    }

    /// Returns how often each opcode was executed.
    fn opcodes(&self) -> Map {
        let counts = self.metrics.instances(OPCODES).iter().filter_map(|instance| match &instance.key {
            crate::Value::Text(opcode) => Some(((**opcode).into(), instance.value.number()?.into())),
            _ => None,
        });
        BTreeMap::from_iter(counts)
    }
}

/// Builds an engine whose scripts have no files, clock, output or `eval`, and bounded operations and value sizes.
pub(super) fn engine() -> Engine {
    let mut engine = Engine::new();
    engine.set_max_operations(MAX_STEPS).set_max_call_levels(MAX_CALL_DEPTH).set_max_expr_depths(64, 32);
    engine.set_max_string_size(MAX_STRING_BYTES).set_max_array_size(MAX_ITEMS).set_max_map_size(MAX_ITEMS);
    engine.set_max_variables(1000);
    engine.disable_symbol("eval").on_print(|_| {}).on_debug(|_, _, _| {});
    // Rhai's own `sleep` would block the whole run within a single operation, where no limit is checked.
    engine.register_fn("sleep", |_: i64| ()).register_fn("sleep", |_: f64| ());

    engine
        .register_type_with_name::<Kernel>("Kernel")
        .register_indexer_get(|kernel: &mut Kernel, metric: &str| kernel.0.require(metric))
        .register_fn("get", |kernel: &mut Kernel, metric: &str| {
            kernel.0.get(metric).map_or(Dynamic::UNIT, Dynamic::from)
        })
        .register_fn("roof", |kernel: &mut Kernel, id: &str| -> Result<f64> {
            Ok(kernel.0.roofs.as_ref().ok_or_else(|| missing_metric(COMPUTE))?.share(roofs::roof_index(id)?))
        })
        .register_fn("stall", |kernel: &mut Kernel, state: &str| -> Result<f64> {
            kernel.0.require(WARP_LATENCY)?;
            roofs::stall_share(&kernel.0.metrics, state).ok_or_else(|| missing_metric(&roofs::stall_metric(state)))
        })
        .register_fn("dram_bytes", |kernel: &mut Kernel, direction: &str| kernel.0.dram_bytes(direction))
        .register_get("waiting", |kernel: &mut Kernel| {
            let contending = CONTENTION_STATES.iter().filter_map(|state| roofs::stall_share(&kernel.0.metrics, state));
            (1.0 - contending.sum::<f64>()).max(0.0)
        })
        .register_get("name", |kernel: &mut Kernel| kernel.0.name.clone())
        .register_get("owner", |kernel: &mut Kernel| kernel.0.ownership.owner.id().to_owned())
        .register_get("is_library", |kernel: &mut Kernel| kernel.0.ownership.owner.is_library())
        .register_get("loads_by_tma", |kernel: &mut Kernel| kernel.0.loads_by_tma())
        .register_get("is_pipelined", |kernel: &mut Kernel| kernel.0.is_pipelined())
        .register_get("sms", |kernel: &mut Kernel| {
            kernel
                .0
                .require("launch__sm_count")
                .or_else(|error| kernel.0.get("device__attribute_multiprocessor_count").ok_or(error))
        })
        .register_get("cycles", |kernel: &mut Kernel| kernel.0.require(roofs::CYCLES))
        .register_get("l2_cycles", |kernel: &mut Kernel| kernel.0.l2_cycles())
        .register_get("opcodes", |kernel: &mut Kernel| kernel.0.opcodes())
        .register_get("occupancy", |kernel: &mut Kernel| kernel.0.occupancy().unwrap_or_default())
        .register_fn("stall_metric", roofs::stall_metric)
        .register_fn("share", |part: f64, whole: f64| if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 })
        .register_fn("percent", |share: f64| format!("{:.0}%", 100.0 * share))
        .register_fn("number", |value: f64| {
            format!("{value:.*}", usize::from(value.abs() < 10.0 && (value - value.round()).abs() >= 0.05))
        });
    engine
}
