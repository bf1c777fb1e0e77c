//! The report `cpu_sample_sum`: Hot Functions.

use crate::stacks::{self, Stacks};
use crate::{Report, hot_functions};

pub static REPORT: Report = Report {
    name: "cpu_sample_sum",
    title: "Hot Functions",
    help: "The functions that the CPU was running when it was sampled, over all threads. A thread that sleeps is not \
           sampled. Addresses without a name count as their library, in brackets.",
    options: &[],
    columns: &[hot_functions::COLUMNS],
    needs: &[stacks::SAMPLES],
    run: |view, _| Stacks::load(view).map(hot_functions::rows),
};
