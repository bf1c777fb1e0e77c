//! Sends the records for each NVTX call. The launcher pairs starts with ends, so that open ranges survive a crash.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use gpuscope_wire::counters::OpenRange;
use gpuscope_wire::records::{Encoded, NvtxEnd, NvtxEvent, NvtxPayload, RegisteredString, nvtx_kind};
use gpuscope_wire::{CaptureTrigger, now};

use super::handles::{Handle, HandleKind};
use super::message::{Label, Message};
use crate::connection::Connection;
use crate::{capture, counters, threads};

/// An NVTX domain, where `None` is the default domain.
pub type Domain = Option<&'static Handle>;

/// The top bits of a started range's id say what its end has to do.
const STARTED_IS_RECORDED: u64 = 1 << 62;
const STARTED_IS_TRIGGER: u64 = 1 << 61;
const STARTED_NUMBER: u64 = STARTED_IS_TRIGGER - 1;

#[derive(Clone, Copy)]
struct PushedRange {
    domain: u32,
    depth: u32,
    /// The generation of the connection on which the range was opened. A forked child only pops its parent's ranges.
    generation: u32,
    is_recorded: bool,
    is_trigger: bool,
}

thread_local! {
    static PUSHED: RefCell<Vec<PushedRange>> = const { RefCell::new(Vec::new()) };
}

pub fn id_of(domain: Domain) -> u32 {
    domain.map_or(0, |domain| domain.id)
}

/// Runs `work` on this thread's stack of pushed ranges. Returns `None` while the thread is being torn down, and in a
/// signal handler that interrupted another NVTX call.
fn with_stack<T>(work: impl FnOnce(&mut Vec<PushedRange>) -> Option<T>) -> Option<T> {
    PUSHED.try_with(|stack| work(&mut *stack.try_borrow_mut().ok()?)).ok()?
}

pub fn mark(connection: &Connection, domain: Domain, message: &Message) {
    record(connection, nvtx_kind::MARK, domain, message, 0);
}

/// Returns the depth of the new range in its domain.
pub fn push(connection: &Connection, domain: Domain, message: &Message) -> Option<u32> {
    with_stack(|stack| {
        let depth = stack.iter().rfind(|open| open.domain == id_of(domain)).map_or(0, |outer| outer.depth + 1);
        let is_trigger = triggers(connection, domain, message) && capture::begin(connection);
        let is_recorded = record(connection, nvtx_kind::PUSH, domain, message, depth.into());
        if connection.settings().counters.is_some() {
            counters::push_range(connection, id_of(domain), open_range(domain, message, None));
        }
        stack.push(PushedRange {
            domain: id_of(domain),
            depth,
            generation: connection.generation,
            is_recorded,
            is_trigger,
        });
        Some(depth)
    })
}

/// Returns the depth of the range that ended. `later` has what the program adds to the range at its end.
pub fn pop(connection: &Connection, domain: Domain, later: Option<&Message>) -> Option<u32> {
    let open = with_stack(|stack| Some(stack.remove(stack.iter().rposition(|open| open.domain == id_of(domain))?)))?;
    if connection.settings().counters.is_some() {
        counters::pop_range(connection, open.domain);
    }
    if open.generation == connection.generation {
        let end = NvtxEnd { kind: nvtx_kind::PUSH, domain: open.domain, key: open.depth.into(), ..Default::default() };
        close(connection, end, domain, later, open.is_recorded, open.is_trigger);
    }
    Some(open.depth)
}

pub fn start(connection: &Connection, domain: Domain, message: &Message) -> u64 {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
    let is_trigger = triggers(connection, domain, message) && capture::begin(connection);
    let is_recorded = record(connection, nvtx_kind::START, domain, message, number);
    if connection.settings().counters.is_some() {
        counters::start_range(connection, open_range(domain, message, Some(number)));
    }
    number | (u64::from(is_recorded) * STARTED_IS_RECORDED) | (u64::from(is_trigger) * STARTED_IS_TRIGGER)
}

pub fn end(connection: &Connection, domain: Domain, range: u64, later: Option<&Message>) {
    if connection.settings().counters.is_some() {
        counters::end_range(range & STARTED_NUMBER);
    }
    let end = NvtxEnd { kind: nvtx_kind::START, key: range & STARTED_NUMBER, ..Default::default() };
    close(connection, end, domain, later, range & STARTED_IS_RECORDED != 0, range & STARTED_IS_TRIGGER != 0);
}

fn open_range(domain: Domain, message: &Message, id: Option<u64>) -> OpenRange {
    let lossy = |text: &[u8]| String::from_utf8_lossy(text).into_owned();
    OpenRange { domain: domain.map(|domain| lossy(&domain.text)), name: lossy(message.label().text()), id }
}

