//! Sends the records for each NVTX call. The launcher pairs starts with ends, so that open ranges survive a crash.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};

use gpuscope_wire::counters::OpenRange;
use gpuscope_wire::records::{Encoded, NvtxEnd, NvtxEvent, NvtxPayload, RegisteredString, nvtx_kind};
use gpuscope_wire::{CaptureTrigger, now};

use super::handles::{Handle, HandleKind};
use super::message::{Label, Message};
use crate::link::Link;
use crate::{capture, counters, threads};

/// An NVTX domain, where `None` is the default domain.
pub type Domain = Option<&'static Handle>;

/// The top bits of a started range's id say what its end has to do.
const STARTED_IS_RECORDED: u64 = 1 << 62;
const STARTED_IS_TRIGGER: u64 = 1 << 61;
const STARTED_NUMBER: u64 = STARTED_IS_TRIGGER - 1;

#[derive(Clone, Copy)]
struct Pushed {
    domain: u32,
    depth: u32,
    /// The generation of the connection on which the range was opened. A forked child only pops its parent's ranges.
    generation: u32,
    is_recorded: bool,
    is_trigger: bool,
}

thread_local! {
    static PUSHED: RefCell<Vec<Pushed>> = const { RefCell::new(Vec::new()) };
}

pub fn id_of(domain: Domain) -> u32 {
    domain.map_or(0, |domain| domain.id)
}

/// Runs `work` on this thread's stack of pushed ranges. Returns `None` while the thread is being torn down, and in a
/// signal handler that interrupted another NVTX call.
fn with_stack<T>(work: impl FnOnce(&mut Vec<Pushed>) -> Option<T>) -> Option<T> {
    PUSHED.try_with(|stack| work(&mut *stack.try_borrow_mut().ok()?)).ok()?
}

pub fn mark(link: &Link, domain: Domain, message: &Message) {
    record(link, nvtx_kind::MARK, domain, message, 0);
}

/// Returns the depth of the new range in its domain.
pub fn push(link: &Link, domain: Domain, message: &Message) -> Option<u32> {
    with_stack(|stack| {
        let depth = stack.iter().rfind(|open| open.domain == id_of(domain)).map_or(0, |outer| outer.depth + 1);
        let is_trigger = triggers(link, domain, message) && capture::begin(link);
        let is_recorded = record(link, nvtx_kind::PUSH, domain, message, depth.into());
        if link.settings().counters.is_some() {
            counters::push_range(link, id_of(domain), open_range(domain, message, None));
        }
        stack.push(Pushed { domain: id_of(domain), depth, generation: link.generation, is_recorded, is_trigger });
        Some(depth)
    })
}

/// Returns the depth of the range that ended. `later` has what the program adds to the range at its end.
pub fn pop(link: &Link, domain: Domain, later: Option<&Message>) -> Option<u32> {
    let open = with_stack(|stack| Some(stack.remove(stack.iter().rposition(|open| open.domain == id_of(domain))?)))?;
    if link.settings().counters.is_some() {
        counters::pop_range(link, open.domain);
    }
    if open.generation == link.generation {
        let end = NvtxEnd { kind: nvtx_kind::PUSH, domain: open.domain, key: open.depth.into(), ..Default::default() };
        close(link, end, domain, later, open.is_recorded, open.is_trigger);
    }
    Some(open.depth)
}

pub fn start(link: &Link, domain: Domain, message: &Message) -> u64 {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);
    let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
    let is_trigger = triggers(link, domain, message) && capture::begin(link);
    let is_recorded = record(link, nvtx_kind::START, domain, message, number);
    if link.settings().counters.is_some() {
        counters::start_range(link, open_range(domain, message, Some(number)));
    }
    number | (u64::from(is_recorded) * STARTED_IS_RECORDED) | (u64::from(is_trigger) * STARTED_IS_TRIGGER)
}

pub fn end(link: &Link, domain: Domain, range: u64, later: Option<&Message>) {
    if link.settings().counters.is_some() {
        counters::end_range(range & STARTED_NUMBER);
    }
    let end = NvtxEnd { kind: nvtx_kind::START, key: range & STARTED_NUMBER, ..Default::default() };
    close(link, end, domain, later, range & STARTED_IS_RECORDED != 0, range & STARTED_IS_TRIGGER != 0);
}

fn open_range(domain: Domain, message: &Message, id: Option<u64>) -> OpenRange {
    let lossy = |text: &[u8]| String::from_utf8_lossy(text).into_owned();
    OpenRange { domain: domain.map(|domain| lossy(&domain.text)), name: lossy(message.label().text()), id }
}

