//! Which of this process's variables a policy removes, and which files would set them again.
//!
//! It goes by the text of the files in `policies/variables.toml`, and of those that they source. It
//! runs none of them, so it misses a name that a script works out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::builtin;
use super::expand::expand;
use super::listing::{reachable_files, reachable_text};
use crate::core::base::bytes::as_path;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Checkout;
use crate::env;
use crate::spec::Policy;

/// No more files than this are read.
const MAX_FILES: usize = 300;
const MAX_FILE_SIZE: u64 = 1 << 20;
/// The commands that set the variables which they name, with no `=`.
const SETTERS: [&str; 4] = ["export", "set", "setenv", "SETUVAR"];
/// A line with one of these words takes another file in.
const INCLUDERS: [&str; 6] = [".", "source", "cat", "<", "dotenv", "for"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct VariableSources {
    files: Vec<String>,
}

impl Policy {
    /// The names of the variables that a launch takes away, in order.
    pub(crate) fn removed_variables(&self) -> Vec<String> {
        let names = std::env::vars_os().map(|(name, _)| name);
        let removed = names.filter(|name| self.removes(name.as_encoded_bytes()));
        let sorted: BTreeSet<_> = removed.map(show).collect();
        sorted.into_iter().collect()
    }
}

/// Each of `names` that a start-up file or an agent's settings would set, with the first such file.
pub fn set_again(names: &[String], checkout: &Checkout) -> Result<BTreeMap<String, PathBuf>> {
    let mut found = BTreeMap::new();
    if names.is_empty() {
        return Ok(found);
    }

    let mut files = listed_files(checkout)?;
    let mut next = 0;
    while let Some(file) = files.get(next).filter(|_| next < MAX_FILES).cloned() {
        next += 1;
        let Some(text) = reachable_text(&file).ignore("reading a start-up file") else {
            continue;
        };

        for line in text.lines().filter(|line| !line.trim().starts_with('#')) {
            for name in names.iter().filter(|name| sets(line, name)) {
                found.entry(name.clone()).or_insert_with(|| file.clone());
            }
            for included in files_included_by(line) {
                if !files.contains(&included) {
                    files.push(included);
                }
            }
        }
    }
    Ok(found)
}

fn listed_files(checkout: &Checkout) -> Result<Vec<PathBuf>> {
    let sources: VariableSources = toml::from_str(builtin::VARIABLES)
        .context(|| "the built-in list of start-up files is damaged")?;

    let mut patterns = Vec::new();
    for path in sources.files.iter().filter_map(|file| expanded(file)) {
        patterns.push(checkout.root.join(&path));
        patterns.push(checkout.repo.main_checkout().join(&path));
    }
    patterns.dedup();
    Ok(patterns.iter().flat_map(|path| files_at(path)).collect())
}

fn expanded(word: &str) -> Option<PathBuf> {
    // Most words are not paths, so one that cannot be expanded is no mistake.
    let bytes = expand(word, &env::variable).ok()??;
    Some(as_path(&bytes).to_owned())
}

fn files_at(pattern: &Path) -> Vec<PathBuf> {
    let files = reachable_files(pattern).ignore("listing start-up files");
    // The kernel's own files have no size, and reading one can wait or have effects.
    let is_script_sized = |file: &PathBuf| {
        let found = file.metadata();
        found.is_ok_and(|found| (1..=MAX_FILE_SIZE).contains(&found.len()))
    };
    let files = files.into_iter().flatten();
    files.filter(is_script_sized).collect()
}

fn files_included_by(line: &str) -> Vec<PathBuf> {
    let unquoted = line.replace(['"', '\''], "").replace('<', " < ");
    let words: Vec<_> = unquoted.split([' ', '\t', ';', '(', ')', '`']).collect();
    if !words.iter().any(|word| INCLUDERS.contains(word)) {
        return Vec::new();
    }

    let paths = words.into_iter().filter_map(expanded);
    let absolute = paths.filter(|path| path.is_absolute());
    absolute.flat_map(|path| files_at(&path)).collect()
}

/// Whether `line` gives the variable a value, in a shell's syntax or in JSON, TOML or YAML.
fn sets(line: &str, name: &str) -> bool {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let command = line.split_whitespace().next();
    let is_setter = command.is_some_and(|command| SETTERS.contains(&command));

    line.match_indices(name).any(|(start, _)| {
        let (before, after) = (&line[..start], &line[start + name.len()..]);
        let is_whole = !before.ends_with(is_in_name) && !after.starts_with(is_in_name);
        let is_use = before.ends_with('$') || before.ends_with("${");
        let is_assigned = after
            .trim_start_matches(['"', '\'', ' ', '\t'])
            .starts_with(['=', ':']);
        is_whole && !is_use && (is_assigned || is_setter)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_sets_a_variable_only_if_it_assigns_to_that_name() {
        for line in [
            "export A_KEY=1",
            "[ -n \"$CI\" ] || A_KEY=$(pass show a)",
            "set -gx A_KEY 1",
            "{\"env\": {\"A_KEY\" : \"1\"}}",
            "set = { A_KEY = '1' }",
        ] {
            assert!(sets(line, "A_KEY"), "{line}");
        }
        for line in [
            "export B=$A_KEY C=${A_KEY:-}",
            "export AA_KEY=1 A_KEYS=2",
            "unset A_KEY",
            "env_key = \"A_KEY\"",
        ] {
            assert!(!sets(line, "A_KEY"), "{line}");
        }
    }
}
