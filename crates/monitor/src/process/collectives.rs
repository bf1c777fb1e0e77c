//! Counts a process's calls of NCCL for each communicator, from NCCL's NVTX ranges, and joins them to their kernels.

use std::collections::VecDeque;

use gpuscope_model::tables::entered_collective;
use gpuscope_record::{StackFrame, quote_line};
use gpuscope_wire::records::{NvtxEnd, NvtxEvent, nvtx_kind};
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::streams::Streams;

/// The number of calls that are kept. That covers several steps, and all that a rank can queue ahead of its GPU.
const MAX_CALLS: usize = 4096;
/// With more communicators or names than this, the process's are forgotten.
const MAX_NAMES: usize = 1 << 14;

/// One call of NCCL.
#[derive(Clone)]
struct NcclCall {
    communicator: u64,
    sequence: i64,
    function: String,
    bytes: Option<i64>,
    peer: Option<u32>,
    tid: u32,
    /// The correlation id of the last kernel that serves the call.
    launch: Option<u32>,
    origin: Option<StackFrame>,
}

#[derive(Default)]
struct Communicator {
    members: Option<u32>,
    member: Option<u32>,
    /// The last collective, and the last send to and receive from each peer.
    last: FxHashMap<Option<(u32, bool)>, NcclCall>,
}

/// Where one thread is in NCCL.
#[derive(Default)]
struct NcclThread {
    /// The open ranges, each with whether it is `ncclGroupEnd`.
    open: Vec<bool>,
    groups: u32,
    /// The number of the first call whose kernels may still be launched.
    first_open_call: Option<u64>,
}

/// What one process has asked of NCCL.
#[derive(Default)]
pub struct Collectives {
    domain: Option<u32>,
    registered: FxHashMap<u32, String>,
    payload: Vec<u8>,
    communicators: FxHashMap<u64, Communicator>,
    threads: FxHashMap<u32, NcclThread>,
    calls: VecDeque<NcclCall>,
    /// The number of calls before the first that is kept.
    dropped: u64,
}

impl Collectives {
    pub fn register(&mut self, id: u32, text: &[u8]) {
        if text.starts_with(b"nccl") && self.registered.len() < MAX_NAMES {
            self.registered.insert(id, String::from_utf8_lossy(text).into_owned());
        }
    }

    pub fn expect_payload(&mut self, json: &[u8]) {
        json.clone_into(&mut self.payload);
    }

    pub fn event(&mut self, event: NvtxEvent, text: &[u8]) {
        let NvtxEvent { kind, domain, tid, registered, is_update, .. } = event;
        if kind == nvtx_kind::DOMAIN_CREATE && text == b"NCCL" {
            self.domain = Some(domain);
        } else if kind == nvtx_kind::PUSH && self.domain == Some(domain) {
            let name =
                self.registered.get(&registered).cloned().unwrap_or_else(|| String::from_utf8_lossy(text).into_owned());
            let thread = self.threads.entry(tid).or_default();
            if is_update == 0 {
                thread.open.push(name == "ncclGroupEnd");
                thread.groups += u32::from(name == "ncclGroupStart");
            }
            self.add(tid, name, &serde_json::from_slice(&self.payload).unwrap_or_default());
        }
        self.payload.clear();
    }

    fn add(&mut self, tid: u32, function: String, payload: &Value) -> Option<()> {
        let id = payload["NCCL communicator ID"].as_u64()?;
        let number = |key: &str| payload[key].as_u64().map(|number| number as u32);
        if self.communicators.len() == MAX_NAMES {
            self.communicators.clear();
        }
        let communicator = self.communicators.entry(id).or_default();
        if let Some(members) = number("No. of ranks") {
            (communicator.members, communicator.member) = (Some(members), number("Rank"));
        }
        let (bytes, peer) = (Some(payload["Message size [bytes]"].as_i64()?), number("Peer rank"));
        let counted_with = peer.map(|peer| (peer, function.contains("Send")));
        let sequence = communicator.last.get(&counted_with).map_or(1, |last| last.sequence + 1);
        let call = NcclCall { communicator: id, sequence, function, bytes, peer, tid, launch: None, origin: None };
        communicator.last.insert(counted_with, call.clone());
        self.threads.entry(tid).or_default().first_open_call.get_or_insert(self.dropped + self.calls.len() as u64);
        self.calls.push_back(call);
        if self.calls.len() > MAX_CALLS {
            self.calls.pop_front();
            self.dropped += 1;
        }
        Some(())
    }

