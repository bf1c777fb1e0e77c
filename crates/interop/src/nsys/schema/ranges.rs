//! The mapping of NVTX events, and of the names that NVTX gives to CUDA resources.

use gpuscope_model::tables::{nvtx, resource_name};

use super::target::{machine_of, pid_of};
use crate::nsys::mapping::FillValue::{Null, NullText};
use crate::nsys::mapping::{INTERVAL, RowCondition, TableMap, extra, same};

pub(super) fn tables() -> Vec<TableMap> {
    let mut tables = vec![events()];
    tables.extend(resource_names());
    tables
}

fn events() -> TableMap {
    use nvtx::*;
    TableMap::new("NVTX_EVENTS", TABLE).with(INTERVAL).with([
        same("eventType", EVENT_TYPE),
        same("rangeId", RANGE_ID),
        same("category", CATEGORY),
        same("color", COLOR),
        same("text", TEXT),
        same("globalTid", THREAD),
        same("endGlobalTid", END_THREAD),
        same("textId", REGISTERED_TEXT),
        same("domainId", DOMAIN),
        same("uint64Value", PAYLOAD_U64),
        same("int64Value", PAYLOAD_I64),
        same("doubleValue", PAYLOAD_F64),
        same("uint32Value", PAYLOAD_U32),
        same("int32Value", PAYLOAD_I32),
        same("floatValue", PAYLOAD_F32),
        extra("jsonTextId", Null),
        same("jsonText", PAYLOAD_JSON),
        extra("binaryData", NullText),
    ])
}

fn resource_names() -> [TableMap; 3] {
    use resource_name::*;
    let named = |table| TableMap::new(table, TABLE).with([same("name", NAME)]).with(machine_of(PROCESS));
    let context = [pid_of("processId", PROCESS), same("deviceId", DEVICE), same("contextId", CONTEXT)];
    [
        named("TARGET_INFO_NVTX_CUDA_DEVICE")
            .when(STREAM, RowCondition::Null)
            .when(CONTEXT, RowCondition::Null)
            .with([same("deviceId", DEVICE)]),
        named("TARGET_INFO_NVTX_CUDA_CONTEXT")
            .when(STREAM, RowCondition::Null)
            .when(CONTEXT, RowCondition::NotNull)
            .with(context),
        named("TARGET_INFO_NVTX_CUDA_STREAM")
            .when(STREAM, RowCondition::NotNull)
            .with(context)
            .with([same("streamId", STREAM)]),
    ]
}
