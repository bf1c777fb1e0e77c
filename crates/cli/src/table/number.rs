//! Formats numbers as nsys does, independently of the locale.

use std::io::Write;

use super::UnitScale;

pub fn integer(value: i64, scale: Option<UnitScale>, out: &mut Vec<u8>) {
    match scale {
        Some(scale) if scale.decimals > 0 => fixed(value as f64 / scale.size, scale.decimals, out),
        _ => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
    }
}

pub fn real(value: f64, scale: Option<UnitScale>, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    match scale {
        Some(scale) if scale.decimals > 0 => fixed(value / scale.size, scale.decimals, out),
        _ => drop(write!(out, "{value:?}")),
    }
}

pub fn address(bits: i64) -> String {
    format!("0x{bits:X}")
}

/// Writes the same digits as `printf("%.*f")`, several times faster except for huge numbers and near ties in rounding.
pub fn fixed(value: f64, decimals: u32, out: &mut Vec<u8>) {
    let one = 10_u64.pow(decimals);
    let scaled = value * one as f64;
    let floor = scaled as u64;
    let remainder = scaled - floor as f64;
    if decimals == 0 || !(0.0..1e12).contains(&scaled) || (remainder - 0.5).abs() < 1e-3 {
        return drop(write!(out, "{value:.*}", decimals as usize));
    }
    let rounded = floor + u64::from(remainder > 0.5);
    let mut digits = itoa::Buffer::new();
    if rounded < one {
        // A leading 1 keeps the zeros after the point.
        out.extend_from_slice(b"0.");
        out.extend_from_slice(&digits.format(one + rounded).as_bytes()[1..]);
    } else {
        let digits = digits.format(rounded).as_bytes();
        let (whole, fraction) = digits.split_at(digits.len() - decimals as usize);
        out.extend_from_slice(whole);
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_path_agrees_with_the_standard_library() {
        let values = (0..5000).map(|step| f64::from(step * 125) / 1e6).chain([-0.25, 999.9996, 1e15, 48888.807424]);
        for (value, decimals) in values.flat_map(|value| (0..5).map(move |decimals| (value, decimals))) {
            let mut out = Vec::new();
            fixed(value, decimals, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), format!("{value:.*}", decimals as usize));
        }
    }
}
