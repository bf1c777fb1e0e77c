//! The work that each process put on each GPU, for the rules that look for idle time.

use std::collections::BTreeMap;

use gpuscope_model::TableDef;
use gpuscope_model::codes::graphics_api::{DX12, OPENGL, VULKAN};
use gpuscope_model::tables::{graph_run, graphics_work, kernel, memcpy, memset, overhead};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::scope::RuleScope;
use crate::{Column, Event, RequiredData, Result, Unit};

const CUDA_TABLES: [&TableDef; 4] = [memcpy::TABLE, memset::TABLE, kernel::TABLE, graph_run::TABLE];

pub(super) const WORK: RequiredData = RequiredData {
    what: "GPU work",
    any_of: &[memcpy::TABLE, memset::TABLE, kernel::TABLE, graph_run::TABLE, graphics_work::TABLE],
};

pub(super) const ROW_COLUMN: Column = Column::new("Row#", Unit::None, "The row's number").with_detail(2);

pub(super) const USER_COLUMNS: [Column; 2] =
    [Column::new("PID", Unit::SystemId, "The process"), Column::new("Device ID", Unit::None, "The GPU")];

/// A process, the GPU that it used, and the interface through which it did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct GpuUser {
    pub device: Option<u32>,
    pub pid: u32,
    /// The graphics interface, or `None` for CUDA.
    graphics_api: Option<u32>,
}

/// An interval in which a GPU was busy.
#[derive(Clone, Copy, Debug)]
pub(super) struct BusyInterval {
    pub start: i64,
    pub end: i64,
    pub context: Option<i64>,
}

/// One process's use of one GPU through one interface.
pub(super) struct GpuUsage {
    pub user: GpuUser,
    /// The span from the first start to the last end, with the context of the work that ends last. It starts after
    /// zero.
    pub span: BusyInterval,
    /// The work in no order, and the recorder's own overhead within the span, which the user cannot remove.
    pub busy: Vec<BusyInterval>,
}

/// Loads the usage of each GPU by each process, sorted by [`GpuUser`].
pub(super) fn load(scope: &RuleScope) -> Result<Vec<GpuUsage>> {
    let mut work: BTreeMap<GpuUser, Vec<BusyInterval>> = BTreeMap::new();
    for parts in CUDA_TABLES.iter().map(|table| cuda(scope, table)).chain([graphics(scope)]) {
        for (user, busy) in parts?.into_iter().flatten() {
            work.entry(user).or_default().extend(busy);
        }
    }
    let overheads = overheads(scope)?;
    let usage = |(user, mut busy): (GpuUser, Vec<BusyInterval>)| {
        let last = busy.iter().copied().reduce(|last, next| if next.end > last.end { next } else { last })?;
        let span = BusyInterval { start: busy.iter().map(|work| work.start).min()?, ..last };
        let overheads = overheads.get(&(user.pid, user.graphics_api)).into_iter().flatten();
        let within = overheads.filter(|event| event.start > span.start && event.end < span.end);
        busy.extend(within.map(|event| BusyInterval { start: event.start, end: event.end, context: span.context }));
        Some(GpuUsage { user, span, busy })
    };
    Ok(work.into_par_iter().filter_map(usage).collect())
}

type IntervalsByUser = FxHashMap<GpuUser, Vec<BusyInterval>>;

/// Groups the events by user. Work that began before the recording did is left out, as what ran beside it is unknown.
fn by_user(events: impl Iterator<Item = Event>, locate: impl Fn(usize) -> (GpuUser, Option<i64>)) -> IntervalsByUser {
    let mut part = IntervalsByUser::default();
    for Event { row, start, end } in events.filter(|event| event.start > 0) {
        let (user, context) = locate(row);
        part.entry(user).or_default().push(BusyInterval { start, end, context });
    }
    part
}

fn cuda(scope: &RuleScope, table: &TableDef) -> Result<Vec<IntervalsByUser>> {
    // All tables of CUDA work name these columns alike.
    use kernel::{CONTEXT, DEVICE, PROCESS};
    scope.scan(table, &[PROCESS.name, DEVICE.name, CONTEXT.name], |work| {
        let (processes, devices, contexts) = (work.column(PROCESS), work.column(DEVICE), work.column(CONTEXT));
        let user = |row| GpuUser { device: devices.get(row), pid: processes.value(row).pid(), graphics_api: None };
        by_user(work.iter(), |row| (user(row), contexts.get(row).map(i64::from)))
    })
}

fn graphics(scope: &RuleScope) -> Result<Vec<IntervalsByUser>> {
    use graphics_work::{API, CONTEXT, DEVICE, TABLE, TEXT, THREAD};
    scope.scan(TABLE, &[THREAD.name, DEVICE.name, CONTEXT.name, API.name, TEXT.name], |work| {
        let (threads, devices, apis) = (work.column(THREAD), work.column(DEVICE), work.column(API));
        let user =
            |row| GpuUser { device: devices.get(row), pid: threads.value(row).pid(), graphics_api: apis.get(row) };
        let (contexts, labels) = (work.column(CONTEXT), work.column(TEXT));
        // A label can span the idle time between two submissions.
        by_user(work.iter().filter(|event| labels.get(event.row).is_none()), |row| (user(row), contexts.get(row)))
    })
}

type Overheads = FxHashMap<(u32, Option<u32>), Vec<Event>>;

/// The overheads that hold up GPU work, by PID and graphics interface.
fn overheads(scope: &RuleScope) -> Result<Overheads> {
    let strings = scope.view.strings()?;
    let found = scope.collect(overhead::TABLE, &[overhead::THREAD.name, overhead::NAME.name], |events| {
        let (threads, names) = (events.column(overhead::THREAD), events.column(overhead::NAME));
        let classify = |event: Event| {
            let graphics_api = match strings.text(names.value(event.row)) {
                "CUDA profiling overhead" | "CUDA profiling data flush overhead" | "CUDA profiling stop overhead" => {
                    None
                }
                "OpenGL profiling overhead" => Some(OPENGL),
                "Vulkan profiling overhead" => Some(VULKAN),
                "DX12 profiling overhead" => Some(DX12),
                _ => return None,
            };
            Some(((threads.value(event.row).pid(), graphics_api), event))
        };
        events.iter().filter_map(classify).collect()
    })?;
    let mut overheads = Overheads::default();
    found.into_iter().for_each(|(key, event)| overheads.entry(key).or_default().push(event));
    Ok(overheads)
}
