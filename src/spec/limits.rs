//! Resource limits, and the sizes and durations that people write.

use std::time::Duration;

use nix::sys::resource::Resource;
use serde::{Deserialize, Serialize};

/// Limits on resources. Each applies to one process at a time, except `processes`.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes of data.
    pub memory: Option<u64>,
    /// Bytes in one file.
    pub file_size: Option<u64>,
    /// Open descriptors.
    pub open_files: Option<u64>,
    /// All of the user's processes, in the jail or not.
    pub processes: Option<u64>,
    /// Seconds.
    pub cpu_time: Option<u64>,
}

impl Limits {
    /// Policies only narrow each other's limits.
    pub(crate) fn tighten(&mut self, written: &WrittenLimits) {
        let lower = |limit: &mut Option<u64>, other: Option<u64>| {
            *limit = limit.iter().copied().chain(other).min()
        };
        lower(&mut self.memory, written.memory.map(|size| size.0));
        lower(&mut self.file_size, written.file_size.map(|size| size.0));
        lower(
            &mut self.open_files,
            written.open_files.map(|count| count.0),
        );
        lower(&mut self.processes, written.processes.map(|count| count.0));
        lower(
            &mut self.cpu_time,
            written.cpu_time.map(|seconds| seconds.0),
        );
    }

    pub(crate) fn each(self) -> impl Iterator<Item = (&'static str, Resource, u64)> {
        // Not RLIMIT_AS: JavaScript engines reserve far more address space than they use.
        let all = [
            ("memory", Resource::RLIMIT_DATA, self.memory),
            ("file_size", Resource::RLIMIT_FSIZE, self.file_size),
            ("open_files", Resource::RLIMIT_NOFILE, self.open_files),
            ("processes", Resource::RLIMIT_NPROC, self.processes),
            ("cpu_time", Resource::RLIMIT_CPU, self.cpu_time),
        ];
        all.into_iter()
            .filter_map(|(name, resource, limit)| Some((name, resource, limit?)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenLimits {
    #[serde(deserialize_with = "memory")]
    memory: Option<Amount>,
    #[serde(deserialize_with = "file_size")]
    file_size: Option<Amount>,
    #[serde(deserialize_with = "open_files")]
    open_files: Option<Amount>,
    #[serde(deserialize_with = "processes")]
    processes: Option<Amount>,
    #[serde(deserialize_with = "cpu_time")]
    cpu_time: Option<Amount>,
}

#[derive(Clone, Copy)]
struct Amount(u64);

/// Defines the reader of one limit, so that its error can name the key.
macro_rules! limit {
    ($($key:ident: $parse:expr;)*) => {$(
        fn $key<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Amount>, D::Error> {
            let written = match serde_json::Value::deserialize(deserializer)? {
                serde_json::Value::String(text) => text,
                other => other.to_string(),
            };
            let parse: fn(&str) -> Result<u64, String> = $parse;
            let wrong = |why| serde::de::Error::custom(format!("limits.{} = {written}: {why}", stringify!($key)));
            parse(&written).map(|amount| Some(Amount(amount))).map_err(wrong)
        }
    )*};
}

limit! {
    memory: parse_size;
    file_size: parse_size;
    open_files: parse_count;
    processes: parse_count;
    cpu_time: |text| parse_duration(text).map(|time| time.as_secs_f64().ceil() as u64);
}

/// A positive number times the factor of its unit.
fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let (_, factor) = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit.trim_start()))?;
    Some(number.parse::<f64>().ok()? * factor).filter(|&value| value > 0.0)
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let units = [
        ("", 1.0),
        ("ms", 0.001),
        ("s", 1.0),
        ("m", 60.0),
        ("h", 3600.0),
        ("d", 86_400.0),
    ];
    let seconds = scaled(text, &units).filter(|&seconds| seconds <= YEAR);
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "expected a time above zero and up to a year, such as 30, 90s or 10m".into())
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    let units = [
        ("", 1.0),
        ("k", 1024.0),
        ("m", 1024_f64.powi(2)),
        ("g", 1024_f64.powi(3)),
        ("t", 1024_f64.powi(4)),
    ];
    let bytes = scaled(
        text.trim()
            .trim_end_matches(['B', 'b'])
            .trim_end_matches('i'),
        &units,
    );
    bytes
        .filter(|bytes| (1.0..9e18).contains(bytes))
        .map(|bytes| bytes as u64)
        .ok_or_else(|| "expected a size such as 512M or 4G".into())
}

fn parse_count(text: &str) -> Result<u64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| "expected a whole number above zero".into())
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
            assert!(
                parse_duration(text).is_err() && parse_size(text).is_err(),
                "{text}"
            );
        }
    }
}
