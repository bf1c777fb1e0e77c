//! Parses sizes in bytes, with or without a unit.

/// Parses a size such as `4096`, `48K`, `48KB` or `2GiB`. Every unit is a power of 1024.
pub fn parse(text: &str) -> Result<u64, &'static str> {
    let lower = text.to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let power = ["", "k", "m", "g", "t"]
        .into_iter()
        .position(|prefix| unit.trim().trim_end_matches("ib").trim_end_matches('b') == prefix);
    let bytes = number.parse::<u64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    bytes.ok_or("write a whole number of bytes, as 4096, 48K or 2G")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_powers_of_1024() {
        assert_eq!(["0", "100b", "48K", "48kB", "2GiB"].map(parse), [0, 100, 49_152, 49_152, 2 << 30].map(Ok));
        assert!(["", "K", "-1", "1.5G", "3X", "99999999999T"].map(parse).iter().all(Result::is_err));
    }
}
