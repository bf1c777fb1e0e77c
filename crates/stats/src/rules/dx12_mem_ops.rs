//! The rule `dx12_mem_ops`: DX12 Memory Operations.

use gpuscope_model::tables::dx12_call::{ID, NAME, TABLE, THREAD};
use gpuscope_model::tables::dx12_memory_operation;
use rustc_hash::FxHashMap;

use super::ExpertRule;
use super::scope::{self, RuleScope};
use crate::{Column, Event, Report, ReportOptions, RequiredData, Result, Rows, Unit, View, cells};

pub static RULE: ExpertRule = ExpertRule {
    report: Report {
        name: "dx12_mem_ops",
        title: "DX12 Memory Operations",
        help: "The Direct3D 12 calls that use a heap in a slow way, the longest first: making a heap or a committed \
               resource that has to be zeroed, ReadFromSubresource on memory meant for uploads, and WriteToSubresource \
               on memory meant for reading back.",
        options: scope::OPTIONS,
        columns: &[&[
            Column::new("Duration", Unit::Duration, "How long the call took"),
            Column::new("Start", Unit::Timestamp, "When it began"),
            Column::new("TID", Unit::SystemId, "The calling thread"),
            Column::new("Device ID", Unit::None, "The GPU"),
            Column::new("Warning Type", Unit::None, "What is slow about it"),
        ]],
        needs: &[RequiredData { what: "Direct3D 12 memory operations", any_of: &[dx12_memory_operation::TABLE] }],
        run,
    },
    advice: "Pass D3D12_HEAP_FLAG_CREATE_NOT_ZEROED for memory that is written before it is read. Let the CPU only \
             write to upload heaps and write-combine pages, and only read from readback heaps and write-back pages.",
};

fn run<'v>(view: &'v View<'v>, options: &ReportOptions) -> Result<Rows<'v>> {
    let scope = RuleScope::new(view, options)?;
    let strings = view.strings()?;
    let mut operations = view.trace().rows::<dx12_memory_operation::Row>()?;
    operations.retain(|operation| operation.device.is_none_or(|device| scope.filter.keeps_device(device)));
    let by_call: FxHashMap<_, _> = operations.iter().map(|operation| (operation.call, operation)).collect();
    let found = scope.collect(TABLE, &[ID.name, NAME.name, THREAD.name], |calls| {
        let (ids, names, threads) = (calls.column(ID), calls.column(NAME), calls.column(THREAD));
        let classify = |call: Event| {
            let operation = by_call.get(&ids.get(call.row)?)?;
            let warning = warning(strings.text(names.value(call.row)), operation)?;
            Some((call, threads.value(call.row), operation.device, warning))
        };
        calls.iter().filter_map(classify).collect()
    })?;
    let found = scope.longest(found, |(call, ..)| call.duration()).into_iter();
    Ok(found
        .map(|(call, thread, device, warning)| cells![call.duration(), call.start, thread.tid(), device, warning])
        .collect())
}

fn warning(function: &str, operation: &dx12_memory_operation::Row) -> Option<&'static str> {
    // The heap types as nsys's rule reads them, each one below Direct3D's own number.
    const UPLOAD: Option<u32> = Some(1);
    const READBACK: Option<u32> = Some(2);
    const WRITE_COMBINE: Option<u32> = Some(2);
    const WRITE_BACK: Option<u32> = Some(3);
    const NOT_ZEROED: u32 = 0x1000;

    let zeroed = operation.heap_flags.is_some_and(|flags| flags & NOT_ZEROED == 0);
    Some(match (function, operation.heap_type, operation.page_property) {
        ("ID3D12Device::CreateHeap", ..) if zeroed => "D3D12_HEAP_CREATED_WITH_ZEROING",
        ("ID3D12Device::CreateCommittedResource", ..) if zeroed => "D3D12_COMMITTED_RESOURCE_CREATED_WITH_ZEROING",
        ("ID3D12Resource::ReadFromSubresource", UPLOAD, _) => "D3D12_READ_FROM_UPLOAD_HEAP_SUBRESOURCE",
        ("ID3D12Resource::ReadFromSubresource", _, WRITE_COMBINE) => {
            "D3D12_READ_FROM_SUBRESOURCE_TO_WRITE_COMBINE_PAGE"
        }
        ("ID3D12Resource::WriteToSubresource", READBACK, _) => "D3D12_WRITE_TO_READBACK_HEAP_SUBRESOURCE",
        ("ID3D12Resource::WriteToSubresource", _, WRITE_BACK) => "D3D12_WRITE_TO_SUBRESOURCE_FROM_WRITE_BACK_PAGE",
        _ => return None,
    })
}
