//! A config file as it is written. Its `[[rule]]` tables are handed over unread, one at a time, so
//! that a mistake in one rule costs only that rule.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::file::Text;
use super::retention::WrittenRetention;
use super::toml_file::{TomlFile, line_number};
use crate::core::base::{Error, Result};

/// One `[[rule]]` as it was parsed, or the reason why it could not be.
pub type WrittenRule<'a> = Result<Spanned<DeValue<'a>>>;

/// A function that is called with each rule and the file that it is in.
pub type TakeRule<'a> = &'a mut dyn FnMut(&TomlFile, WrittenRule<'_>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigFile {
    pub version: Option<Spanned<u32>>,
    pub workspace: WorkspaceSettings,
    pub write: Option<Spanned<Vec<Text>>>,
    pub policy: Option<Spanned<Vec<Text>>>,
    pub project: BTreeMap<Text, Project>,
    pub checkpoints: Option<Spanned<WrittenRetention>>,
    /// The rules are taken out before the rest is read. The key is listed so that a misspelling of
    /// it gets the right suggestion.
    #[serde(rename = "rule")]
    _rule: Option<IgnoredAny>,
}

/// The `[workspace]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkspaceSettings {
    pub dir: Option<String>,
    pub project: Option<String>,
    pub default_branch: Option<String>,
    pub symlinks: Option<Vec<String>>,
    pub copy: Option<Vec<String>>,
    pub post_create: Option<Vec<String>>,
    pub pre_remove: Option<Vec<String>>,
    pub base: Option<String>,
    pub check: Option<String>,
    pub submodules: Option<bool>,
}

impl WorkspaceSettings {
    /// What `symlinks` and `copy` list inside the checkout.
    pub fn shared_paths(&self) -> Vec<String> {
        let lists = [&self.symlinks, &self.copy].into_iter().flatten();
        let inside = lists
            .flatten()
            .filter(|entry| !entry.split('/').any(|part| part == ".."));
        inside.cloned().collect()
    }

    /// These settings, with those of `weaker` for the keys that they leave out.
    pub(super) fn over(self, weaker: Self) -> Self {
        Self {
            dir: self.dir.or(weaker.dir),
            project: self.project.or(weaker.project),
            default_branch: self.default_branch.or(weaker.default_branch),
            symlinks: self.symlinks.or(weaker.symlinks),
            copy: self.copy.or(weaker.copy),
            post_create: self.post_create.or(weaker.post_create),
            pre_remove: self.pre_remove.or(weaker.pre_remove),
            base: self.base.or(weaker.base),
            check: self.check.or(weaker.check),
            submodules: self.submodules.or(weaker.submodules),
        }
    }
}

/// A `[project."PATH"]` table: what the user wants for one repository alone.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    pub write: Vec<Text>,
    pub policy: Vec<Text>,
    pub refs: Vec<Text>,
    pub hosts: Option<Vec<Text>>,
}

impl ConfigFile {
    /// Parses `file`. Rules with bad syntax are blanked in its text.
    pub fn parse(file: &mut TomlFile, take_rule: TakeRule<'_>) -> Result<Self> {
        if let Ok(table) = DeTable::parse(&file.text) {
            return Self::from_table(file, table, take_rule);
        }

        file.text = blank_broken_rules(file, take_rule);
        let table = DeTable::parse(&file.text).map_err(|error| file.explain(&error))?;
        Self::from_table(file, table, take_rule)
    }

    fn from_table(
        file: &TomlFile,
        mut table: Spanned<DeTable<'_>>,
        take_rule: TakeRule<'_>,
    ) -> Result<Self> {
        if let Some(rules) = table.get_mut().remove("rule") {
            let span = rules.span();
            match rules.into_inner() {
                DeValue::Array(rules) => {
                    for rule in rules {
                        take_rule(file, Ok(rule));
                    }
                }
                single => take_rule(file, Ok(Spanned::new(span, single))),
            }
        }
        Self::deserialize(Deserializer::from(table)).map_err(|error| file.explain(&error))
    }
}

/// Reports each rule with bad syntax, and returns the file's text with empty lines in its place,
/// so that the other lines keep their numbers.
fn blank_broken_rules(file: &TomlFile, take_rule: TakeRule<'_>) -> String {
    let mut blanked = String::new();
    let mut lines_before = 0;

    for section in sections(&file.text) {
        let line_count = section.text.matches('\n').count();
        if section.is_rule
            && let Err(error) = DeTable::parse(section.text)
        {
            let line = lines_before + section.line_of(&error);
            let mistake = Error::config(error.message().trim_end()).at(format_args!(
                "{}:{line}: rule {}",
                file.name,
                section.rule_id()
            ));
            take_rule(file, Err(mistake));
            blanked.push_str(&"\n".repeat(line_count));
        } else {
            blanked.push_str(section.text);
        }
        lines_before += line_count;
    }
    blanked
}

/// The text from one table's header up to the next. A rule's sub-tables are part of its section.
struct TomlSection<'a> {
    text: &'a str,
    is_rule: bool,
}

impl TomlSection<'_> {
    /// The line within this section that `error` is about, from 1.
    fn line_of(&self, error: &toml::de::Error) -> usize {
        let offset = error.span().map_or(0, |span| span.start);
        line_number(self.text.trim_end().as_bytes(), offset)
    }

    /// The rule's `id`, found by its text since the section cannot be parsed.
    fn rule_id(&self) -> &str {
        for line in self.text.lines() {
            if let Some(after_key) = line.trim().strip_prefix("id")
                && let Some(value) = after_key.trim_start().strip_prefix('=')
            {
                return value.trim().trim_matches(['"', '\'']);
            }
        }
        "without an id"
    }
}

fn sections(text: &str) -> Vec<TomlSection<'_>> {
    let mut sections = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut is_rule = false;

    for line in text.split_inclusive('\n') {
        if let Some(name) = table_name(line)
            && !name.starts_with("rule.")
        {
            sections.push(TomlSection {
                text: &text[start..end],
                is_rule,
            });
            start = end;
            is_rule = name == "rule";
        }
        end += line.len();
    }
    sections.push(TomlSection {
        text: &text[start..],
        is_rule,
    });
    sections
}

/// The name of the table whose header is on `line`, if there is one.
fn table_name(line: &str) -> Option<&str> {
    let code = line.split_once('#').map_or(line, |(code, _)| code).trim();
    if !code.starts_with('[') {
        return None;
    }
    // A line of a nested list starts with a bracket too, but goes on with a quote or a digit.
    let name = code.trim_matches(['[', ']', ' ']);
    name.starts_with(char::is_alphabetic).then_some(name)
}
