//! Formats numbers and names for people to read.

mod loss;
mod symbol;

pub use loss::{describe_gaps, describe_loss};
pub use symbol::{shorten, truncate, without_parameters};

use crate::{Cell, Unit};

// The names in one list of units are equally wide, so that the digits of a column line up.
const TIMES: [&str; 4] = ["ns", "µs", "ms", "s "];
const SIZES: [&str; 5] = ["B ", "kB", "MB", "GB", "TB"];
const RATES: [&str; 5] = ["B/s ", "kB/s", "MB/s", "GB/s", "TB/s"];

/// Formats a cell in the unit of its column. Text stays as it is.
pub fn cell(cell: &Cell, unit: Unit) -> String {
    let (value, digits) = match *cell {
        Cell::Null => return String::new(),
        Cell::Text(ref text) => return text.to_string(),
        Cell::Int(bits) if unit == Unit::Address => return format!("0x{bits:X}"),
        Cell::Int(id) if unit == Unit::SystemId => return system_id(id),
        Cell::Int(value) => (value as f64, value.to_string()),
        Cell::Real { value, .. } => (value, format!("{value:?}")),
    };
    match unit {
        Unit::Count => with_separators(&digits),
        Unit::Timestamp => format!("{:.6} s", value / 1e9),
        Unit::Duration => with_scaled_unit(value, &TIMES),
        Unit::Bytes => with_scaled_unit(value, &SIZES),
        Unit::BytesPerSecond => with_scaled_unit(value, &RATES),
        _ => digits,
    }
}

/// Formats a PID or TID. Where a trace has a label in place of one, importers count down from the highest id, which
/// Linux never gives out. Those are shown as `#1`, `#2` and so on.
pub fn system_id(id: i64) -> String {
    const ID_LIMIT: i64 = 1 << 24;
    if (ID_LIMIT - (1 << 16)..ID_LIMIT).contains(&id) { format!("#{}", ID_LIMIT - id) } else { id.to_string() }
}

pub fn time(nanoseconds: f64) -> String {
    with_scaled_unit(nanoseconds, &TIMES).trim_end().to_owned()
}

pub fn size(bytes: f64) -> String {
    with_scaled_unit(bytes, &SIZES).trim_end().to_owned()
}

/// Formats memory in powers of two, as PyTorch and `nvidia-smi` do.
pub fn binary_size(bytes: i64) -> String {
    const UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];
    let power = (0..UNITS.len() - 1).take_while(|power| bytes.unsigned_abs() >> (10 * power) >= 1024).count();
    let value = bytes as f64 / (1_i64 << (10 * power)) as f64;
    let decimals = if power == 0 { 0 } else { usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995) };
    format!("{value:.decimals$} {}", UNITS[power])
}

pub fn count(count: f64) -> String {
    with_separators(&format!("{count:.0}"))
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub fn factor(speedup: f64) -> String {
    format!("{speedup:.*}x", usize::from(speedup < 9.95) + usize::from(speedup < 1.995))
}

/// Formats a grid or block, without trailing dimensions of one.
pub fn shape(shape: [u32; 3]) -> String {
    match shape {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x}x{y}"),
        [x, y, z] => format!("{x}x{y}x{z}"),
    }
}

/// Formats a value with three digits, in the largest of the `units` that leaves a digit before the point.
pub fn with_scaled_unit(mut value: f64, units: &[&str]) -> String {
    let mut step = 0;
    while value.abs() >= 999.5 && step + 1 < units.len() {
        value /= 1000.0;
        step += 1;
    }
    let decimals = match value.abs() {
        size if step == 0 || size >= 99.95 => 0,
        size if size >= 9.995 => 1,
        _ => 2,
    };
    format!("{} {}", with_separators(&format!("{value:.decimals$}")), units[step])
}

pub fn with_separators(number: &str) -> String {
    let first = usize::from(number.starts_with('-'));
    let mut at = number[first..].find(|c: char| !c.is_ascii_digit()).map_or(number.len(), |digits| first + digits);
    let mut grouped = number.to_owned();
    while at > first + 3 {
        at -= 3;
        grouped.insert(at, ',');
    }
    grouped
}
