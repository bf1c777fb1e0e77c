//! Fills in the columns that follow from a row's CUDA context.
//!
//! A context's record can come after work that names it, so this is done just before the rows are written.

use gpuscope_model::ProcessId;
use gpuscope_model::tables::context;
use rustc_hash::FxHashMap;

use super::pending::PendingRows;

/// The CUDA contexts of all processes, by process and context id.
#[derive(Default)]
pub struct ContextTable {
    known: FxHashMap<(ProcessId, u32), context::Row>,
    any_green: bool,
}

impl ContextTable {
    pub fn add(&mut self, row: &context::Row) {
        self.any_green |= row.green == Some(1);
        self.known.insert((row.process, row.context), row.clone());
    }

    /// Fills in the device where CUPTI gives none, and files a green context's work under its parent, as nsys does.
    pub fn complete(&self, pending: &mut PendingRows) {
        macro_rules! for_rows {
            ($($table:ident),+ => |$row:ident, $context:ident| $change:expr) => {$(
                for $row in &mut pending.$table {
                    if let Some($context) = self.known.get(&($row.process, $row.context)) {
                        $change
                    }
                }
            )+};
        }
        for_rows!(synchronization, event_record => |row, context| row.device = context.device);
        if self.any_green {
            for_rows!(kernel, memcpy, memset, synchronization, event_record, graph_run => |row, context| {
                if let (Some(1), Some(parent)) = (context.green, context.parent_context) {
                    (row.green_context, row.context) = (Some(row.context), parent);
                }
            });
        }
    }
}
