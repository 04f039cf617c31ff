//! Directives in the agent's memory files, each of which becomes a rule:
//!
//! ```text
//! block: Bash `git push .*--force` Open a pull request instead.
//! fires: git push origin --force
//! passes: git push origin
//! ```

use std::path::Path;

use serde_json::{Value, json};

use super::{Entry, Rule};
use crate::agents::HOOKED;
use crate::core::base::files::read_if_present;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::policy::toml_file::{MAX_SIZE, TomlFile};

pub(super) fn load(project: &Path) -> Vec<Entry> {
    let mut paths = HOOKED.memory_files(project);
    paths.sort();
    let read = |path: &Path| {
        let content =
            read_if_present(path, MAX_SIZE).context(|| format!("cannot read {}", show(path)))?;
        TomlFile::decode(show(path), content.unwrap_or_default())
    };
    let entries = paths.iter().flat_map(|path| match read(path) {
        Ok(file) => parse(path, &file.text),
        Err(error) => vec![Entry {
            rule: Err(error),
            source: show(path),
        }],
    });
    entries.collect()
}

pub fn parse(path: &Path, text: &str) -> Vec<Entry> {
    let mut directives: Vec<(usize, Result<(Value, String)>)> = Vec::new();
    let mut is_quoted = false;
    for (line, number) in text.lines().zip(1..) {
        let line = line.trim();
        let line = line
            .strip_prefix("- ")
            .or_else(|| line.strip_prefix("* "))
            .unwrap_or(line);
        is_quoted ^= line.starts_with("```") || line.starts_with("~~~");
        match (
            line.split_once(':').filter(|_| !is_quoted),
            directives.last_mut(),
        ) {
            (Some((severity @ ("block" | "warn"), rest)), _) => {
                directives.push((number, directive(severity, rest.trim())))
            }
            (Some((key @ ("fires" | "passes"), example)), Some((_, Ok((rule, field))))) => {
                let example = example.trim();
                let example = example
                    .strip_prefix('`')
                    .and_then(|inner| inner.strip_suffix('`'))
                    .unwrap_or(example);
                let input = field
                    .rsplit('.')
                    .fold(json!(example), |value, name| json!({name: value}));
                rule[key]
                    .as_array_mut()
                    .into_iter()
                    .for_each(|examples| examples.push(input.clone()));
            }
            _ => {}
        }
    }
    let stem = show(path.file_stem().unwrap_or_default());
    let entry = |((line, directive), count): ((usize, Result<(Value, String)>), usize)| {
        let source = format!("{}:{line}", show(path));
        let rule = directive.and_then(|(mut rule, _)| {
            rule["id"] = json!(if count == 1 {
                stem.clone()
            } else {
                format!("{stem}-{count}")
            });
            rule["see"] = json!(show(path));
            Rule::parse(rule)
        });
        Entry {
            rule: rule.map_err(|error| error.at(&source)),
            source,
        }
    };
    directives.into_iter().zip(1..).map(entry).collect()
}

/// The rule as it would be written in TOML, and the field that it is about.
fn directive(severity: &str, text: &str) -> Result<(Value, String)> {
    let parts = text
        .split_once('`')
        .and_then(|(subject, rest)| Some((subject.trim(), rest.split_once('`')?)));
    let Some((subject, (pattern, message))) =
        parts.filter(|(subject, _)| (1..=256).contains(&subject.len()) && !subject.contains(' '))
    else {
        return Err(Error::config(format!(
            "a directive is written as  {severity}: TOOL `PATTERN` MESSAGE"
        )));
    };
    let shared = subject
        .split('|')
        .map(|tool| HOOKED.main_field(tool))
        .reduce(|one, other| one.filter(|_| one == other))
        .flatten();
    let (tools, field) = subject
        .split_once('.')
        .or(shared.map(|field| (subject, field)))
        .ok_or_else(|| Error::config(format!("name the field to match, as in {subject}.FIELD")))?;
    let when = json!({field: {"matches": pattern}});
    let rule = json!({"tool_name": tools, "when": when, "severity": severity, "message": message.trim(), "fires": [], "passes": []});
    Ok((rule, field.to_owned()))
}