fn close(
    connection: &Connection,
    end: NvtxEnd,
    domain: Domain,
    later: Option<&Message>,
    is_recorded: bool,
    is_trigger: bool,
) {
    if is_recorded && !connection.control.state().finished {
        send_end(connection, NvtxEnd { time: now(), tid: threads::register_current(connection), ..end }, domain, later);
    }
    if is_trigger {
        capture::end(connection);
    }
}

pub fn create_domain(connection: &Connection, name: &[u8]) -> u32 {
    send_once(connection, Handle::intern(HandleKind::Domain, name))
}

pub fn destroy_domain(connection: &Connection, domain: Domain) {
    record(connection, nvtx_kind::DOMAIN_DESTROY, domain, &Message::default(), 0);
}

pub fn name_category(connection: &Connection, domain: Domain, category: u32, name: &[u8]) {
    let domain = send_once(connection, domain);
    let tid = threads::register_current(connection);
    send_name(
        connection,
        NvtxEvent { kind: nvtx_kind::CATEGORY_NAME, tid, domain, category, ..Default::default() },
        name,
    );
}

pub fn name_thread(connection: &Connection, tid: u32, name: &[u8]) {
    send_name(connection, NvtxEvent { kind: nvtx_kind::THREAD_NAME, tid, ..Default::default() }, name);
}

/// Sends a name, also between capture windows, as the next window needs it.
fn send_name(connection: &Connection, event: NvtxEvent, name: &[u8]) -> bool {
    !connection.control.state().finished && connection.send(&NvtxEvent { time: now(), ..event }, name)
}

fn send_once(connection: &Connection, domain: Domain) -> u32 {
    if let Some(handle) = domain {
        handle.send_once(connection, || {
            let kind = nvtx_kind::DOMAIN_CREATE;
            let tid = threads::register_current(connection);
            send_name(connection, NvtxEvent { kind, tid, domain: handle.id, ..Default::default() }, &handle.text)
        });
    }
    id_of(domain)
}

fn triggers(connection: &Connection, domain: Domain, message: &Message) -> bool {
    let CaptureTrigger::NvtxRange { text, domain: wanted } = &connection.settings().trigger else { return false };
    let domain_name = domain.map_or(&[][..], |domain| &domain.text);
    wanted.as_ref().is_none_or(|wanted| wanted.as_bytes() == domain_name) && message.label().text() == text.as_bytes()
}

/// Sends an event if a capture window is open. Returns whether it was sent.
fn record(connection: &Connection, kind: u8, domain: Domain, message: &Message, key: u64) -> bool {
    connection.control.state().is_capturing() && {
        let event = NvtxEvent { kind, tid: threads::register_current(connection), key, ..Default::default() };
        send_once(connection, domain);
        send(connection, NvtxEvent { time: now(), ..event }, domain, message)
    }
}

/// Sends the end of a range, also between capture windows, as the range began inside one.
pub fn send_end(connection: &Connection, end: NvtxEnd, domain: Domain, later: Option<&Message>) {
    if connection.control.state().finished {
        return;
    }
    if let Some(later) = later {
        let NvtxEnd { kind, tid, key, .. } = end;
        send(connection, NvtxEvent { kind, is_update: 1, tid, key, ..Default::default() }, domain, later);
    }
    connection.send(&end, b"");
}

/// Completes the event from its domain and its message, and sends it. Returns whether it was sent.
pub fn send(connection: &Connection, event: NvtxEvent, domain: Domain, message: &Message) -> bool {
    let label = message.label();
    let attributes = message.attributes();
    let (registered, text) = match &label {
        _ if event.is_update != 0 && !message.renames() => (0, &[][..]),
        Label::Text(text) => (0, &**text),
        Label::Registered(handle) => {
            handle.send_once(connection, || connection.send(&RegisteredString { id: handle.id }, &handle.text));
            (handle.id, &[][..])
        }
    };
    let event = NvtxEvent {
        domain: send_once(connection, domain),
        registered,
        category: message.category(),
        has_color: message.color().is_some().into(),
        color: message.color().unwrap_or(0),
        payload_type: attributes.payloadType.try_into().unwrap_or(0),
        payload: attributes.payload,
        ..event
    };
    let Some(json) = message.json() else { return connection.send(&event, text) };
    // Both records go in one write, so that a payload whose event is dropped cannot attach to the next event.
    let payload = NvtxPayload {};
    let payload = Encoded::new(&payload, json.as_bytes());
    let event = Encoded::new(&event, text);
    connection.send_encoded([payload.parts(), event.parts()].as_flattened(), 1, || true)
}