fn close(link: &Link, end: NvtxEnd, domain: Domain, later: Option<&Message>, is_recorded: bool, is_trigger: bool) {
    if is_recorded && !link.control.state().finished {
        send_end(link, NvtxEnd { time: now(), tid: threads::introduce(link), ..end }, domain, later);
    }
    if is_trigger {
        capture::end(link);
    }
}

pub fn create_domain(link: &Link, name: &[u8]) -> u32 {
    announce(link, Handle::intern(HandleKind::Domain, name))
}

pub fn destroy_domain(link: &Link, domain: Domain) {
    record(link, nvtx_kind::DOMAIN_DESTROY, domain, &Message::default(), 0);
}

pub fn name_category(link: &Link, domain: Domain, category: u32, name: &[u8]) {
    let (domain, tid) = (announce(link, domain), threads::introduce(link));
    send_name(link, NvtxEvent { kind: nvtx_kind::CATEGORY_NAME, tid, domain, category, ..Default::default() }, name);
}

pub fn name_thread(link: &Link, tid: u32, name: &[u8]) {
    send_name(link, NvtxEvent { kind: nvtx_kind::THREAD_NAME, tid, ..Default::default() }, name);
}

/// Sends a name, also between capture windows, as the next window needs it.
fn send_name(link: &Link, event: NvtxEvent, name: &[u8]) -> bool {
    !link.control.state().finished && link.send(&NvtxEvent { time: now(), ..event }, name)
}

fn announce(link: &Link, domain: Domain) -> u32 {
    if let Some(handle) = domain {
        handle.announce(link, || {
            let (kind, tid) = (nvtx_kind::DOMAIN_CREATE, threads::introduce(link));
            send_name(link, NvtxEvent { kind, tid, domain: handle.id, ..Default::default() }, &handle.text)
        });
    }
    id_of(domain)
}

fn triggers(link: &Link, domain: Domain, message: &Message) -> bool {
    let CaptureTrigger::NvtxRange { text, domain: wanted } = &link.settings().trigger else { return false };
    let domain_name = domain.map_or(&[][..], |domain| &domain.text);
    wanted.as_ref().is_none_or(|wanted| wanted.as_bytes() == domain_name) && message.label().text() == text.as_bytes()
}

/// Sends an event if a capture window is open. Returns whether it was sent.
fn record(link: &Link, kind: u8, domain: Domain, message: &Message, key: u64) -> bool {
    link.control.state().is_capturing() && {
        let event = NvtxEvent { kind, tid: threads::introduce(link), key, ..Default::default() };
        announce(link, domain);
        send(link, NvtxEvent { time: now(), ..event }, domain, message)
    }
}

/// Sends the end of a range, also between capture windows, as the range began inside one.
pub fn send_end(link: &Link, end: NvtxEnd, domain: Domain, later: Option<&Message>) {
    if link.control.state().finished {
        return;
    }
    if let Some(later) = later {
        let NvtxEnd { kind, tid, key, .. } = end;
        send(link, NvtxEvent { kind, is_update: 1, tid, key, ..Default::default() }, domain, later);
    }
    link.send(&end, b"");
}

/// Completes the event from its domain and its message, and sends it. Returns whether it was sent.
pub fn send(link: &Link, event: NvtxEvent, domain: Domain, message: &Message) -> bool {
    let (label, attributes) = (message.label(), message.attributes());
    let (registered, text) = match &label {
        _ if event.is_update != 0 && !message.renames() => (0, &[][..]),
        Label::Text(text) => (0, &**text),
        Label::Registered(handle) => {
            handle.announce(link, || link.send(&RegisteredString { id: handle.id }, &handle.text));
            (handle.id, &[][..])
        }
    };
    let event = NvtxEvent {
        domain: announce(link, domain),
        registered,
        category: message.category(),
        has_color: message.color().is_some().into(),
        color: message.color().unwrap_or(0),
        payload_type: attributes.payloadType.try_into().unwrap_or(0),
        payload: attributes.payload,
        ..event
    };
    let Some(json) = message.json() else { return link.send(&event, text) };
    // Both records go in one write, so that a payload whose event is dropped cannot attach to the next event.
    let payload = NvtxPayload {};
    let (payload, event) = (Encoded::new(&payload, json.as_bytes()), Encoded::new(&event, text));
    link.send_encoded([payload.parts(), event.parts()].as_flattened(), 1, || true)
}
