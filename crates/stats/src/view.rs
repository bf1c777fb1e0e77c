//! A trace as reports see it: filtered, and without the events whose times are impossible.

use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gpuscope_model::codes::event_class::KHR_GPU_RANGE;
use gpuscope_model::tables::{self, graph_run, graphics_work, kernel, khr_debug, memcpy, memset, session};
use gpuscope_model::{Batch, Col, ColumnKind, Loss, NumericColumn, ProcessId, Row, Strings, TableDef, ThreadId, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::kernel_names::KernelNameFiller;
use crate::summary::concat;
use crate::{Progress, Result, TimeWindow, ViewFilter};

// Every table names these columns alike.
const START: Col<i64> = kernel::START;
const DURATION: Col<i64> = kernel::DURATION;
const DEVICE: Col<u32> = kernel::DEVICE;
const STREAM: Col<u32> = kernel::STREAM;

/// A trace together with a [`ViewFilter`]. Reports read all their events through it.
pub struct View<'t> {
    trace: &'t dyn Trace,
    filter: ViewFilter,
    shared: Arc<SharedState>,
}

/// The caches and counts that all views of one trace share, as they do not depend on the filter.
#[derive(Default)]
struct SharedState {
    progress: Progress,
    strings: OnceLock<Strings>,
    end: OnceLock<i64>,
    invalid_times: CountPerTable,
    unclosed_ranges: CountPerTable,
}

impl<'t> View<'t> {
    pub fn new(trace: &'t dyn Trace, filter: ViewFilter) -> Self {
        Self { trace, filter, shared: Arc::default() }
    }

    /// A view of the same trace with no filter. The invalid events that it finds are counted in this view too.
    pub fn unfiltered(&self) -> Self {
        self.with_filter(ViewFilter::default())
    }

    /// A view of the same trace with another filter. The invalid events that it finds are counted in this view too.
    pub fn with_filter(&self, filter: ViewFilter) -> Self {
        Self { trace: self.trace, filter, shared: self.shared.clone() }
    }

