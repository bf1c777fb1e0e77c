//! The labels that have begun on a GPU and not ended.

use std::sync::Arc;

use gpuscope_wire::host::GraphicsWork;

use crate::events;

/// A program that never ends its labels loses the outer ones beyond this depth.
const MAX_DEPTH: usize = 1024;

pub type LabelText = Arc<[u8]>;

/// Each open label, with its record so far. A label that has no start has no record, and is never sent.
#[derive(Default)]
pub struct LabelStack(Vec<(LabelText, Option<GraphicsWork>)>);

impl LabelStack {
    pub fn begin(&mut self, text: LabelText, record: Option<GraphicsWork>) {
        if self.0.len() == MAX_DEPTH {
            self.0.remove(0);
        }
        self.0.push((text, record));
    }

    /// Lets the labels that have no start yet start with this work.
    pub fn start_with(&mut self, work: GraphicsWork) {
        self.0.iter_mut().for_each(|(_, record)| _ = record.get_or_insert(work));
    }

    /// Ends the innermost label, and sends it if both of its times are known.
    pub fn end(&mut self, time: Option<u64>) {
        if let (Some((text, Some(record))), Some(end)) = (self.0.pop(), time) {
            events::send(&GraphicsWork { end: end.max(record.start), is_label: 1, ..record }, &text);
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
