//! The `[checkpoints]` table of the user's config.

use std::time::Duration;

use serde::Deserialize;

use super::file::Text;
use super::toml_file::TomlFile;
use super::units::{parse_duration, parse_size};
use crate::core::base::Result;
use crate::spec::Retention;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenRetention {
    keep_for: Option<Text>,
    max_size: Option<Text>,
}

impl WrittenRetention {
    /// `file` is the one that this table is in.
    pub fn read(&self, file: &TomlFile) -> Result<Retention> {
        let mut retention = Retention::default();
        if let Some(age) = &self.keep_for {
            retention.keep_for = file.parse_value(age, parse_age)?;
        }
        if let Some(size) = &self.max_size {
            retention.max_size = file.parse_value(size, parse_size)?;
        }
        Ok(retention)
    }
}

fn parse_age(text: &str) -> Result<Duration, String> {
    // A number without a unit would be seconds, which nobody means here.
    let has_unit = text.trim().parse::<f64>().is_err();
    match parse_duration(text) {
        Ok(age) if has_unit => Ok(age),
        _ => Err("expected a time with its unit, such as 12h or 14d, up to a year".into()),
    }
}
