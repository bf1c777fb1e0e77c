//! The mapping of the counters of network adapters and InfiniBand switches.

use gpuscope_model::codes::network_equipment::{ADAPTER, SWITCH};
use gpuscope_model::tables::{network_metric, network_metric_name, nic, nic_model, nic_source};

use crate::nsys::mapping::{INTERVAL, RowCondition, TableMap, same};

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        samples("NET_NIC_METRIC", ADAPTER),
        samples("NET_IB_SWITCH_METRIC", SWITCH),
        TableMap::new("TARGET_INFO_NETWORK_METRICS", network_metric_name::TABLE).with([
            same("metricsListId", network_metric_name::LIST),
            same("metricsIdx", network_metric_name::METRIC),
            same("name", network_metric_name::NAME),
        ]),
        TableMap::new("TARGET_INFO_NIC_INFO", nic::TABLE).with([
            same("GUID", nic::GUID),
            same("nicId", nic::NIC),
            same("deviceId", nic::MODEL),
        ]),
        TableMap::new("NIC_ID_MAP", nic_source::TABLE)
            .with([same("nicId", nic_source::NIC), same("globalId", nic_source::SOURCE)]),
        TableMap::new("ENUM_NET_DEVICE_ID", nic_model::TABLE)
            .with([same("id", nic_model::MODEL).key(), same("label", nic_model::NAME)]),
    ]
}

fn samples(name: &str, equipment: u32) -> TableMap {
    use network_metric::*;
    TableMap::new(name, TABLE).when(EQUIPMENT, RowCondition::Code(equipment)).with(INTERVAL).with([
        same("globalId", SOURCE),
        same("metricsListId", LIST),
        same("metricsIdx", METRIC),
        same("value", VALUE),
    ])
}
