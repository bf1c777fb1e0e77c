//! How the calls of operators nest on their threads.

use gpuscope_model::ThreadId;

/// Finds the innermost call at any moment.
#[derive(Default)]
pub(super) struct CallTree {
    /// The moments at which the innermost call of a thread changes, in order, each with the call from then on.
    changes: Vec<(ThreadId, i64, Option<u32>)>,
}

impl CallTree {
    /// Builds the tree, and returns it with the parent of each call. `calls` gives the thread, start and end of each,
    /// sorted so that a call comes before all that it contains. One that outlasts its parent ends with it.
    pub fn new(calls: impl Iterator<Item = (ThreadId, i64, i64)>) -> (Self, Vec<Option<u32>>) {
        let (mut tree, mut parents) = (Self::default(), Vec::new());
        let mut open: Vec<(ThreadId, i64, u32)> = Vec::new();
        for (index, (thread, start, end)) in (0..).zip(calls) {
            tree.close(&mut open, |open_thread, open_end| open_thread != thread || open_end <= start);
            parents.push(open.last().map(|(_, _, parent)| *parent));
            open.push((thread, open.last().map_or(end, |(_, parent_end, _)| end.min(*parent_end)), index));
            tree.changes.push((thread, start, Some(index)));
        }
        tree.close(&mut open, |_, _| true);
        (tree, parents)
    }

    fn close(&mut self, open: &mut Vec<(ThreadId, i64, u32)>, has_ended: impl Fn(ThreadId, i64) -> bool) {
        while let Some((thread, end, _)) = open.pop_if(|(thread, end, _)| has_ended(*thread, *end)) {
            self.changes.push((thread, end, open.last().map(|(_, _, parent)| *parent)));
        }
    }

    pub fn at(&self, thread: ThreadId, time: i64) -> Option<u32> {
        let after = self.changes.partition_point(|change| (change.0, change.1) <= (thread, time));
        // The last change of any other thread is to no call.
        self.changes[..after].last()?.2
    }

    /// Replaces each call with another, or with none.
    pub fn renumber(&mut self, new_number: impl Fn(u32) -> Option<u32>) {
        self.changes.iter_mut().for_each(|change| change.2 = change.2.and_then(&new_number));
        self.changes.dedup_by_key(|change| (change.0, change.2));
    }
}
