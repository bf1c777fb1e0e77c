//! Parses times in nsys's syntax: numbers with units that are added up, as in `1s500ms`.

use gpuscope_engine::stats::TimeWindow;

/// Parses `START/END`, where either time may be left out.
pub fn parse_window(text: &str) -> Result<TimeWindow, String> {
    let Some((start, end)) = text.split_once('/').filter(|_| text != "/") else {
        return Err("it takes START/END, of which one may be left out".to_owned());
    };
    let parse_or = |text: &str, open| if text.is_empty() { Ok(open) } else { parse_time(text) };
    let window =
        TimeWindow { start: parse_or(start, TimeWindow::ALL.start)?, end: parse_or(end, TimeWindow::ALL.end)? };
    if window.start <= window.end { Ok(window) } else { Err("the start is after the end".to_owned()) }
}

fn parse_time(text: &str) -> Result<i64, String> {
    let malformed = || format!("'{text}' is not a time such as 1500000, 2.5ms or 1m30s");
    let mut rest = text;
    let mut total = 0_i64;
    while !rest.is_empty() {
        // No unit starts with `e`, so an `e` is the exponent of the number.
        let (number, after) = split_where(rest, |c| c.is_alphabetic() && !matches!(c, 'e' | 'E'));
        let (unit, after) = split_where(after, |c| !c.is_alphabetic());
        let unit = nanoseconds_in(unit).ok_or_else(malformed)?;
        let nanoseconds = match number.parse::<i64>() {
            Ok(whole) => whole.saturating_mul(unit),
            Err(_) => (number.parse::<f64>().map_err(|_| malformed())? * unit as f64).round() as i64,
        };
        rest = after;
        total = total.saturating_add(nanoseconds);
    }
    Ok(total)
}

fn split_where(text: &str, starts_rest: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(starts_rest).unwrap_or(text.len()))
}

fn nanoseconds_in(unit: &str) -> Option<i64> {
    Some(match unit {
        "" | "ns" | "nsec" => 1,
        "us" | "µs" | "usec" => 1_000,
        "ms" | "msec" => 1_000_000,
        "s" | "sec" => 1_000_000_000,
        "m" | "min" => 60_000_000_000,
        "h" | "hour" => 3_600_000_000_000,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_add_up() {
        let times = ["1s2ms3us4ns", "2ns5us2", "1.5e3us", "-2sec", "1m30s"].map(|text| parse_time(text).unwrap());
        assert_eq!(times, [1_002_003_004, 5004, 1_500_000, -2_000_000_000, 90_000_000_000]);
    }

    #[test]
    fn one_side_of_a_window_may_be_open() {
        assert_eq!(parse_window("5/"), Ok(TimeWindow { start: 5, end: i64::MAX }));
        assert_eq!(parse_window("/5"), Ok(TimeWindow { start: i64::MIN, end: 5 }));
        for bad in ["/", "5", "6/5", "s/", "1x/2", "nan/", "1/2/3"] {
            assert!(parse_window(bad).is_err(), "{bad}");
        }
    }
}
