//! The report `python_sample_sum`: Hot Python Functions.

use crate::stacks::{self, Stacks};
use crate::{Report, hot_functions};

pub static REPORT: Report = Report {
    name: "python_sample_sum",
    title: "Hot Python Functions",
    help: "The Python functions that running threads were in when they were sampled. Time in native code counts for \
           the Python function that called it. A thread that sleeps, or waits for the GIL, is not sampled.",
    options: &[],
    columns: &[hot_functions::COLUMNS],
    needs: &[stacks::PYTHON_SAMPLES],
    run: |view, _| Stacks::load_python(view).map(hot_functions::rows),
};
