//! Implements SQLite's virtual table interface on top of [`scan`](super::scan).

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use rusqlite::vtab::{Context, CreateVTab, Filters, IndexInfo, Module, VTab, VTabConnection, VTabCursor, VTabKind};
use rusqlite::{Connection, Error, Result, ffi};

use crate::plan::ScanPlan;
use crate::scan::{ScanCursor, ScannedTable};

/// The name of the virtual table module. Its one argument is the index of a table in the registered list.
pub(super) const MODULE: &str = "trace";

pub(super) fn register(connection: &Connection, tables: Vec<Arc<ScannedTable>>) -> Result<()> {
    const READ_ONLY: Module<VirtualTable> = Module::read_only_module();
    connection.create_module(MODULE, &READ_ONLY, Some(AssertUnwindSafe(tables)))
}

fn failure(cause: impl ToString) -> Error {
    Error::ModuleError(cause.to_string())
}

#[repr(C)]
struct VirtualTable {
    base: ffi::sqlite3_vtab,
    table: Arc<ScannedTable>,
}

// SAFETY: the pointers in `base` belong to the connection, and move between threads only with it.
unsafe impl Send for VirtualTable {}

// SAFETY: the struct is `repr(C)` and begins with `sqlite3_vtab`, as SQLite requires.
unsafe impl VTab for VirtualTable {
    type Aux = AssertUnwindSafe<Vec<Arc<ScannedTable>>>;
    type Cursor<'t> = VirtualCursor<'t>;

    fn connect(
        _: &mut VTabConnection,
        tables: Option<&Self::Aux>,
        _module: &str,
        _database: &str,
        _name: &str,
        arguments: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let find = || tables?.get(arguments.first()?.parse::<usize>().ok()?).cloned();
        let table = find().ok_or_else(|| failure("the trace has no such table"))?;
        let declaration = CString::new(format!("CREATE TABLE x({})", table.schema().column_definitions()))?;
        Ok((declaration.into(), Self { base: ffi::sqlite3_vtab::default(), table }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let plan = ScanPlan::choose(info, self.table.schema(), self.table.estimated_rows())?;
        info.set_idx_num(self.table.register_plan(plan) as c_int);
        Ok(true)
    }

    fn open(&self) -> Result<VirtualCursor<'_>> {
        Ok(VirtualCursor { base: ffi::sqlite3_vtab_cursor::default(), table: &self.table, cursor: None })
    }
}

impl CreateVTab for VirtualTable {
    const KIND: VTabKind = VTabKind::Default;
}

#[repr(C)]
struct VirtualCursor<'t> {
    base: ffi::sqlite3_vtab_cursor,
    table: &'t ScannedTable,
    cursor: Option<ScanCursor<'t>>,
}

// SAFETY: the struct is `repr(C)` and begins with `sqlite3_vtab_cursor`, as SQLite requires.
unsafe impl VTabCursor for VirtualCursor<'_> {
    fn filter(&mut self, plan: c_int, _: Option<&CStr>, arguments: &Filters) -> Result<()> {
        self.cursor = Some(ScanCursor::start(self.table, plan as usize, arguments.iter()).map_err(failure)?);
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        self.cursor.as_mut().map_or(Ok(()), ScanCursor::advance).map_err(failure)
    }

    fn eof(&self) -> bool {
        self.cursor.as_ref().and_then(ScanCursor::rowid).is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        context.set_result(self.cursor.as_ref().map(|cursor| cursor.value(column as usize)))
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.cursor.as_ref().and_then(ScanCursor::rowid).unwrap_or(0))
    }
}
