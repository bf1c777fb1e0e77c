//! The mapping of graphics and video interfaces. The columns that no report reads are not listed.

use gpuscope_model::TableDef;
use gpuscope_model::codes::event_class::OPENGL_CALL;
use gpuscope_model::codes::graphics_api::{DX11, DX12, OPENGL, VULKAN};
use gpuscope_model::codes::video_library::{DECODER, ENCODER, JPEG};
use gpuscope_model::tables::{
    dx12_call, dx12_memory_operation, graphics_work, khr_debug, marker_call, opengl_call, video_call, vulkan_call,
};

use super::os;
use crate::nsys::mapping::FillValue::Constant;
use crate::nsys::mapping::{INTERVAL, RowCondition, TableMap, extra, same};

pub(super) fn tables() -> Vec<TableMap> {
    vec![
        TableMap::new("VULKAN_API", vulkan_call::TABLE)
            .with(INTERVAL)
            .with(os::CALL)
            .with([same("correlationId", vulkan_call::CORRELATION), same("contextId", vulkan_call::CONTEXT)]),
        named_events("OPENGL_API", opengl_call::TABLE).with([
            extra("eventClass", Constant(OPENGL_CALL.into())),
            same("correlationId", opengl_call::CORRELATION),
            same("contextId", opengl_call::CONTEXT),
        ]),
        named_events("DX12_API", dx12_call::TABLE).with([same("id", dx12_call::ID).key()]),
        memory_operations(),
        markers("VULKAN_DEBUG_API", VULKAN),
        markers("D3D11_PIX_DEBUG_API", DX11),
        markers("D3D12_PIX_DEBUG_API", DX12),
        work("OPENGL_WORKLOAD", OPENGL, "contextId").with([same("textId", graphics_work::TEXT)]),
        work("VULKAN_WORKLOAD", VULKAN, "contextId").with([same("textId", graphics_work::TEXT)]),
        work("DX12_WORKLOAD", DX12, "shortContextId").with([same("textId", graphics_work::TEXT)]),
        TableMap::new("KHR_DEBUG_EVENTS", khr_debug::TABLE).with(INTERVAL).with([
            same("eventClass", khr_debug::EVENT_CLASS),
            same("textId", khr_debug::TEXT),
            same("globalTid", khr_debug::THREAD),
            same("id", khr_debug::ID),
        ]),
        video_calls("NVVIDEO_ENCODER_API", ENCODER),
        video_calls("NVVIDEO_DECODER_API", DECODER),
        video_calls("NVVIDEO_JPEG_API", JPEG),
    ]
}

/// Maps the times, thread and name of an event. These columns have the same names in each of their tables.
fn named_events(name: &str, model: &'static TableDef) -> TableMap {
    TableMap::new(name, model)
        .with(INTERVAL)
        .with([same("globalTid", dx12_call::THREAD), same("nameId", dx12_call::NAME)])
}

fn memory_operations() -> TableMap {
    use dx12_memory_operation::*;
    TableMap::new("DX12_MEMORY_OPERATION", TABLE).with([
        same("gpu", DEVICE),
        same("heapType", HEAP_TYPE),
        same("heapFlags", HEAP_FLAGS),
        same("cpuPageProperty", PAGE_PROPERTY),
        same("traceEventId", CALL),
    ])
}

fn markers(name: &str, api: u32) -> TableMap {
    use marker_call::*;
    named_events(name, TABLE)
        .when(API, RowCondition::Code(api))
        .with([same("correlationId", CORRELATION), same("textId", TEXT)])
}

fn work(name: &str, api: u32, context: &'static str) -> TableMap {
    use graphics_work::*;
    named_events(name, TABLE).when(API, RowCondition::Code(api)).with([
        same("gpu", DEVICE),
        same(context, CONTEXT),
        same("correlationId", CORRELATION),
    ])
}

fn video_calls(name: &str, library: u32) -> TableMap {
    named_events(name, video_call::TABLE).when(video_call::LIBRARY, RowCondition::Code(library))
}
