//! Migrations and page faults of unified memory, by address.

use gpuscope_model::codes::copy_kind::{UNIFIED_DEVICE_TO_HOST, UNIFIED_HOST_TO_DEVICE};
use gpuscope_model::tables::{cpu_page_fault, gpu_page_fault, memcpy};
use rustc_hash::FxHashMap;

use crate::{RequiredData, Result, View};

pub(crate) const ACTIVITY: RequiredData = RequiredData {
    what: "unified-memory migrations or page faults",
    any_of: &[memcpy::TABLE, cpu_page_fault::TABLE, gpu_page_fault::TABLE],
};

/// The migrations and page faults at one address. A field is `None` where there were none of its kind.
#[derive(Clone, Copy, Default)]
pub(crate) struct PageTraffic {
    pub bytes_to_device: Option<i64>,
    pub bytes_to_host: Option<i64>,
    pub migration_time: i64,
    pub cpu_faults: Option<i64>,
    pub gpu_faults: Option<i64>,
}

impl PageTraffic {
    pub fn plus(self, other: Self) -> Self {
        let sum = |a: Option<i64>, b: Option<i64>| a.into_iter().chain(b).reduce(i64::saturating_add);
        Self {
            bytes_to_device: sum(self.bytes_to_device, other.bytes_to_device),
            bytes_to_host: sum(self.bytes_to_host, other.bytes_to_host),
            migration_time: self.migration_time.saturating_add(other.migration_time),
            cpu_faults: sum(self.cpu_faults, other.cpu_faults),
            gpu_faults: sum(self.gpu_faults, other.gpu_faults),
        }
    }
}

/// The traffic of all processes together. Old traces give their migrations no address.
pub(crate) fn by_address(view: &View) -> Result<FxHashMap<Option<i64>, PageTraffic>> {
    let parts = [migrations(view)?, cpu_faults(view)?, gpu_faults(view)?];
    Ok(add_up(parts.into_iter().flatten().flatten()))
}

type TrafficByAddress = FxHashMap<Option<i64>, PageTraffic>;

fn add_up(traffic: impl Iterator<Item = (Option<i64>, PageTraffic)>) -> TrafficByAddress {
    let mut sums = TrafficByAddress::default();
    for (address, traffic) in traffic {
        sums.entry(address).and_modify(|sum| *sum = sum.plus(traffic)).or_insert(traffic);
    }
    sums
}

fn migrations(view: &View) -> Result<Vec<TrafficByAddress>> {
    use memcpy::{ADDRESS, BYTES, COPY_KIND, TABLE};
    view.scan(TABLE, &[ADDRESS.name, BYTES.name, COPY_KIND.name], |copies| {
        let (addresses, bytes, kinds) = (copies.column(ADDRESS), copies.column(BYTES), copies.column(COPY_KIND));
        add_up(copies.iter().filter_map(|copy| {
            let timed = PageTraffic { migration_time: copy.duration(), ..PageTraffic::default() };
            let traffic = match kinds.value(copy.row) {
                UNIFIED_HOST_TO_DEVICE => PageTraffic { bytes_to_device: bytes.get(copy.row), ..timed },
                UNIFIED_DEVICE_TO_HOST => PageTraffic { bytes_to_host: bytes.get(copy.row), ..timed },
                _ => return None,
            };
            Some((addresses.get(copy.row), traffic))
        }))
    })
}

fn cpu_faults(view: &View) -> Result<Vec<TrafficByAddress>> {
    use cpu_page_fault::{ADDRESS, TABLE};
    view.scan(TABLE, &[ADDRESS.name], |faults| {
        let addresses = faults.column(ADDRESS);
        let one = PageTraffic { cpu_faults: Some(1), ..PageTraffic::default() };
        add_up(faults.iter().map(|fault| (addresses.get(fault.row), one)))
    })
}

fn gpu_faults(view: &View) -> Result<Vec<TrafficByAddress>> {
    use gpu_page_fault::{ADDRESS, FAULTS, TABLE};
    view.scan(TABLE, &[ADDRESS.name, FAULTS.name], |groups| {
        let (addresses, counts) = (groups.column(ADDRESS), groups.column(FAULTS));
        let traffic = |row| PageTraffic { gpu_faults: counts.get(row), ..PageTraffic::default() };
        add_up(groups.iter().map(|group| (addresses.get(group.row), traffic(group.row))))
    })
}
