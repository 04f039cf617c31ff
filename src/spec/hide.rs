//! Files that a jail may not read, unless it is their own program that does.

use std::collections::HashMap;
use std::path::Path;

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::glob;
use crate::core::terms::{Grant, Origin, Shape};

/// One `[[hide]]` table of a policy.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Hide {
    /// Files, and directories with all the files in them.
    pub paths: Vec<Grant>,
    /// Globs over whole paths. Each starts with `**/`.
    pub anywhere: Vec<String>,
    /// Globs over the names of files that git ignores in the repository's other checkouts.
    pub ignored: Vec<String>,
    /// Globs over a file's name, or its path below one of `paths`, that stays readable.
    pub except: Vec<String>,
    /// Globs over the names of the programs that may read them. One may add a space and a subcommand.
    pub readers: Vec<String>,
    /// The policy that it is from.
    pub origin: Origin,
}

fn any_matches(globs: &[String], name: &[u8]) -> bool {
    globs
        .iter()
        .any(|glob| glob::matches_name(glob.as_bytes(), name))
}

/// The tables, arranged to be asked about every file that a jail opens.
#[derive(Default)]
pub struct HiddenPaths {
    pub tables: Vec<Hide>,
    /// Each entry with its table's place, by its path; a pattern by its directory.
    entries: HashMap<Bytes, Vec<(Grant, usize)>, RandomState>,
}

impl HiddenPaths {
    pub fn new(tables: Vec<Hide>) -> Self {
        let mut hidden = Self::default();
        for (index, table) in tables.iter().enumerate() {
            table
                .paths
                .iter()
                .for_each(|entry| hidden.add(entry.clone(), index));
        }
        Self { tables, ..hidden }
    }

    fn add(&mut self, entry: Grant, table: usize) {
        let key = entry
            .path()
            .parent()
            .filter(|_| entry.shape == Shape::Pattern)
            .unwrap_or(entry.path());
        self.entries
            .entry(key.into())
            .or_default()
            .push((entry, table));
    }

    pub fn entries(&self) -> impl Iterator<Item = &(Grant, usize)> {
        self.entries.values().flatten()
    }

    /// The places of the tables that hide the resolved `path`. `is_anothers_ignored` is asked only if its name fits.
    pub fn hiding(&self, path: &Path, is_anothers_ignored: impl Fn() -> bool) -> Vec<usize> {
        let (whole, name) = (
            of_path(path),
            of_path(path.file_name().unwrap_or_default().as_ref()),
        );
        let ends = whole
            .iter()
            .enumerate()
            .filter(|(_, byte)| **byte == b'/')
            .map(|(at, _)| at.max(1))
            .chain([whole.len()]);
        let mut found = Vec::new();
        for (end, entries) in ends.filter_map(|end| Some((end, self.entries.get(&whole[..end])?))) {
            let below = whole.get(end + 1..).unwrap_or(name);
            let holding = entries.iter().filter(|(entry, table)| {
                entry.holds(path) && !any_matches(&self.tables[*table].except, below)
            });
            found.extend(holding.map(|(_, table)| *table));
        }
        for (index, table) in self.tables.iter().enumerate() {
            let by_path = table.anywhere.iter().any(|pattern| {
                may_match(pattern, whole) && glob::matches_path(pattern.as_bytes(), whole)
            });
            if by_path || (any_matches(&table.ignored, name) && is_anothers_ignored()) {
                found.push(index);
            }
        }
        found.retain(|table| !any_matches(&self.tables[*table].except, name));
        found
    }
}

/// A cheap test that nearly every path fails: it must hold the pattern's first plain text.
fn may_match(pattern: &str, path: &[u8]) -> bool {
    use gix::bstr::ByteSlice;
    path.contains_str(
        pattern
            .trim_start_matches("**/")
            .split(['*', '?', '[', '\\'])
            .next()
            .unwrap_or_default(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_hides_what_it_names_but_for_its_exceptions() {
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        let entry = |path: &str, shape| Grant::new(path.as_ref(), shape, Origin::Option);
        let hidden = HiddenPaths::new(vec![Hide {
            paths: vec![
                entry("/h/.ssh", Shape::Directory),
                entry("/h/.*_history", Shape::Pattern),
            ],
            anywhere: words(&["**/keys/*.pem"]),
            ignored: words(&[".env*"]),
            except: words(&["*.pub", "conf.d/*", "*example"]),
            readers: Vec::new(),
            origin: Origin::Option,
        }]);
        let is_hidden = |path: &str| {
            !hidden
                .hiding(path.as_ref(), || path.starts_with("/main/"))
                .is_empty()
        };
        for path in [
            "/h/.ssh/id",
            "/h/.ssh/a/b",
            "/h/.zsh_history",
            "/w/keys/a.pem",
            "/main/app/.env.local",
        ] {
            assert!(is_hidden(path), "{path}");
        }
        for path in [
            "/h/.ssh/id.pub",
            "/h/.ssh/conf.d/a",
            "/h/.sshd",
            "/h/a/.zsh_history",
            "/w/.env",
            "/main/.env.example",
            "/",
        ] {
            assert!(!is_hidden(path), "{path}");
        }
    }
}
