//! The host's calls that explain why a stretch of a run is not like the rest.

use gpuscope_model::tables::api_call;
use gpuscope_model::{CallKind, ProcessId, StringId};
use rustc_hash::FxHashMap;

use crate::{Result, View};

/// What such a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NotableCall {
    Allocation,
    /// Code is loaded, which a library does at the first use of a kernel, and a compiler when it is done.
    ModuleLoad,
    CaptureBegin,
    /// A capture ends, or its graph is instantiated.
    CaptureEnd,
    EventRecord,
}

/// The start and end of each notable call, by process and kind, sorted by start.
#[derive(Debug, Default)]
pub struct HostCalls(FxHashMap<(ProcessId, NotableCall), Vec<(i64, i64)>>);

impl HostCalls {
    pub(super) fn load(view: &View) -> Result<Self> {
        let kinds = view.strings()?.iter().filter_map(|(id, name)| {
            let kind = match CallKind::of(name) {
                CallKind::Allocation { .. } => NotableCall::Allocation,
                CallKind::ModuleLoad => NotableCall::ModuleLoad,
                CallKind::GraphCapture if name.contains("Begin") => NotableCall::CaptureBegin,
                CallKind::GraphCapture => NotableCall::CaptureEnd,
                CallKind::EventRecord => NotableCall::EventRecord,
                _ => return None,
            };
            Some((id, kind))
        });
        let kinds: FxHashMap<StringId, NotableCall> = kinds.collect();
        let mut calls = Self::default();
        if kinds.is_empty() {
            return Ok(calls);
        }
        let parts = view.scan(api_call::TABLE, &[api_call::NAME.name, api_call::THREAD.name], |calls| {
            let (names, threads) = (calls.column(api_call::NAME), calls.column(api_call::THREAD));
            Vec::from_iter(calls.iter().filter_map(|call| {
                let kind = *kinds.get(&names.value(call.row))?;
                Some(((threads.value(call.row).process(), kind), (call.start, call.end)))
            }))
        })?;
        parts.into_iter().flatten().for_each(|(key, span)| calls.0.entry(key).or_default().push(span));
        calls.0.values_mut().for_each(|spans| spans.sort_unstable());
        Ok(calls)
    }

    /// The calls of a process that start from `start` up to but not including `end`.
    pub fn between(&self, process: ProcessId, kind: NotableCall, start: i64, end: i64) -> &[(i64, i64)] {
        let all = self.0.get(&(process, kind)).map_or(&[][..], Vec::as_slice);
        let later = &all[all.partition_point(|call| call.0 < start)..];
        &later[..later.partition_point(|call| call.0 < end)]
    }
}