    /// The trace with nothing left out, for tables that hold no events.
    pub fn trace(&self) -> &'t dyn Trace {
        self.trace
    }

    pub fn filter(&self) -> &ViewFilter {
        &self.filter
    }

    pub fn progress(&self) -> &Progress {
        &self.shared.progress
    }

    pub fn strings(&self) -> Result<&Strings> {
        cached(&self.shared.strings, || Ok(Strings::load(self.trace)?))
    }

    /// When the recording ended, or else its last event.
    pub fn end(&self) -> Result<i64> {
        let find = || match self.stated_end()? {
            Some(end) => Ok(end),
            None => tables::all().try_fold(0, |end, table| Ok(end.max(self.last_time(table)?))),
        };
        cached(&self.shared.end, find).copied()
    }

    /// When the recording ended, if it says so.
    pub fn stated_end(&self) -> Result<Option<i64>> {
        Ok(self.trace.rows::<session::Row>()?.last().and_then(|session| session.duration))
    }

    /// What the trace lacks. Impossible times are counted in the tables that have been scanned so far.
    pub fn loss(&self) -> Result<Loss> {
        Ok(Loss { invalid_times: self.shared.invalid_times.total(), ..Loss::load(self.trace)? })
    }

    /// How many of the ranges that have been read so far were never closed.
    pub fn unclosed_ranges(&self) -> u64 {
        self.shared.unclosed_ranges.total()
    }

    pub fn note_unclosed_ranges(&self, table: &TableDef, count: usize) {
        self.shared.unclosed_ranges.note(table, count);
    }

    /// Runs `work` on the events of each part of a table in parallel, and returns the results in stored order.
    ///
    /// The table must have a `start`. Where it has a `duration`, an event without one counts as impossible, and the parts
    /// that are known to lie outside the window of time are not read and have no result.
    pub fn scan<T: Send>(
        &self,
        table: &TableDef,
        columns: &[&str],
        work: impl Fn(&Events) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.scan_filtered(&self.filter, table, columns, work)
    }

    /// Like [`scan`](Self::scan), with another filter in place of the view's.
    pub fn scan_filtered<T: Send>(
        &self,
        filter: &ViewFilter,
        table: &TableDef,
        columns: &[&str],
        work: impl Fn(&Events) -> T + Sync,
    ) -> Result<Vec<T>> {
        let has_duration = table.column(DURATION.name).is_some();
        self.scan_with(filter, table, columns, (!has_duration).then_some(i64::MIN), work)
    }

    /// Like [`scan`](Self::scan), but an event without a duration lasts until `end`, if it starts before that.
    pub fn scan_open_ended<T: Send>(
        &self,
        table: &TableDef,
        columns: &[&str],
        end: i64,
        work: impl Fn(&Events) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.scan_with(&self.filter, table, columns, Some(end), work)
    }

    /// The events of a table as whole rows, in stored order, with those that have no duration.
    pub fn rows<R: Row + Clone>(&self) -> Result<Vec<R>> {
        let parts = self.scan_open_ended(R::TABLE, &R::TABLE.column_names(), i64::MIN, |events| {
            let rows = R::from_batch(events);
            events.iter().map(|event| rows[event.row].clone()).collect()
        })?;
        Ok(concat(parts))
    }

    /// Prepares to read the parts of a table one by one, as [`scan`](Self::scan) gives them.
    pub fn reader<'v>(&'v self, table: &'v TableDef, columns: &[&'v str]) -> Result<PartReader<'v>> {
        self.reader_with(&self.filter, table, columns, table.column(DURATION.name).is_none().then_some(i64::MIN))
    }

    fn reader_with<'v>(
        &'v self,
        filter: &'v ViewFilter,
        table: &'v TableDef,
        columns: &[&'v str],
        open_end: Option<i64>,
    ) -> Result<PartReader<'v>> {
        let filter = TableFilter::new(table, filter, open_end);
        let mut columns: Vec<&str> = columns.iter().copied().chain(filter.columns()).collect();
        columns.sort_unstable();
        columns.dedup();
        let strings = KernelNameFiller::are_among(table, &columns).then(|| self.strings()).transpose()?;
        Ok(PartReader { trace: self.trace, table, columns, filter, names: strings.map(KernelNameFiller::new) })
    }

    fn scan_with<T: Send>(
        &self,
        filter: &ViewFilter,
        table: &TableDef,
        columns: &[&str],
        open_end: Option<i64>,
        work: impl Fn(&Events) -> T + Sync,
    ) -> Result<Vec<T>> {
        let reader = self.reader_with(filter, table, columns, open_end)?;
        let parts = reader.parts();
        self.shared.progress.plan(parts.len());
        let scanned = parts.into_par_iter().map(|part| {
            let (events, invalid) = reader.read(part)?;
            let result = work(&events);
            self.shared.progress.advance();
            Ok((result, invalid))
        });
        let (results, invalid): (Vec<T>, Vec<usize>) = scanned.collect::<Result<_>>()?;
        self.note_invalid_times(table, invalid.into_iter().sum());
        Ok(results)
    }

    pub fn note_invalid_times(&self, table: &TableDef, count: usize) {
        self.shared.invalid_times.note(table, count);
    }

    fn last_time(&self, table: &TableDef) -> Result<i64> {
        if table.column(START.name).is_none() {
            return Ok(0);
        }
        let everything = ViewFilter::default();
        let table_filter = TableFilter::new(table, &everything, Some(i64::MIN));
        let last = |batch| table_filter.select(batch).0.iter().map(|event| event.end).max();
        let ends = self.trace.map_batches(table, &table_filter.columns().collect::<Vec<_>>(), last)?;
        Ok(ends.into_iter().flatten().max().unwrap_or(0))
    }
}

/// Reads some columns of the events of one table, a part at a time.
pub struct PartReader<'v> {
    trace: &'v dyn Trace,
    table: &'v TableDef,
    columns: Vec<&'v str>,
    filter: TableFilter<'v>,
    names: Option<KernelNameFiller>,
}

