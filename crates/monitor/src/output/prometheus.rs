//! Serves the monitor's figures to Prometheus. No label holds a name from the program, so their number is bounded.

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use gpuscope_record::MemorySample;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use crate::Reason;
use crate::overhead::governor::Governor;
use crate::process::MonitoredProcess;
use crate::process::calls::WorkName;
use crate::steps::JudgedStep;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Further processes get no series.
const MAX_PROCESSES: usize = 64;
const TOP_FAMILIES: usize = 8;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// The metrics, which a server thread shares.
pub struct Metrics {
    step_time: Family<Labels, Histogram, fn() -> Histogram>,
    steps: Family<Labels, Counter>,
    slow_steps: Family<Labels, Counter>,
    usual_step: Gauges,
    parts: Gauges,
    families: Gauges,
    memory: Gauges,
    dumps: Family<Labels, Counter>,
    overhead: Gauge<f64, AtomicU64>,
    detail: Gauge,
    hung: Gauge,
    /// The label of each process that has series, and the series of its parts and families.
    series: BTreeMap<u32, (String, Vec<Labels>)>,
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

impl Metrics {
    /// Starts the server, which runs until the process ends. Also returns its address.
    pub fn serve(address: SocketAddr) -> io::Result<(Self, SocketAddr)> {
        let metrics = Self {
            step_time: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.00025, 2.0, 20))),
            steps: Family::default(),
            slow_steps: Family::default(),
            usual_step: Family::default(),
            parts: Family::default(),
            families: Family::default(),
            memory: Family::default(),
            dumps: Family::default(),
            overhead: Gauge::default(),
            detail: Gauge::default(),
            hung: Gauge::default(),
            series: BTreeMap::new(),
        };
        let registry = Arc::new(metrics.registry());
        let page = move || {
            let mut text = String::new();
            let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
            std::future::ready(([(CONTENT_TYPE, OPEN_METRICS)], text))
        };
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let (address, runtime) =
            (listener.local_addr()?, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let router = Router::new().route("/metrics", axum::routing::get(page));
        let serve =
            move || runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, router).await });
        std::thread::Builder::new().name("prometheus".into()).spawn(serve)?;
        Ok((metrics, address))
    }

    fn registry(&self) -> Registry {
        let mut registry = Registry::with_prefix("gpuscope");
        registry.register_with_unit("step", "The time of a step", Unit::Seconds, self.step_time.clone());
        registry.register("steps", "The steps so far", self.steps.clone());
        registry.register("slow_steps", "The slow steps so far", self.slow_steps.clone());
        registry.register_with_unit(
            "step_median",
            "The median of the latest steps",
            Unit::Seconds,
            self.usual_step.clone(),
        );
        registry.register_with_unit(
            "step_part",
            "The parts of a recent normal step",
            Unit::Seconds,
            self.parts.clone(),
        );
        registry.register_with_unit(
            "kernel_family",
            "The GPU time of a family of kernels in a recent normal step",
            Unit::Seconds,
            self.families.clone(),
        );
        registry.register_with_unit(
            "gpu_memory",
            "The memory of a GPU, for all its processes",
            Unit::Bytes,
            self.memory.clone(),
        );
        registry.register("dumps", "The dumps so far", self.dumps.clone());
        registry.register(
            "overhead_ratio",
            "The share of the program's time that monitoring has cost",
            self.overhead.clone(),
        );
        registry.register(
            "detail",
            "What is recorded, from 0 for steps alone to 4 for the kernels of graphs",
            self.detail.clone(),
        );
        registry.register("hung", "1 while the program hangs", self.hung.clone());
        registry
    }

    /// The label of a process: its rank, or the lowest number that no other has.
    fn label(&mut self, process: &MonitoredProcess) -> Option<Labels> {
        if !self.series.contains_key(&process.pid) && self.series.len() < MAX_PROCESSES {
            let is_free = |label: &String| self.series.values().all(|(other, _)| other != label);
            let label = process.rank().into_iter().chain(0..).map(|number| number.to_string()).find(is_free)?;
            self.series.insert(process.pid, (label, Vec::new()));
        }
        Some(vec![("rank", self.series.get(&process.pid)?.0.clone())])
    }

    pub fn add_step(&mut self, process: &MonitoredProcess, JudgedStep { step, median, slow }: &JudgedStep) {
        let Some(labels) = self.label(process) else { return };
        self.steps.get_or_create(&labels).inc_by(step.count);
        self.slow_steps.get_or_create(&labels).inc_by(slow.is_some().into());
        if *median > 0 {
            self.usual_step.get_or_create(&labels).set(seconds(*median));
        }
        let histogram = self.step_time.get_or_create(&labels);
        (0..step.count).for_each(|_| histogram.observe(seconds(step.mean())));
    }

    /// Sets the parts and the families of a process from a normal step.
    pub fn set_typical_step(&mut self, process: &MonitoredProcess) {
        let Some(step) = process.steps.current().and_then(|record| record.baseline.most_detailed()) else { return };
        let Some(rank) = self.label(process) else { return };
        let mut by_family = BTreeMap::<&str, u64>::new();
        step.work.values().for_each(|own| *by_family.entry(&own.name.family).or_default() += own.time);
        let mut parts = vec![("host", step.host_work()), ("host_waiting", step.blocked)];
        if step.is_traced() {
            let [communication, copies] =
                [WorkName::COLLECTIVES, WorkName::COPIES].map(|family| by_family.get(family).copied().unwrap_or(0));
            let all = by_family.values().sum::<u64>();
            parts.extend([
                ("gpu_compute", all - communication - copies),
                ("gpu_communication", communication),
                ("gpu_copies", copies),
            ]);
            parts.push(("gpu_idle", step.duration().saturating_sub(all)));
        }
        let mut families = Vec::from_iter(by_family);
        families.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
        families.truncate(TOP_FAMILIES);
        let mut current = Vec::new();
        for (gauges, name, values) in [(&self.parts, "part", parts), (&self.families, "family", families)] {
            for (value, time) in values {
                let labels = [rank.clone(), vec![(name, value.to_owned())]].concat();
                gauges.get_or_create(&labels).set(seconds(time / step.count.max(1)));
                current.push(labels);
            }
        }
        let earlier = self.series.get_mut(&process.pid).map(|(_, series)| std::mem::replace(series, current.clone()));
        self.remove_parts(earlier.iter().flatten().filter(|labels| !current.contains(labels)));
    }

    fn remove_parts<'a>(&self, series: impl Iterator<Item = &'a Labels>) {
        series.for_each(|labels| _ = self.parts.remove(labels) || self.families.remove(labels));
    }

    /// Drops the series of a process that has ended.
    pub fn remove(&mut self, pid: u32) {
        let Some((label, series)) = self.series.remove(&pid) else { return };
        let labels = vec![("rank", label)];
        self.remove_parts(series.iter());
        self.step_time.remove(&labels);
        self.steps.remove(&labels);
        self.slow_steps.remove(&labels);
        self.usual_step.remove(&labels);
    }

    pub fn set_memory(&self, sample: &MemorySample) {
        for (state, bytes) in [("used", sample.used), ("free", sample.free)] {
            self.memory
                .get_or_create(&vec![("gpu", sample.device.to_string()), ("state", state.to_owned())])
                .set(bytes as f64);
        }
    }

    pub fn count_dump(&self, reason: Reason) {
        self.dumps.get_or_create(&vec![("reason", reason.name().to_owned())]).inc();
    }

    pub fn set_state(&self, governor: &Governor, is_hung: bool) {
        self.overhead.set(governor.overhead());
        self.detail.set(governor.detail as i64);
        self.hung.set(is_hung.into());
    }
}
