//! `rules list` and `rules test`, for the advisory rules that the hook would load here.

use std::collections::HashSet;

use serde::Serialize;

use super::args::Format;
use super::here::{current_checkout, current_dir};
use super::output;
use crate::core::base::{Error, Result};
use crate::rules::{self, LoadedRule, Rule};
use crate::wording::{counted, warn};

#[derive(Serialize)]
struct RuleJson {
    id: String,
    tool_name: String,
    severity: &'static str,
    message: String,
    see: Option<String>,
    source: String,
}

impl RuleJson {
    fn new(rule: Rule, source: String) -> Self {
        Self {
            tool_name: rule.tools.join("|"),
            severity: rule.severity.word(),
            id: rule.id,
            message: rule.message,
            see: rule.see,
            source,
        }
    }

    fn row(&self) -> [String; 4] {
        [
            self.id.clone(),
            self.severity.into(),
            self.tool_name.clone(),
            self.source.clone(),
        ]
    }
}

pub fn list(format: Format) -> Result<bool> {
    let mut listed = Vec::new();
    for LoadedRule { rule, source } in rules_in_force()? {
        match validated(rule, &source) {
            Ok(rule) => listed.push(RuleJson::new(rule, source)),
            Err(error) => warn(format!("left out: {}", error.message)),
        }
    }
    format.print(&listed, || output::table(listed.iter().map(RuleJson::row)))?;
    Ok(true)
}

fn validated(parsed: Result<Rule>, source: &str) -> Result<Rule> {
    let rule = parsed?;
    rule.validate().map_err(|error| error.at(source))?;
    Ok(rule)
}

#[derive(Serialize)]
struct RuleTestJson {
    ok: bool,
    rules: usize,
    failures: Vec<String>,
}

impl RuleTestJson {
    fn lines(&self) -> Vec<String> {
        let failures = self.failures.iter();
        let mut lines: Vec<_> = failures.map(|failure| format!("FAIL {failure}")).collect();
        let rules = counted(self.rules, "rule");
        lines.push(format!(
            "{rules}, {}",
            counted(self.failures.len(), "failure")
        ));
        lines
    }
}

pub fn test(format: Format) -> Result<bool> {
    let entries = rules_in_force()?;

    let mut failures = Vec::new();
    let mut ids = HashSet::new();
    for LoadedRule { rule, source } in &entries {
        let rule = match rule {
            Ok(rule) => rule,
            Err(error) => {
                failures.push(error.message.clone());
                continue;
            }
        };

        for error in rule.test() {
            failures.push(error.at(source).message);
        }
        if !ids.insert(&rule.id) {
            let error = Error::usage(format!("rule {}: an earlier rule has this id", rule.id));
            failures.push(error.at(source).message);
        }
    }

    let json = RuleTestJson {
        ok: failures.is_empty(),
        rules: entries.len(),
        failures,
    };
    format.print(&json, || json.lines())?;
    Ok(json.ok)
}

fn rules_in_force() -> Result<Vec<LoadedRule>> {
    // Rules also work outside a repository, where the current directory is the project.
    let project = match current_checkout() {
        Ok(here) => here.repo.main_checkout().to_owned(),
        Err(_) => current_dir()?,
    };

    let registry = rules::load(&project);
    match registry.mistake {
        Some(mistake) => Err(mistake),
        None => Ok(registry.entries),
    }
}
