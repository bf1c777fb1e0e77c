//! The report `syscall_sum`: Syscall Summary.

use gpuscope_model::codes::event_class::SYSTEM_CALL;
use gpuscope_model::tables::system_call::{EVENT_CLASS, NAME, TABLE};

use crate::named_events::NamedEvents;
use crate::summary::time_columns;
use crate::{Column, Report, RequiredData, Unit};

pub static REPORT: Report = Report {
    name: "syscall_sum",
    title: "Syscall Summary",
    help: "The time that threads spent inside each system call, waiting included.",
    options: &[],
    columns: &[&time_columns("Num Calls"), &[Column::new("Name", Unit::None, "The system call")]],
    needs: &[RequiredData { what: "system calls", any_of: &[TABLE] }],
    run: |view, _| NamedEvents { table: TABLE, code: EVENT_CLASS, name: NAME }.rows(view, |class| class == SYSTEM_CALL),
};
