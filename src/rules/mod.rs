//! Advisory rules: known mistakes as data. A rule can warn of a tool call or block it, and can grant nothing.

pub mod memory;
mod pattern;
mod predicate;
mod rule;

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use toml::de::ValueDeserializer;

pub use rule::{Rule, Severity};

use crate::core::base::{Error, Result};
use crate::policy::builtin;
use crate::policy::config::{Author, Config, WrittenRule};
use crate::policy::toml_file::TomlFile;

pub struct Entry {
    /// A rule's mistake costs that rule alone. It says where it is.
    pub rule: Result<Rule>,
    /// File and line.
    pub source: String,
}

pub struct Registry {
    pub entries: Vec<Entry>,
    pub config: Config,
    /// The first mistake in a config file that is not inside a rule.
    pub mistake: Option<Error>,
}

/// The rules in force for the project whose meta-root is `project`.
pub fn load(project: &Path) -> Registry {
    let mut entries = Vec::new();
    let mut take = |file: &TomlFile, written: WrittenRule<'_>| entries.push(entry(file, written));
    let built_in = TomlFile {
        name: "built-in rules".into(),
        text: builtin::RULES.into(),
    };
    let mistake = Config::default()
        .merge(built_in, Author::Repository, &mut take)
        .err();
    let (config, in_config) = Config::load_with_rules(Some(project), &mut take);
    entries.extend(memory::load(project));
    Registry {
        entries,
        config,
        mistake: mistake.or(in_config),
    }
}

/// A line for each of the user's rules that is off because of a mistake.
pub fn mistakes(project: &Path) -> Vec<String> {
    const MOST: usize = 5;
    let mut entries = memory::load(project);
    Config::load_with_rules(Some(project), &mut |file, written| {
        entries.push(entry(file, written))
    });
    let mistake = |Entry { rule, source }| {
        rule.and_then(|rule: Rule| rule.validate().map_err(|error| error.at(source)))
            .err()
    };
    let mut lines: Vec<_> = entries
        .into_iter()
        .filter_map(mistake)
        .map(|error| format!("a rule is off: {}", error.message))
        .collect();
    if lines.len() > MOST {
        lines.splice(
            MOST..,
            ["more rules are off; `wtjail rules test` lists them".to_owned()],
        );
    }
    lines
}

pub fn entry(file: &TomlFile, written: WrittenRule<'_>) -> Entry {
    let written = match written {
        Ok(written) => written,
        Err(error) => {
            return Entry {
                rule: Err(error),
                source: file.name.clone(),
            };
        }
    };
    let source = file.place(written.span().start);
    let rule = Value::deserialize(ValueDeserializer::from(written))
        .map_err(|error| Error::config(error.message()));
    Entry {
        rule: rule
            .and_then(Rule::parse)
            .map_err(|error| error.at(&source)),
        source,
    }
}

/// What all the rules that match one call have to say.
pub struct Advisory {
    pub severity: Severity,
    pub text: String,
}

impl Registry {
    pub fn has_one_for(&self, tool: &str) -> bool {
        self.entries
            .iter()
            .flat_map(|entry| &entry.rule)
            .any(|rule| rule.applies_to(tool))
    }

    pub fn advise(&self, tool: &str, input: &Value) -> Option<Advisory> {
        let rules = self
            .entries
            .iter()
            .filter_map(|entry| entry.rule.as_ref().ok());
        let fired: Vec<_> = rules
            .filter(|rule| rule.applies_to(tool) && rule.fires_on(input))
            .collect();
        let text = fired
            .iter()
            .map(|rule| rule.advice())
            .collect::<Vec<_>>()
            .join("\n");
        Some(Advisory {
            severity: fired.iter().map(|rule| rule.severity).max()?,
            text,
        })
    }
}
