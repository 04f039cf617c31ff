//! An index of the `[[hide]]` tables, which is asked about every file that a jail opens.
//!
//! It compares paths as bytes, so both the tables' paths and the ones asked about must be resolved.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use foldhash::fast::RandomState;
use gix::bstr::ByteSlice;

use super::Hide;
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::glob::{self, any_matches};
use crate::core::terms::{Grant, Shape};

#[derive(Default)]
pub struct HiddenPaths {
    pub tables: Vec<Hide>,
    /// Each entry of the tables' `paths`, with the index of its table. The key is the entry's path,
    /// or its directory if it is a pattern.
    entries: HashMap<Bytes, Vec<(Grant, usize)>, RandomState>,
}

impl HiddenPaths {
    pub fn new(tables: Vec<Hide>) -> Self {
        let mut entries: HashMap<Bytes, Vec<_>, RandomState> = HashMap::default();
        for (index, table) in tables.iter().enumerate() {
            for entry in &table.paths {
                let under_key = entries.entry(key_of(entry).into()).or_default();
                under_key.push((entry.clone(), index));
            }
        }
        Self { tables, entries }
    }

    /// Each entry of the tables' `paths`, with the index of its table.
    pub fn entries(&self) -> impl Iterator<Item = &(Grant, usize)> {
        self.entries.values().flatten()
    }

    /// The indices of the tables that hide the resolved `path`.
    ///
    /// `is_ignored_elsewhere` says whether git ignores the file in another checkout. It is costly,
    /// so it is called only if the file's name matches a table's `ignored`.
    pub fn hiding(&self, path: &Path, is_ignored_elsewhere: impl Fn() -> bool) -> Vec<usize> {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let mut found = self.tables_listing(path, name);

        for (index, table) in self.tables.iter().enumerate() {
            let is_hidden = matches_anywhere(&table.anywhere, of_path(path))
                || (any_matches(&table.ignored, name) && is_ignored_elsewhere());
            if is_hidden {
                found.push(index);
            }
        }

        found.retain(|&index| !any_matches(&self.tables[index].except, name));
        found
    }

    /// The indices of the tables whose `paths` hold `path`, whose last component is `name`.
    fn tables_listing(&self, path: &Path, name: &[u8]) -> Vec<usize> {
        let whole = of_path(path);
        let mut found = Vec::new();

        for length in ancestor_lengths(whole) {
            let Some(entries) = self.entries.get(&whole[..length]) else {
                continue;
            };
            let below = whole.get(length + 1..).unwrap_or(name);
            for (entry, index) in entries {
                if entry.holds(path) && !any_matches(&self.tables[*index].except, below) {
                    found.push(*index);
                }
            }
        }
        found
    }
}

fn key_of(entry: &Grant) -> &Path {
    match entry.path().parent() {
        Some(dir) if entry.shape == Shape::Pattern => dir,
        _ => entry.path(),
    }
}

/// The length of each ancestor of an absolute path, from `/` down to the path itself.
fn ancestor_lengths(path: &[u8]) -> impl Iterator<Item = usize> {
    let slashes = path.iter().enumerate().filter(|(_, byte)| **byte == b'/');
    slashes.map(|(at, _)| at.max(1)).chain([path.len()])
}

fn matches_anywhere(globs: &[String], path: &[u8]) -> bool {
    globs
        .iter()
        .any(|glob| may_match(glob, path) && glob::matches_path(glob.as_bytes(), path))
}

/// A cheap test that nearly every path fails: it must contain the glob's first literal text.
fn may_match(glob: &str, path: &[u8]) -> bool {
    let rest = glob.trim_start_matches("**/");
    let literal_end = rest.find(['*', '?', '[', '\\']).unwrap_or(rest.len());
    path.contains_str(&rest[..literal_end])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::terms::Origin;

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
            let tables = hidden.hiding(path.as_ref(), || path.starts_with("/main/"));
            !tables.is_empty()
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
