//! The `[limits]` table of a policy file.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::units::{parse_count, parse_duration, parse_size};
use crate::spec::Limits;

/// Each key has a reader of its own, so that an error can name the key.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenLimits {
    #[serde(deserialize_with = "memory")]
    memory: Option<u64>,
    #[serde(deserialize_with = "file_size")]
    file_size: Option<u64>,
    #[serde(deserialize_with = "open_files")]
    open_files: Option<u64>,
    #[serde(deserialize_with = "processes")]
    processes: Option<u64>,
    #[serde(deserialize_with = "cpu_time")]
    cpu_time: Option<u64>,
    #[serde(deserialize_with = "total_memory")]
    total_memory: Option<u64>,
    #[serde(deserialize_with = "free_disk")]
    free_disk: Option<u64>,
}

impl WrittenLimits {
    /// Lowers `limits` to these. One policy can never raise the limits of another.
    pub fn tighten(&self, limits: &mut Limits) {
        lower(&mut limits.memory, self.memory);
        lower(&mut limits.file_size, self.file_size);
        lower(&mut limits.open_files, self.open_files);
        lower(&mut limits.processes, self.processes);
        lower(&mut limits.cpu_time, self.cpu_time);
        limits.add_budgets(self.total_memory, self.free_disk);
    }
}

fn lower(limit: &mut Option<u64>, written: Option<u64>) {
    if let Some(new) = written {
        *limit = Some(limit.map_or(new, |old| old.min(new)));
    }
}

fn memory<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_limit(value, "memory", parse_size)
}

fn file_size<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_limit(value, "file_size", parse_size)
}

fn open_files<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_limit(value, "open_files", parse_count)
}

fn processes<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_limit(value, "processes", parse_count)
}

fn cpu_time<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_limit(value, "cpu_time", parse_whole_seconds)
}

fn total_memory<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_limit(value, "total_memory", parse_size)
}

fn free_disk<'de, D: Deserializer<'de>>(value: D) -> Result<Option<u64>, D::Error> {
    read_limit(value, "free_disk", parse_size)
}

fn parse_whole_seconds(text: &str) -> Result<u64, String> {
    Ok(parse_duration(text)?.as_secs_f64().ceil() as u64)
}

/// A limit may be written as a number or as a string.
fn read_limit<'de, D: Deserializer<'de>>(
    value: D,
    key: &str,
    parse: fn(&str) -> Result<u64, String>,
) -> Result<Option<u64>, D::Error> {
    let written = match Value::deserialize(value)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    match parse(&written) {
        Ok(limit) => Ok(Some(limit)),
        Err(why) => Err(D::Error::custom(format!("limits.{key} = {written}: {why}"))),
    }
}
