//! Facts about the run: machines, versions, processes and GPUs.

use std::collections::BTreeMap;

use gpuscope_model::tables::{gpu, process, property, session};
use gpuscope_model::{MemoryTrace, ProcessId};

use super::messages::{Device, Machine, Process, Session, text};

/// The machines, versions, processes and GPUs of a report. Blocks repeat them, so each is kept once.
#[derive(Default)]
pub struct SessionInfo {
    created: Option<i64>,
    properties: BTreeMap<(Option<ProcessId>, String), String>,
    processes: BTreeMap<ProcessId, String>,
    /// The host of each machine number, which keeps equal PIDs of a merged report apart.
    hosts: BTreeMap<String, i64>,
    gpus: BTreeMap<u32, gpu::Row>,
}

impl SessionInfo {
    pub fn add_process(&mut self, process: &Process) -> ProcessId {
        const MACHINES: i64 = i64::MAX / ProcessId::LOCAL_MACHINE;
        let host = text(&process.host);
        let next = self.hosts.len() as i64 % MACHINES;
        let machine = *self.hosts.entry(host.clone()).or_insert(next);
        let id = ProcessId(ProcessId::local(process.pid).0 + machine * ProcessId::LOCAL_MACHINE);
        // The blocks that ncu writes about itself carry the same PID, and a blank path.
        if !process.path.trim_ascii().is_empty() {
            self.processes.insert(id, text(&process.path));
        }
        self.properties.insert((Some(id), "host".to_owned()), host);
        id
    }

    pub fn add_session(&mut self, session: Session) {
        self.created = self.created.or(session.created_seconds);
        for (role, machine) in [("host", session.host), ("target", session.target)] {
            machine.iter().for_each(|machine| self.add_machine(role, machine));
        }
        for version in session.versions {
            let value = text(&version.value);
            match text(&version.name).to_lowercase().replace(' ', "_").as_str() {
                "nsight_compute_target" => self.set("recorder", format!("Nsight Compute {value}")),
                name => self.set(name, value),
            }
        }
        session.command.iter().for_each(|command| self.set("command", text(command)));
        self.gpus.extend(session.devices.iter().map(|device| (device.id, gpu_row(device))));
    }

    fn add_machine(&mut self, role: &str, machine: &Machine) {
        self.set(role, text(&machine.name));
        self.set(&format!("{role}_os"), format!("{} {}", text(&machine.system), text(&machine.build)));
        self.set(&format!("{role}_architecture"), text(&machine.architecture));
        // ncu 2020 appends the rest of /proc/cpuinfo.
        self.set(&format!("{role}_processor"), text(&machine.processor).lines().next().unwrap_or_default().to_owned());
    }

    fn set(&mut self, name: &str, value: String) {
        if !value.trim().is_empty() {
            self.properties.insert((None, name.to_owned()), value);
        }
    }

    pub fn store(self, tables: &mut MemoryTrace) {
        let utc_epoch = self.created.and_then(|seconds| seconds.checked_mul(1_000_000_000));
        tables.push_rows(&[session::Row { utc_epoch, duration: None }]);
        let property = |((process, name), value)| property::Row { name, value, process };
        tables.push_rows(&self.properties.into_iter().map(property).collect::<Vec<_>>());
        let process = |(process, path)| process::Row { process, name: Some(path) };
        tables.push_rows(&self.processes.into_iter().map(process).collect::<Vec<_>>());
        tables.push_rows(&self.gpus.into_values().collect::<Vec<_>>());
    }
}

fn gpu_row(device: &Device) -> gpu::Row {
    let get = |name: &str| {
        let mut attributes = device.attributes.iter();
        let found = attributes.find(|found| found.name.strip_prefix(b"device__attribute_") == Some(name.as_bytes()))?;
        found.value.as_ref()?.integer()
    };
    let hertz = |name| get(name)?.checked_mul(1000);
    // Memory moves data on both edges of its clock, and its bus is counted in bits.
    let bandwidth = || Some(hertz("memory_clock_rate")?.checked_mul(get("global_memory_bus_width")?)? / 4);
    gpu::Row {
        device: device.id,
        name: Some(text(&device.name)),
        discrete: get("integrated").map(|integrated| i64::from(integrated == 0)),
        l2_cache: get("l2_cache_size"),
        total_memory: get("total_memory"),
        memory_bandwidth: bandwidth(),
        clock_rate: hertz("clock_rate"),
        sm_count: get("multiprocessor_count"),
        constant_memory: get("total_constant_memory"),
        max_registers_per_block: get("max_registers_per_block"),
        max_registers_per_sm: get("max_registers_per_multiprocessor"),
        max_shared_memory_per_block: get("max_shared_memory_per_block"),
        max_shared_memory_per_block_opt_in: get("max_shared_memory_per_block_optin"),
        max_shared_memory_per_sm: get("max_shared_memory_per_multiprocessor"),
        threads_per_warp: get("warp_size"),
        copy_engines: get("async_engine_count"),
        max_warps_per_sm: get("max_warps_per_multiprocessor"),
        max_blocks_per_sm: get("max_blocks_per_multiprocessor"),
        max_threads_per_block: get("max_threads_per_block"),
        max_block_x: get("max_block_dim_x"),
        max_block_y: get("max_block_dim_y"),
        max_block_z: get("max_block_dim_z"),
        max_grid_x: get("max_grid_dim_x"),
        max_grid_y: get("max_grid_dim_y"),
        max_grid_z: get("max_grid_dim_z"),
        compute_major: get("compute_capability_major"),
        compute_minor: get("compute_capability_minor"),
        ..Default::default()
    }
}
