//! The report `openmp_sum`: OpenMP Summary.

use gpuscope_model::tables::openmp_event::{CONSTRUCT, NAME, TABLE};

use crate::named_events::NamedEvents;
use crate::summary::time_columns;
use crate::{Column, Report, RequiredData, Unit};

pub static REPORT: Report = Report {
    name: "openmp_sum",
    title: "OpenMP Summary",
    help: "The time of all threads in each kind of OpenMP region, task, barrier and lock. These nest, so one moment \
           can count in several rows. Much time in barriers means that the work is shared unevenly.",
    options: &[],
    columns: &[&time_columns("Count"), &[Column::new("Name", Unit::None, "The kind of event")]],
    needs: &[RequiredData { what: "OpenMP events", any_of: &[TABLE] }],
    run: |view, _| NamedEvents { table: TABLE, code: CONSTRUCT, name: NAME }.rows(view, |_| true),
};