    pub fn end(&mut self, NvtxEnd { kind, tid, domain, .. }: NvtxEnd) {
        let Some(thread) =
            self.threads.get_mut(&tid).filter(|_| kind == nvtx_kind::PUSH && self.domain == Some(domain))
        else {
            return;
        };
        thread.groups = thread.groups.saturating_sub(thread.open.pop().map_or(0, u32::from));
        if thread.open.is_empty() && thread.groups == 0 {
            self.threads.remove(&tid);
        }
    }

    /// The positions in `calls` from the first whose kernels the thread may still launch.
    fn open_calls(&self, tid: u32) -> std::ops::RangeFrom<usize> {
        let first = self.threads.get(&tid).and_then(|thread| thread.first_open_call);
        first.map_or(self.calls.len(), |first| first.saturating_sub(self.dropped) as usize)..
    }

    /// Notes a collective kernel, which serves the calls that its thread is in.
    pub fn launch(&mut self, tid: u32, correlation: u32, origin: Option<&StackFrame>) {
        let open = self.open_calls(tid);
        for call in self.calls.range_mut(open).filter(|call| call.tid == tid) {
            (call.launch, call.origin) = (Some(correlation), origin.cloned());
        }
    }

    /// Whether a thread is inside a function of NCCL.
    pub fn is_in_call(&self) -> bool {
        self.threads.values().any(|thread| !thread.open.is_empty())
    }

    pub fn shares_communicator_with(&self, other: &Self) -> bool {
        self.communicators.keys().any(|id| other.communicators.contains_key(id))
    }

    /// The process's rank in its largest communicator.
    pub fn rank(&self) -> Option<u32> {
        self.communicators.values().max_by_key(|communicator| communicator.members)?.member
    }

    /// Whether a kernel only receives, as that of a server's worker does while it waits for a request.
    pub fn only_receives(&self, launch: u32) -> bool {
        let mut served = self.calls.iter().filter(|call| call.launch == Some(launch)).peekable();
        served.peek().is_some()
            && served.all(|call| ["Recv", "Broadcast", "Bcast"].iter().any(|name| call.function.contains(name)))
    }

    /// The latest calls, after the making of each communicator and the last of its earlier calls.
    pub fn rows(&self, streams: &Streams) -> Vec<entered_collective::Row> {
        let mut lines = FxHashMap::default();
        let mut row = |id: u64, call: Option<&NcclCall>, is_finished: bool| {
            let communicator = self.communicators.get(&id);
            let origin = call.and_then(|call| call.origin.clone());
            let code = origin.clone().and_then(|origin| {
                lines.entry(origin).or_insert_with_key(|origin| quote_line(&origin.file, origin.line?)).clone()
            });
            entered_collective::Row {
                communicator: format!("{id:#x}"),
                members: communicator.and_then(|own| own.members),
                member: communicator.and_then(|own| own.member),
                sequence: call.map_or(0, |call| call.sequence),
                function: call.map_or("ncclCommInit", |call| &call.function).to_owned(),
                bytes: call.and_then(|call| call.bytes),
                peer: call.and_then(|call| call.peer),
                is_finished: is_finished.into(),
                line: origin.as_ref().and_then(|origin| origin.line),
                file: origin.map(|origin| origin.file),
                code,
                ..entered_collective::Row::default()
            }
        };
        let mut rows = Vec::new();
        for (id, communicator) in &self.communicators {
            let is_kept = |last: &NcclCall| {
                self.calls
                    .iter()
                    .any(|call| (call.communicator, call.peer, &call.function) == (*id, last.peer, &last.function))
            };
            rows.push(row(*id, None, true));
            rows.extend(
                communicator.last.values().filter(|last| !is_kept(last)).map(|last| row(*id, Some(last), true)),
            );
        }
        rows.extend(self.calls.iter().enumerate().map(|(at, call)| {
            let is_in_call = self.threads.get(&call.tid).is_some_and(|thread| !thread.open.is_empty());
            let is_blocked = is_in_call && self.open_calls(call.tid).contains(&at);
            row(call.communicator, Some(call), !call.launch.map_or(is_blocked, |launch| streams.is_unfinished(launch)))
        }));
        rows
    }
}
