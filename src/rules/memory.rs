//! Directives in the agent's memory files, each of which becomes a rule:
//!
//! ```text
//! block: Bash `git push .*--force` Open a pull request instead.
//! fires: git push origin --force
//! passes: git push origin
//! ```
//!
//! The agent's adapter says where those files are, and which field of a tool a pattern is about.

use std::path::Path;

use serde_json::{Value, json};

use super::loaded::LoadedRule;
use super::rule::Rule;
use crate::agents::HOOKED;
use crate::core::base::files::read_if_present;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::policy::toml_file::{MAX_SIZE, TomlFile};

/// The limit on the part that names the tools and the field.
const MAX_SUBJECT: usize = 256;

/// One `block:` or `warn:` line, with the examples that follow it.
struct Directive<'a> {
    severity: &'a str,
    /// Tool names, with `|` between them.
    tools: &'a str,
    /// The field that the pattern is matched against, with dots between nested names.
    field: &'a str,
    pattern: &'a str,
    message: &'a str,
    fires: Vec<Value>,
    passes: Vec<Value>,
}

pub(super) fn load(project: &Path) -> Vec<LoadedRule> {
    let mut paths = HOOKED.memory_files(project);
    paths.sort();

    let mut rules = Vec::new();
    for path in paths {
        match read_text(&path) {
            Ok(text) => rules.extend(parse(&path, &text)),
            Err(error) => rules.push(LoadedRule {
                rule: Err(error),
                source: show(&path),
            }),
        }
    }
    rules
}

/// A file that has gone since it was listed is empty.
fn read_text(path: &Path) -> Result<String> {
    let content = read_if_present(path, MAX_SIZE);
    let content = content.context(|| format!("cannot read {}", show(path)))?;
    let file = TomlFile::decode(show(path), content.unwrap_or_default())?;
    Ok(file.text)
}

/// The rules in `text`, which is the content of `path`. They are named after the file.
pub fn parse(path: &Path, text: &str) -> Vec<LoadedRule> {
    let stem = show(path.file_stem().unwrap_or_default());

    let mut rules = Vec::new();
    for (line_number, directive) in directives_in(text) {
        let id = match rules.len() {
            0 => stem.clone(),
            earlier => format!("{stem}-{}", earlier + 1),
        };
        let rule = directive.and_then(|directive| directive.into_rule(&id, path));
        let source = format!("{}:{line_number}", show(path));
        rules.push(LoadedRule::at(source, rule));
    }
    rules
}

/// Each directive outside a code block, with the number of its line.
fn directives_in(text: &str) -> Vec<(usize, Result<Directive<'_>>)> {
    let mut directives = Vec::new();
    let mut is_in_code_block = false;

    for (line, number) in text.lines().zip(1..) {
        let line = without_bullet(line.trim());
        if line.starts_with("```") || line.starts_with("~~~") {
            is_in_code_block = !is_in_code_block;
        }
        if is_in_code_block {
            continue;
        }
        let Some((key, rest)) = line.split_once(':') else {
            continue;
        };

        if matches!(key, "block" | "warn") {
            directives.push((number, Directive::parse(key, rest.trim())));
        } else if let Some((_, Ok(latest))) = directives.last_mut() {
            match key {
                "fires" => latest.fires.push(example_input(latest.field, rest)),
                "passes" => latest.passes.push(example_input(latest.field, rest)),
                _ => {}
            }
        }
    }
    directives
}

fn without_bullet(line: &str) -> &str {
    let item = line.strip_prefix("- ").or_else(|| line.strip_prefix("* "));
    item.unwrap_or(line)
}

/// A tool's input that has `example`, without any backticks around it, in `field`.
fn example_input(field: &str, example: &str) -> Value {
    let example = example.trim();
    let unquoted = example
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'));

    let mut input = json!(unquoted.unwrap_or(example));
    for name in field.rsplit('.') {
        input = json!({name: input});
    }
    input
}

impl<'a> Directive<'a> {
    /// `text` is what follows the severity and its colon.
    fn parse(severity: &'a str, text: &'a str) -> Result<Self> {
        let malformed = || {
            let form = format!("{severity}: TOOL `PATTERN` MESSAGE");
            Error::config(format!("a directive is written as  {form}"))
        };
        let (subject, rest) = text.split_once('`').ok_or_else(malformed)?;
        let (pattern, message) = rest.split_once('`').ok_or_else(malformed)?;

        let subject = subject.trim();
        if subject.is_empty() || subject.len() > MAX_SUBJECT || subject.contains(' ') {
            return Err(malformed());
        }
        let (tools, field) = match subject.split_once('.') {
            Some(named) => named,
            None => (subject, main_field_of(subject)?),
        };

        Ok(Self {
            severity,
            tools,
            field,
            pattern,
            message: message.trim(),
            fires: Vec::new(),
            passes: Vec::new(),
        })
    }

    /// It goes through the parser of config files' rules, so that both are checked alike.
    fn into_rule(self, id: &str, file: &Path) -> Result<Rule> {
        Rule::parse(json!({
            "id": id,
            "tool_name": self.tools,
            "when": {self.field: {"matches": self.pattern}},
            "severity": self.severity,
            "message": self.message,
            "see": show(file),
            "fires": self.fires,
            "passes": self.passes,
        }))
    }
}

/// The field that is meant when a directive names none. All of its `tools` must have the same one.
fn main_field_of(tools: &str) -> Result<&'static str> {
    let mut fields = tools.split('|').map(|tool| HOOKED.main_field(tool));

    match fields.next().flatten() {
        Some(first) if fields.all(|other| other == Some(first)) => Ok(first),
        _ => {
            let message = format!("name the field to match, as in {tools}.FIELD");
            Err(Error::config(message))
        }
    }
}
