//! The top-level keys of a trace other than `traceEvents`.

use gpuscope_model::tables::{environment, gpu, property};

use super::event::{read_integer, read_text};
use crate::Result;
use crate::json::JsonParser;

/// What a trace states about its GPUs, rank, host and base time.
#[derive(Debug, Default)]
pub(super) struct TraceHeader {
    pub gpus: Vec<gpu::Row>,
    /// The rank and world size, under the names that a launcher gives them.
    pub environment: Vec<environment::Row>,
    pub host: Option<property::Row>,
    /// What the events' times count from, in nanoseconds since 1970.
    pub base_time: Option<i64>,
}

impl TraceHeader {
    pub fn read(&mut self, json: &mut JsonParser, key: &[u8]) -> Result<()> {
        match key {
            b"baseTimeNanoseconds" => read_integer(json).map(|time| self.base_time = time),
            b"host_name" => read_text(
                json,
                &mut self.host.insert(property::Row { name: "host".into(), ..Default::default() }).value,
            ),
            b"deviceProperties" | b"computeProperties" => json.array(|json| self.read_gpu(json)),
            b"distributedInfo" => json.object(|json, key| {
                let name = match key {
                    b"rank" => "RANK",
                    b"world_size" => "WORLD_SIZE",
                    _ => return json.skip(),
                };
                let row = |value: i64| environment::Row { name: name.to_owned(), value: value.to_string() };
                read_integer(json).map(|value| self.environment.extend(value.map(row)))
            }),
            _ => json.skip(),
        }
    }

    fn read_gpu(&mut self, json: &mut JsonParser) -> Result<()> {
        const MAX_GPUS: usize = 4096;
        let mut gpu = gpu::Row::default();
        let mut id = None;
        let mut threads_per_sm = None;
        json.object(|json, key| {
            let number = match key {
                b"name" => return read_text(json, gpu.name.insert(String::new())),
                b"id" => &mut id,
                b"totalGlobalMem" => &mut gpu.total_memory,
                b"computeMajor" | b"major" => &mut gpu.compute_major,
                b"computeMinor" | b"minor" => &mut gpu.compute_minor,
                b"maxThreadsPerBlock" => &mut gpu.max_threads_per_block,
                b"maxThreadsPerMultiprocessor" | b"maxThreadsPerMultiProcessor" => &mut threads_per_sm,
                b"regsPerBlock" => &mut gpu.max_registers_per_block,
                b"regsPerMultiprocessor" => &mut gpu.max_registers_per_sm,
                b"warpSize" => &mut gpu.threads_per_warp,
                b"sharedMemPerBlock" => &mut gpu.max_shared_memory_per_block,
                b"sharedMemPerBlockOptin" => &mut gpu.max_shared_memory_per_block_opt_in,
                b"sharedMemPerMultiprocessor" | b"maxSharedMemoryPerMultiProcessor" => {
                    &mut gpu.max_shared_memory_per_sm
                }
                b"numSms" => &mut gpu.sm_count,
                _ => return json.skip(),
            };
            read_integer(json).map(|value| *number = value)
        })?;
        if self.gpus.len() == MAX_GPUS {
            return Err(crate::Error::OverLimit { what: "the number of GPUs".to_owned(), limit: "4096" });
        }
        // ROCm in a container can leave the name empty.
        gpu.name = gpu.name.filter(|name| !name.is_empty());
        gpu.device = id.and_then(|id| id.try_into().ok()).unwrap_or(self.gpus.len() as u32);
        gpu.max_warps_per_sm = threads_per_sm.zip(gpu.threads_per_warp).and_then(|(all, warp)| all.checked_div(warp));
        self.gpus.push(gpu);
        Ok(())
    }
}
