//! Pairs the starts and ends that an OpenACC runtime reports.

use gpuscope_model::codes::openacc_family::{DATA, LAUNCH, OTHER};
use gpuscope_model::tables::openacc_event::Row;
use gpuscope_model::{StringId, ThreadId};
use gpuscope_wire::host::OpenAcc;
use rustc_hash::FxHashMap;

use super::recording::Recording;
use super::values::lossy;

/// Each entry has OpenACC's number for the start of an event, whether the next number is its end, CUPTI's number, the
/// family, and the name.
const EVENTS: [(u8, bool, u32, u32, &str); 15] = [
    (1, true, 1, OTHER, "Device Init"),
    (3, true, 2, OTHER, "Device Shutdown"),
    (5, false, 3, OTHER, "Runtime Shutdown"),
    (6, false, 13, DATA, "Create"),
    (7, false, 14, DATA, "Delete"),
    (8, false, 15, DATA, "Alloc"),
    (9, false, 16, DATA, "Free"),
    (10, true, 11, DATA, "Enter Data"),
    (12, true, 12, DATA, "Exit Data"),
    (14, true, 10, OTHER, "Update"),
    (16, true, 9, OTHER, "Compute Construct"),
    (18, true, 4, LAUNCH, "Enqueue Launch"),
    (20, true, 5, OTHER, "Enqueue Upload"),
    (22, true, 6, OTHER, "Enqueue Download"),
    (24, true, 7, OTHER, "Wait"),
];

/// The OpenACC events of all threads that have started and not ended.
#[derive(Default)]
pub struct OpenAccConverter {
    /// The open events, by thread and by the event number that ends them.
    open: FxHashMap<(ThreadId, u8), Row>,
    next_file: FxHashMap<ThreadId, StringId>,
}

impl OpenAccConverter {
    pub fn locate(&mut self, file: &[u8], thread: ThreadId, recording: &mut Recording) {
        self.next_file.insert(thread, recording.strings.intern(&lossy(file)));
    }

    pub fn convert(&mut self, event: OpenAcc, subject: &[u8], thread: ThreadId, recording: &mut Recording) {
        let time = recording.clock.report_time(event.time);
        let source_file = self.next_file.remove(&thread);
        let Some(&(_, has_end, event_kind, family, name)) = EVENTS.iter().find(|step| step.0 == event.event) else {
            let open = self.open.remove(&(thread, event.event));
            return open.map_or((), |row| add(Row { duration: time - row.start, ..row }, recording));
        };
        let subject = (!subject.is_empty()).then(|| recording.strings.intern(&lossy(subject)));
        let [first, workers, vector_length] = event.sizes.map(|size| Some(size as i64));
        let row = Row {
            start: time,
            thread,
            name: recording.strings.intern(name),
            family,
            event_kind,
            device_type: event.device_type.into(),
            device: event.device.max(0) as u32,
            source_file,
            source_line: event.line.max(0).into(),
            ..match family {
                LAUNCH => Row { gangs: first, workers, vector_length, kernel_name: subject, ..Row::default() },
                DATA if !has_end => Row { bytes: first, variable: subject, ..Row::default() },
                _ => Row::default(),
            }
        };
        if has_end { _ = self.open.insert((thread, event.event + 1), row) } else { add(row, recording) }
    }
}

fn add(row: Row, recording: &mut Recording) {
    recording.pending.openacc_event.push(row);
    recording.summary.counts.openacc_events += 1;
}
