//! The report `osrt_sum`: OS Runtime Summary.

use gpuscope_model::codes::event_class::OS_CALL;
use gpuscope_model::tables::os_call::{EVENT_CLASS, NAME, TABLE};

use crate::named_events::NamedEvents;
use crate::summary::time_columns;
use crate::{Column, Report, RequiredData, Unit};

pub static REPORT: Report = Report {
    name: "osrt_sum",
    title: "OS Runtime Summary",
    help: "The time that threads spent inside functions of the C library that can block: locks, sleeps, polls, and \
           file and network I/O. Idle threads wait in these too, so a large total is not by itself a problem.",
    options: &[],
    columns: &[&time_columns("Num Calls"), &[Column::new("Name", Unit::None, "The function")]],
    needs: &[RequiredData { what: "OS runtime calls", any_of: &[TABLE] }],
    run: |view, _| NamedEvents { table: TABLE, code: EVENT_CLASS, name: NAME }.rows(view, |class| class == OS_CALL),
};
