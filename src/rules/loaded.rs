//! A rule together with the place where it is written, and reading one from a config file.

use serde::Deserialize;
use serde_json::Value;
use toml::de::ValueDeserializer;

use super::rule::Rule;
use crate::core::base::{Error, Result};
use crate::policy::config::WrittenRule;
use crate::policy::toml_file::TomlFile;

pub struct LoadedRule {
    /// A mistake costs that rule alone. The error says where it is.
    pub rule: Result<Rule>,
    /// The file and the line.
    pub source: String,
}

impl LoadedRule {
    /// Puts `source` before the message of a mistake.
    pub(super) fn at(source: String, rule: Result<Rule>) -> Self {
        let rule = rule.map_err(|error| error.at(&source));
        Self { rule, source }
    }

    /// Why the rule is off, if it is. This compiles its patterns.
    pub(super) fn into_mistake(self) -> Option<Error> {
        match self.rule {
            Ok(rule) => rule.validate().err().map(|error| error.at(self.source)),
            Err(error) => Some(error),
        }
    }
}

/// Reads one `[[rule]]` of `file`.
pub fn from_toml(file: &TomlFile, written: WrittenRule<'_>) -> LoadedRule {
    let table = match written {
        Ok(table) => table,
        Err(error) => {
            return LoadedRule {
                rule: Err(error),
                source: file.name.clone(),
            };
        }
    };

    let source = file.place(table.span().start);
    let rule = match Value::deserialize(ValueDeserializer::from(table)) {
        Ok(value) => Rule::parse(value),
        Err(error) => Err(Error::config(error.message())),
    };
    LoadedRule::at(source, rule)
}