impl PartReader<'_> {
    /// The parts that may have events within the window of time.
    pub fn parts(&self) -> Vec<usize> {
        let may_overlap = |part: &usize| {
            // A part does not say how long its open ranges last.
            let times = self.trace.times_in_part(self.table.name, *part).filter(|_| self.filter.open_end.is_none());
            times.is_none_or(|times| self.filter.filter.window.overlaps(*times.start(), *times.end()))
        };
        (0..self.trace.part_count(self.table.name)).filter(may_overlap).collect()
    }

    /// Returns the events of a part, and the number of its rows whose times are impossible.
    pub fn read(&self, part: usize) -> Result<(Events, usize)> {
        Ok(self.filter.select(match &self.names {
            Some(names) => names.batch(self.trace, part, &self.columns)?,
            None => self.trace.batch(self.table, part, &self.columns)?,
        }))
    }
}

fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    // The value is made outside the cell, as a worker that waited on the cell could be the one that making the value
    // needs.
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

/// A count for each table, so that reading a table twice does not count its faults twice.
#[derive(Default)]
struct CountPerTable(Mutex<FxHashMap<&'static str, usize>>);

impl CountPerTable {
    fn note(&self, table: &TableDef, count: usize) {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        counts.entry(table.name).and_modify(|known| *known = count.max(*known)).or_insert(count);
    }

    fn total(&self) -> u64 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).values().map(|count| *count as u64).sum()
    }
}

/// A row with valid times: `end - start` is not negative, and does not overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    /// The event's row in the batch.
    pub row: usize,
    pub start: i64,
    pub end: i64,
}

impl Event {
    #[inline]
    pub fn duration(&self) -> i64 {
        self.end - self.start
    }
}

/// The events of one part of a table that a report may see, and the batch that holds their columns.
pub struct Events {
    batch: Batch,
    /// The selected events. It is `None` in the common case that every row is an event with the times that it states.
    selected: Option<Vec<Event>>,
}

impl Events {
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Event> + Clone {
        let selected = self.selected.as_deref();
        let stated =
            |column| selected.is_none().then(|| self.column(column).without_nulls()).flatten().unwrap_or_default();
        let (starts, durations) = (stated(START), stated(DURATION));
        (0..selected.map_or(self.len(), <[Event]>::len)).map(move |row| match selected {
            Some(selected) => selected[row],
            None => Event { row, start: starts[row], end: starts[row] + durations[row] },
        })
    }
}

impl Deref for Events {
    type Target = Batch;

    fn deref(&self) -> &Batch {
        &self.batch
    }
}

/// A filter, fitted to the columns of one table.
struct TableFilter<'f> {
    filter: &'f ViewFilter,
    open_end: Option<i64>,
    duration: Option<Col<i64>>,
    device: Option<Col<u32>>,
    /// A thread's id holds its PID in the same bits as a process's.
    process: Option<Col<ProcessId>>,
    thread: Option<Col<ThreadId>>,
    /// The table holds GPU work, and the filter selects steps.
    selects_work: bool,
    /// The table holds graphics work or labels, some or all of which are on a GPU, and the filter selects steps.
    selects_graphics: bool,
    event_class: Option<Col<u32>>,
}

impl<'f> TableFilter<'f> {
    fn new(table: &TableDef, filter: &'f ViewFilter, open_end: Option<i64>) -> Self {
        let owner =
            table.columns.iter().find(|column| matches!(column.kind, ColumnKind::ProcessId | ColumnKind::ThreadId));
        let device = table.column(DEVICE.name).filter(|column| column.kind == ColumnKind::U32);
        let is_khr = table.name == khr_debug::TABLE.name;
        let is_work =
            [kernel::TABLE, memcpy::TABLE, memset::TABLE, graph_run::TABLE].iter().any(|work| work.name == table.name);
        Self {
            selects_work: is_work && filter.steps.is_some(),
            selects_graphics: (is_khr || table.name == graphics_work::TABLE.name) && filter.steps.is_some(),
            event_class: (is_khr && filter.steps.is_some()).then_some(khr_debug::EVENT_CLASS),
            filter,
            open_end,
            duration: table.column(DURATION.name).map(|_| DURATION),
            device: device.filter(|_| !filter.devices.is_empty()).map(|_| DEVICE),
            process: owner
                .filter(|_| !filter.pids.is_empty() || filter.steps.is_some())
                .map(|column| Col::new(column.name)),
            thread: owner
                .filter(|column| filter.thread.is_some() && column.kind == ColumnKind::ThreadId)
                .map(|column| Col::new(column.name)),
        }
    }

