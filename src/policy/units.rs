//! Durations, sizes and counts as people write them, in options and in files.
//!
//! An error says only what was expected. The caller adds the value and where it was written.

use std::time::Duration;

const DAY: f64 = 86_400.0;
const YEAR: f64 = 365.0 * DAY;
const KIB: f64 = 1024.0;

/// Each unit of time, in seconds.
const TIME_UNITS: [(&str, f64); 6] = [
    ("", 1.0),
    ("ms", 0.001),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", DAY),
];

/// Each unit of size, in bytes.
const SIZE_UNITS: [(&str, f64); 5] = [
    ("", 1.0),
    ("k", KIB),
    ("m", KIB * KIB),
    ("g", KIB * KIB * KIB),
    ("t", KIB * KIB * KIB * KIB),
];

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match parse_scaled(text, &TIME_UNITS) {
        Some(seconds) if seconds > 0.0 && seconds <= YEAR => Ok(Duration::from_secs_f64(seconds)),
        _ => Err("expected a time above zero and up to a year, such as 30, 90s or 10m".into()),
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    // G, GB and GiB all mean the same.
    let shortened = text
        .trim()
        .trim_end_matches(['B', 'b'])
        .trim_end_matches('i');

    match parse_scaled(shortened, &SIZE_UNITS) {
        Some(bytes) if (1.0..9e18).contains(&bytes) => Ok(bytes as u64),
        _ => Err("expected a size such as 512M or 4G".into()),
    }
}

pub(super) fn parse_count(text: &str) -> Result<u64, String> {
    match text.trim().parse() {
        Ok(count) if count > 0 => Ok(count),
        _ => Err("expected a whole number above zero".into()),
    }
}

/// Reads a number and one of `units`, and multiplies them.
fn parse_scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim();
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, unit) = text.split_at(unit_start.unwrap_or(text.len()));

    let number: f64 = number.parse().ok()?;
    let unit = unit.trim_start();
    let (_, factor) = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    Some(number * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_and_sizes_as_people_write_them() {
        for (text, millis) in [
            ("30", 30_000),
            ("90s", 90_000),
            ("10m", 600_000),
            ("1.5h", 5_400_000),
            ("250ms", 250),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        for (text, bytes) in [
            ("100", 100),
            ("512M", 512 << 20),
            ("4 GiB", 4 << 30),
            ("1kb", 1024),
        ] {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in [
            "",
            "0",
            "-1",
            "1x",
            "inf",
            "NaN",
            "1e9",
            "1.2.3",
            "99999999999999999999999",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
