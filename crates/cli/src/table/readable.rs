//! Formats cells for people to read, with units and thousands separators.

use gpuscope_engine::stats::readable::{self, with_separators};
use gpuscope_engine::stats::{Cell, Unit};

use super::{UnitScale, number};
use crate::message::printable;

/// Formats a cell. Without a `scale`, it picks the unit that suits the value.
pub fn format_cell(cell: &Cell, unit: Unit, scale: Option<UnitScale>) -> String {
    let mut digits = Vec::new();
    match *cell {
        Cell::Text(ref text) => return printable(text).into_owned(),
        Cell::Int(value) if scale.is_some() => number::integer(value, scale, &mut digits),
        Cell::Real { value, .. } if scale.is_some() => number::real(value, scale, &mut digits),
        _ => return readable::cell(cell, unit),
    }
    with_separators(&String::from_utf8_lossy(&digits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_that_rounds_up_moves_to_the_next_unit() {
        let shown = [0, 999, 9_996, 999_499, 999_500, -1_500, 7_200_000_000_000]
            .map(|nanoseconds| format_cell(&Cell::Int(nanoseconds), Unit::Duration, None));
        assert_eq!(shown, ["0 ns", "999 ns", "10.0 µs", "999 µs", "1.00 ms", "-1.50 µs", "7,200 s "]);
    }

    #[test]
    fn counts_get_separators_and_ids_do_not() {
        assert_eq!(format_cell(&Cell::Int(-123_456), Unit::Count, None), "-123,456");
        assert_eq!(format_cell(&Cell::from(1_234_567.5), Unit::Count, None), "1,234,567.5");
        assert_eq!(format_cell(&Cell::Int(123_456), Unit::None, None), "123456");
    }
}
