//! Reads a table for a query: as a stream the first time, and from an index when a loop comes back for more.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use gpuscope_interop::sql_tables::{Sheet, TableSchema};
use gpuscope_model::Trace;
use rayon::prelude::*;
use rusqlite::types::ValueRef;

use crate::error::Result;
use crate::index::{Found, Index};
use crate::part::Part;
use crate::plan::Plan;

/// A plan, and what its earlier runs have left.
pub(super) struct Access {
    plan: Plan,
    has_run: OnceLock<()>,
    index: OnceLock<Index>,
}

pub(super) struct Table {
    trace: Arc<dyn Trace>,
    sheet: Sheet,
    estimated_rows: OnceLock<f64>,
    accesses: Mutex<Vec<Arc<Access>>>,
}

impl Table {
    pub fn new(trace: Arc<dyn Trace>, sheet: Sheet) -> Self {
        Self { trace, sheet, estimated_rows: OnceLock::new(), accesses: Mutex::default() }
    }

    pub fn schema(&self) -> &TableSchema {
        &self.sheet.schema
    }

    /// At least 1.
    pub fn estimated_rows(&self) -> f64 {
        *self.estimated_rows.get_or_init(|| {
            let parts = self.part_count();
            // A part that cannot be read fails the query once it runs.
            let sample = (parts > 0).then(|| self.sheet.read(&*self.trace, (parts - 1) / 2, &[]).ok()).flatten();
            (parts * sample.map_or(1, |rows| rows.len)).max(1) as f64
        })
    }

    /// The number under which a [`Cursor`] finds a plan.
    pub fn remember(&self, plan: Plan) -> usize {
        let mut accesses = self.accesses.lock().unwrap_or_else(PoisonError::into_inner);
        accesses.iter().position(|known| known.plan == plan).unwrap_or_else(|| {
            accesses.push(Arc::new(Access { plan, has_run: OnceLock::new(), index: OnceLock::new() }));
            accesses.len() - 1
        })
    }

    fn part_count(&self) -> usize {
        self.sheet.part_count(&*self.trace)
    }

    fn read(&self, plan: &Plan, parts: Range<usize>, earlier: &mut usize) -> Result<Vec<Part>> {
        let read = parts.into_par_iter().map(|part| self.sheet.read(&*self.trace, part, &plan.columns));
        let parts = read.collect::<Result<Vec<_>, _>>()?.into_iter().filter(|rows| rows.len > 0).map(|rows| {
            let part = Part::new(&rows, *earlier);
            *earlier += rows.len;
            part
        });
        Ok(parts.collect())
    }
}

enum Position {
    Stream { ready: VecDeque<Part>, row: usize, unread: Range<usize>, rows_read: usize },
    Found(Found),
}

/// One run of a plan.
pub(super) struct Cursor<'t> {
    table: &'t Table,
    access: Arc<Access>,
    position: Position,
}

impl<'t> Cursor<'t> {
    pub fn start<'v>(table: &'t Table, plan: usize, arguments: impl Iterator<Item = ValueRef<'v>>) -> Result<Self> {
        let access = table.accesses.lock().unwrap_or_else(PoisonError::into_inner)[plan].clone();
        let Access { plan, has_run, index } = &*access;
        if has_run.set(()).is_err() && index.get().is_none() {
            let parts = table.read(plan, 0..table.part_count(), &mut 0)?;
            index.get_or_init(|| Index::new(plan, parts));
        }
        let position = match index.get() {
            Some(index) => Position::Found(index.search(plan, arguments)),
            None => Position::Stream { ready: VecDeque::new(), row: 0, unread: 0..table.part_count(), rows_read: 0 },
        };
        let mut cursor = Self { table, access, position };
        cursor.refill()?;
        Ok(cursor)
    }

    pub fn advance(&mut self) -> Result<()> {
        match &mut self.position {
            Position::Found(found) => self.access.index.get().into_iter().for_each(|index| index.advance(found)),
            Position::Stream { ready, row, .. } => {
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
        while let Position::Stream { ready, unread, rows_read, .. } = &mut self.position
            && ready.is_empty()
            && unread.start < unread.end
        {
            let end = unread.end.min(unread.start + rayon::current_num_threads().min(MAX_AT_ONCE));
            ready.extend(self.table.read(&self.access.plan, unread.start..end, rows_read)?);
            unread.start = end;
        }
        Ok(())
    }

    fn current(&self) -> Option<(&Part, usize)> {
        match &self.position {
            Position::Stream { ready, row, .. } => Some((ready.front()?, *row)),
            Position::Found(found) => self.access.index.get()?.current(found),
        }
    }

    /// `None` after the last row.
    pub fn rowid(&self) -> Option<i64> {
        self.current().map(|(part, row)| part.rowid(row))
    }

    pub fn value(&self, column: usize) -> ValueRef<'_> {
        self.current().map_or(ValueRef::Null, |(part, row)| part.value(&self.access.plan, column, row))
    }
}
