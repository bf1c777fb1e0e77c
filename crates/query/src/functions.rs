//! The functions that queries have besides SQLite's own.

use gpuscope_model::ThreadId;
use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Error, Result};

type MathFunction = fn(f64) -> f64;

/// The common math functions of the `sqlite3` shell, which the bundled library lacks.
const MATH: &[(&str, MathFunction)] = &[
    ("sqrt", f64::sqrt),
    ("exp", f64::exp),
    ("ln", f64::ln),
    ("log", f64::log10),
    ("log10", f64::log10),
    ("log2", f64::log2),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
    ("ceiling", f64::ceil),
];
const ROUNDING: [&str; 3] = ["floor", "ceil", "ceiling"];

pub(super) fn register(connection: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (name, unpack) in [("pid", ThreadId::pid as fn(ThreadId) -> u32), ("tid", ThreadId::tid)] {
        connection.create_scalar_function(name, 1, flags, move |call| {
            let id: Option<i64> =
                call.get(0).map_err(|_| Error::UserFunctionError(format!("{name}() takes an integer id").into()))?;
            Ok(id.map(|id| unpack(ThreadId(id))))
        })?;
    }
    for &(name, function) in MATH {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(match call.get_raw(0) {
                ValueRef::Integer(whole) if ROUNDING.contains(&name) => Some(Value::Integer(whole)),
                _ => number(call, 0).map(function).map(Value::Real),
            })
        })?;
    }
    for name in ["pow", "power"] {
        connection.create_scalar_function(name, 2, flags, |call| {
            Ok(number(call, 0).zip(number(call, 1)).map(|(base, exponent)| base.powf(exponent)))
        })?;
    }
    connection.create_aggregate_function("median", 1, flags, Statistic(median))?;
    connection.create_aggregate_function("stdev", 1, flags, Statistic(standard_deviation))
}

fn number(call: &Context, argument: usize) -> Option<f64> {
    call.get(argument).ok()
}

/// An aggregate function of all the values that are not null. Its result is null if there are none.
struct Statistic(fn(&mut [f64]) -> f64);

impl Aggregate<Vec<f64>, Option<f64>> for Statistic {
    fn init(&self, _: &mut Context) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }

    fn step(&self, call: &mut Context, values: &mut Vec<f64>) -> Result<()> {
        values.extend(number(call, 0));
        Ok(())
    }

    fn finalize(&self, _: &mut Context, values: Option<Vec<f64>>) -> Result<Option<f64>> {
        Ok(values.filter(|values| !values.is_empty()).map(|mut values| self.0(&mut values)))
    }
}

fn median(values: &mut [f64]) -> f64 {
    let count = values.len();
    let mut nth = |at| *values.select_nth_unstable_by(at, f64::total_cmp).1;
    nth((count - 1) / 2).midpoint(nth(count / 2))
}

/// The sample standard deviation. It is zero for one value, as in the reports.
fn standard_deviation(values: &mut [f64]) -> f64 {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0).max(1.0)).sqrt()
}
