//! How long checkpoints are kept.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::core::base::{Error, Result};
use crate::policy::file::Text;
use crate::policy::toml_file::TomlFile;
use crate::spec::limits::{parse_duration, parse_size};

/// How much of one user's checkpoints a repository keeps. The oldest go first.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Retention {
    /// The age beyond which a checkpoint goes.
    pub keep_for: Duration,
    /// Bytes.
    pub max_size: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            keep_for: Duration::from_secs(14 * 86_400),
            max_size: 1 << 30,
        }
    }
}

/// `[checkpoints]` in the user's config.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenRetention {
    keep_for: Option<Text>,
    max_size: Option<Text>,
}

impl WrittenRetention {
    pub fn read(&self, file: &TomlFile) -> Result<Retention> {
        fn value<T>(
            file: &TomlFile,
            text: Option<&Text>,
            parse: fn(&str) -> Result<T, String>,
        ) -> Result<Option<T>> {
            let mistake = |text: &Text, why| {
                Error::config(format!("`{}`: {why}", text.get_ref()))
                    .at(file.place(text.span().start))
            };
            text.map(|text| parse(text.get_ref()).map_err(|why| mistake(text, why)))
                .transpose()
        }
        // Without a unit it would be seconds, which nobody means here.
        let parse_age = |text: &str| {
            let age = parse_duration(text)
                .ok()
                .filter(|_| text.trim().parse::<f64>().is_err());
            age.ok_or_else(|| {
                "expected a time with its unit, such as 12h or 14d, up to a year".to_owned()
            })
        };
        let usual = Retention::default();
        Ok(Retention {
            keep_for: value(file, self.keep_for.as_ref(), parse_age)?.unwrap_or(usual.keep_for),
            max_size: value(file, self.max_size.as_ref(), parse_size)?.unwrap_or(usual.max_size),
        })
    }
}
