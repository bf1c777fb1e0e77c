//! The mapping of the GPU queues of the Windows display driver.

use gpuscope_model::codes::wddm_queue::{DMA, SOFTWARE};
use gpuscope_model::tables::{wddm_context, wddm_packet_start, wddm_packet_stop};

use crate::nsys::mapping::{RowCondition, TableMap, same};

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        TableMap::new("TARGET_INFO_WDDM_CONTEXTS", wddm_context::TABLE).with([
            same("context", wddm_context::CONTEXT),
            same("nodeOrdinal", wddm_context::NODE),
            same("friendlyName", wddm_context::NAME),
        ]),
        starts("WDDM_QUEUE_PACKET_START_EVENTS", SOFTWARE, "submitSequence"),
        stops("WDDM_QUEUE_PACKET_STOP_EVENTS", SOFTWARE, "submitSequence"),
        starts("WDDM_DMA_PACKET_START_EVENTS", DMA, "uliSubmissionId"),
        stops("WDDM_DMA_PACKET_STOP_EVENTS", DMA, "uliCompletionId"),
    ]
}

fn starts(name: &str, queue: u32, sequence: &'static str) -> TableMap {
    use wddm_packet_start::*;
    TableMap::new(name, TABLE).when(QUEUE, RowCondition::Code(queue)).with([
        same("start", START),
        same("globalTid", THREAD),
        same("gpu", DEVICE),
        same("context", CONTEXT),
        same(sequence, SEQUENCE),
        same("engineType", ENGINE),
    ])
}

fn stops(name: &str, queue: u32, sequence: &'static str) -> TableMap {
    use wddm_packet_stop::*;
    TableMap::new(name, TABLE).when(QUEUE, RowCondition::Code(queue)).with([
        same("start", START),
        same("context", CONTEXT),
        same(sequence, SEQUENCE),
    ])
}