    fn columns<'a>(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let optional = [
            self.duration.map(|c| c.name),
            self.device.map(|c| c.name),
            self.process.map(|c| c.name),
            self.thread.map(|c| c.name),
            self.event_class.map(|c| c.name),
            self.selects_work.then_some(DEVICE.name),
            self.selects_work.then_some(STREAM.name),
        ];
        optional.into_iter().flatten().chain([START.name])
    }

    /// Selects the events of a batch, and also counts the rows with impossible times.
    fn select(&self, batch: Batch) -> (Events, usize) {
        let starts = batch.column(START);
        let durations = self.duration.map(|column| batch.column(column));
        let is_whole = |durations: NumericColumn<i64>| {
            starts.without_nulls().zip(durations.without_nulls()).is_some_and(|(starts, durations)| {
                // Without an early exit, the loop has no branches.
                starts
                    .iter()
                    .zip(durations)
                    .fold(true, |all, (start, duration)| all & end_of(*start, *duration).is_some())
            })
        };
        if self.filter.keeps_everything() && durations.is_some_and(is_whole) {
            return (Events { batch, selected: None }, 0);
        }

        let mut events = Vec::with_capacity(batch.len());
        events.extend((0..batch.len()).filter_map(|row| {
            let start = starts.get(row)?;
            let end = match durations.and_then(|durations| durations.get(row)) {
                Some(duration) => end_of(start, duration)?,
                None => self.open_end.map(|end| end.max(start)).filter(|end| end.checked_sub(start).is_some())?,
            };
            Some(Event { row, start, end })
        }));
        let invalid = batch.len() - events.len();

        if self.filter.window != TimeWindow::ALL {
            events.retain(|event| self.filter.window.overlaps(event.start, event.end));
        }
        if let Some(devices) = self.device.map(|column| batch.column(column)) {
            events.retain(|event| devices.get(event.row).is_none_or(|device| self.filter.devices.contains(&device)));
        }
        if let Some(processes) = self.process.map(|column| batch.column(column)) {
            events.retain(|event| self.filter.keeps_pid(processes.value(event.row).pid()));
        }
        if let Some(threads) = self.thread.map(|column| batch.column(column)) {
            events.retain(|event| threads.get(event.row) == self.filter.thread);
        }
        if let Some(steps) = &self.filter.steps {
            let processes = self.process.map(|column| batch.column(column));
            let places = self.selects_work.then(|| (batch.column(DEVICE), batch.column(STREAM)));
            let classes = self.event_class.map(|column| batch.column(column));
            events.retain(|&Event { row, start, end }| {
                if self.selects_graphics && classes.is_none_or(|classes| classes.value(row) == KHR_GPU_RANGE) {
                    return steps.overlap(start.midpoint(end), start.midpoint(end));
                }
                match (
                    processes.and_then(|processes| processes.get(row)).map(|owner| owner.thread(0).process()),
                    places,
                ) {
                    (Some(process), Some((devices, streams))) => {
                        steps.have_work(process, devices.value(row), streams.value(row), start)
                    }
                    (Some(process), None) => steps.have_host_event(process, start, end),
                    (None, _) => steps.overlap(start, end),
                }
            });
        }
        (Events { batch, selected: Some(events) }, invalid)
    }
}

#[inline]
fn end_of(start: i64, duration: i64) -> Option<i64> {
    // CUPTI gives both times as zero for work that it could not time.
    start.checked_add(duration).filter(|_| duration >= 0 && (start, duration) != (0, 0))
}
