//! Reads a table for a query: as a stream the first time, and through an index when a nested loop reads it again.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gpuscope_interop::sql_tables::{NsysTable, TableSchema};
use gpuscope_model::Trace;
use rayon::prelude::*;
use rusqlite::types::ValueRef;

use crate::error::Result;
use crate::index::{JoinIndex, SearchRange};
use crate::part::LoadedPart;
use crate::plan::ScanPlan;

/// A plan, with the index that is built once the plan runs a second time.
pub(super) struct PlanState {
    plan: ScanPlan,
    has_run: OnceLock<()>,
    index: OnceLock<JoinIndex>,
}

/// A table of the trace, with the plans that SQLite has made for it.
pub(super) struct ScannedTable {
    trace: Arc<dyn Trace>,
    source: NsysTable,
    estimated_rows: OnceLock<f64>,
    plans: Mutex<Vec<Arc<PlanState>>>,
}

impl ScannedTable {
    pub fn new(trace: Arc<dyn Trace>, source: NsysTable) -> Self {
        Self { trace, source, estimated_rows: OnceLock::new(), plans: Mutex::default() }
    }

    pub fn schema(&self) -> &TableSchema {
        &self.source.schema
    }

    /// An estimate of the number of rows, which is at least 1.
    pub fn estimated_rows(&self) -> f64 {
        *self.estimated_rows.get_or_init(|| {
            let parts = self.part_count();
            // A part that cannot be read fails the query once it runs.
            let sample = (parts > 0).then(|| self.source.read(&*self.trace, (parts - 1) / 2, &[]).ok()).flatten();
            (parts * sample.map_or(1, |rows| rows.len)).max(1) as f64
        })
    }

    /// Stores a plan, and returns the number by which a [`ScanCursor`] finds it.
    pub fn register_plan(&self, plan: ScanPlan) -> usize {
        let mut plans = self.plans.lock().unwrap_or_else(PoisonError::into_inner);
        plans.iter().position(|known| known.plan == plan).unwrap_or_else(|| {
            plans.push(Arc::new(PlanState { plan, has_run: OnceLock::new(), index: OnceLock::new() }));
            plans.len() - 1
        })
    }

    fn part_count(&self) -> usize {
        self.source.part_count(&*self.trace)
    }

    fn read(&self, plan: &ScanPlan, parts: Range<usize>, earlier: &mut usize) -> Result<Vec<LoadedPart>> {
        let read = parts.into_par_iter().map(|part| self.source.read(&*self.trace, part, &plan.columns));
        let parts = read.collect::<Result<Vec<_>, _>>()?.into_iter().filter(|rows| rows.len > 0).map(|rows| {
            let part = LoadedPart::new(&rows, *earlier);
            *earlier += rows.len;
            part
        });
        Ok(parts.collect())
    }
}

enum CursorPosition {
    Stream { ready: VecDeque<LoadedPart>, row: usize, unread: Range<usize>, rows_read: usize },
    SearchRange(SearchRange),
}

/// The position of one run of a plan among the rows.
pub(super) struct ScanCursor<'t> {
    table: &'t ScannedTable,
    state: Arc<PlanState>,
    position: CursorPosition,
}

impl<'t> ScanCursor<'t> {
    pub fn start<'v>(
        table: &'t ScannedTable,
        plan: usize,
        arguments: impl Iterator<Item = ValueRef<'v>>,
    ) -> Result<Self> {
        let state = table.plans.lock().unwrap_or_else(PoisonError::into_inner)[plan].clone();
        let PlanState { plan, has_run, index } = &*state;
        if has_run.set(()).is_err() && index.get().is_none() {
            log::debug!("{} is read again, so it is indexed for {plan:?}", table.schema().name);
            let parts = table.read(plan, 0..table.part_count(), &mut 0)?;
            index.get_or_init(|| JoinIndex::new(plan, parts));
        }
        let position = match index.get() {
            Some(index) => CursorPosition::SearchRange(index.search(plan, arguments)),
            None => {
                CursorPosition::Stream { ready: VecDeque::new(), row: 0, unread: 0..table.part_count(), rows_read: 0 }
            }
        };
        let mut cursor = Self { table, state, position };
        cursor.refill()?;
        Ok(cursor)
    }

    pub fn advance(&mut self) -> Result<()> {
        match &mut self.position {
            CursorPosition::SearchRange(found) => {
                self.state.index.get().into_iter().for_each(|index| index.advance(found))
            }
            CursorPosition::Stream { ready, row, .. } => {
                *row += 1;
                if ready.front().is_some_and(|part| *row == part.len) {
                    ready.pop_front();
                    *row = 0;
                    self.refill()?;
                }
            }
        }
        Ok(())
    }

    fn refill(&mut self) -> Result<()> {
        const MAX_AT_ONCE: usize = 8;
        while let CursorPosition::Stream { ready, unread, rows_read, .. } = &mut self.position
            && ready.is_empty()
            && unread.start < unread.end
        {
            let end = unread.end.min(unread.start + rayon::current_num_threads().min(MAX_AT_ONCE));
            ready.extend(self.table.read(&self.state.plan, unread.start..end, rows_read)?);
            unread.start = end;
        }
        Ok(())
    }

    fn current(&self) -> Option<(&LoadedPart, usize)> {
        match &self.position {
            CursorPosition::Stream { ready, row, .. } => Some((ready.front()?, *row)),
            CursorPosition::SearchRange(found) => self.state.index.get()?.current(found),
        }
    }

    /// The rowid of the current row, or `None` after the last row.
    pub fn rowid(&self) -> Option<i64> {
        self.current().map(|(part, row)| part.rowid(row))
    }

    pub fn value(&self, column: usize) -> ValueRef<'_> {
        self.current().map_or(ValueRef::Null, |(part, row)| part.value(&self.state.plan, column, row))
    }
}
