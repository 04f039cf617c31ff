//! All the rules in force for a project: the built-in ones, those in the config files, and the
//! directives in the agent's memory.

use std::path::Path;

use serde_json::Value;

use super::loaded::{LoadedRule, from_toml};
use super::memory;
use super::rule::{Rule, Severity};
use crate::core::base::Error;
use crate::policy::builtin;
use crate::policy::config::{Author, Config, WrittenRule};
use crate::policy::toml_file::TomlFile;

const MAX_LISTED_MISTAKES: usize = 5;

pub struct RuleSet {
    pub entries: Vec<LoadedRule>,
    /// The rest of the config files, which had to be read anyway.
    pub config: Config,
    /// The first mistake in a config file that is not inside a rule.
    pub mistake: Option<Error>,
}

/// What all the rules that match one call have to say.
pub struct Advisory {
    /// The highest of their severities.
    pub severity: Severity,
    /// A line for each rule.
    pub text: String,
}

/// The rules in force for the project whose main checkout is `project`.
pub fn load(project: &Path) -> RuleSet {
    let mut entries = Vec::new();
    let mut add =
        |file: &TomlFile, written: WrittenRule<'_>| entries.push(from_toml(file, written));

    let built_in = TomlFile::built_in("rules", builtin::RULES);
    let merged = Config::default().merge(built_in, Author::Repository, &mut add);
    let (config, mistake_in_config) = Config::load_with_rules(Some(project), &mut add);
    entries.extend(memory::load(project));

    RuleSet {
        entries,
        config,
        mistake: merged.err().or(mistake_in_config),
    }
}

/// A line for each of the user's rules that is off because of a mistake.
pub fn mistakes(project: &Path) -> Vec<String> {
    let mut entries = memory::load(project);
    let mut add =
        |file: &TomlFile, written: WrittenRule<'_>| entries.push(from_toml(file, written));
    Config::load_with_rules(Some(project), &mut add);

    let mut lines: Vec<_> = entries
        .into_iter()
        .filter_map(LoadedRule::into_mistake)
        .map(|error| format!("a rule is off: {}", error.message))
        .collect();
    if lines.len() > MAX_LISTED_MISTAKES {
        lines.truncate(MAX_LISTED_MISTAKES);
        lines.push("more rules are off; `wtjail rules test` lists them".to_owned());
    }
    lines
}

impl RuleSet {
    pub fn has_one_for(&self, tool: &str) -> bool {
        self.rules_for(tool).next().is_some()
    }

    /// Returns `None` if no rule fires on this call.
    pub fn advise(&self, tool: &str, input: &Value) -> Option<Advisory> {
        let rules = self.rules_for(tool);
        let fired: Vec<_> = rules.filter(|rule| rule.fires_on(input)).collect();

        let severity = fired.iter().map(|rule| rule.severity).max()?;
        let lines: Vec<_> = fired.iter().map(|rule| rule.advice()).collect();
        Some(Advisory {
            severity,
            text: lines.join("\n"),
        })
    }

    /// The rules for `tool`, without those that could not be read. `mistakes` reports those.
    fn rules_for(&self, tool: &str) -> impl Iterator<Item = &Rule> {
        self.entries
            .iter()
            .filter_map(|entry| entry.rule.as_ref().ok())
            .filter(move |rule| rule.applies_to(tool))
    }
}
