//! Prints the session page, which says where and how the report was recorded.

use std::io;

use gpuscope_engine::SessionInfo;
use gpuscope_engine::model::tables::gpu;

use super::output::{KernelPageWriter, text_column};

type Attribute = (&'static str, fn(&gpu::Row) -> Option<i64>);

/// The device attributes to show, under ncu's names. The raw page has all of them, as `device__attribute_*`.
const ATTRIBUTES: [Attribute; 7] = [
    ("compute_capability_major", |gpu| gpu.compute_major),
    ("compute_capability_minor", |gpu| gpu.compute_minor),
    ("multiprocessor_count", |gpu| gpu.sm_count),
    ("total_memory", |gpu| gpu.total_memory),
    ("l2_cache_size", |gpu| gpu.l2_cache),
    ("max_shared_memory_per_multiprocessor", |gpu| gpu.max_shared_memory_per_sm),
    ("max_warps_per_multiprocessor", |gpu| gpu.max_warps_per_sm),
];

pub fn print(session: &SessionInfo, out: &mut KernelPageWriter) -> io::Result<()> {
    let created = session.created.and_then(|time| jiff::Timestamp::from_nanosecond(time.into()).ok());
    let created = created.map(|time| vec!["created".to_owned(), time.to_string()]);
    let properties = session.properties.iter().map(|property| vec![property.name.clone(), property.value.clone()]);
    out.table(
        0,
        vec![text_column("Session Attribute"), text_column("Value")],
        created.into_iter().chain(properties).collect(),
    )?;
    out.blank()?;

    let processes = session.processes.iter();
    let processes = processes.map(|row| vec![row.process.pid().to_string(), row.name.clone().unwrap_or_default()]);
    out.table(0, vec![text_column("Process Id"), text_column("Process Name")], processes.collect())?;
    out.blank()?;

    let row = |name: &str, value: &dyn Fn(&gpu::Row) -> Option<String>| {
        let values = session.gpus.iter().map(|gpu| value(gpu).unwrap_or_else(|| "n/a".to_owned()));
        [name.to_owned()].into_iter().chain(values).collect()
    };
    let mut rows = vec![row("display_name", &|gpu| gpu.name.clone())];
    rows.extend(ATTRIBUTES.map(|(name, value)| row(name, &|gpu| value(gpu).map(|value| value.to_string()))));
    let devices = session.gpus.iter().map(|gpu| text_column(&format!("Device {}", gpu.device)));
    out.table(0, [text_column("Device Attribute")].into_iter().chain(devices).collect(), rows)
}
