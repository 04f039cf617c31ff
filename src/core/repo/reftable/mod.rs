//! Reading git's reftable storage, which gix cannot: a stack of tables, the newest last.
//!
//! It relies on a table never changing once it is listed, so that its name is enough to know it.

mod block;
pub mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gix::bstr::ByteSlice;

use super::git_file::{MAX_GIT_FILE, read_git_file, read_optional};
use super::ref_value::{LogEntry, RefTarget, RefValue};
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::text::show;
use crate::core::base::{Error, Result, lock};
use table::Table;

/// How often the list is read again when a compaction removes a table from under the reader.
const MAX_RELOADS: usize = 50;
/// Worktrees come and go, and each has a stack, so the cache is emptied when it has this many.
const MAX_STACKS: usize = 256;

/// The tables last seen in each stack.
#[derive(Debug)]
pub struct TableCache {
    hash: gix::hash::Kind,
    stacks: Mutex<HashMap<PathBuf, Stack>>,
}

impl TableCache {
    pub fn new(hash: gix::hash::Kind) -> Self {
        Self {
            hash,
            stacks: Mutex::default(),
        }
    }

    /// The stack that is in the `reftable` directory `dir` now.
    pub fn current(&self, dir: &Path) -> Result<Stack> {
        let known = lock(&self.stacks).get(dir).cloned().unwrap_or_default();
        let list = dir.join("tables.list");

        for _ in 0..MAX_RELOADS {
            let Some(stack) = self.load(dir, &read_git_file(&list)?, &known)? else {
                continue;
            };
            let mut stacks = lock(&self.stacks);
            if stacks.len() > MAX_STACKS {
                stacks.clear();
            }
            stacks.insert(dir.to_owned(), stack.clone());
            return Ok(stack);
        }

        let message = format!("{} lists a table that is not there", show(&list));
        Err(Error::data(message))
    }

    /// Opens the tables that `list` names, unless they are `known`. Returns `None` if one is gone.
    fn load(&self, dir: &Path, list: &[u8], known: &Stack) -> Result<Option<Stack>> {
        let mut stack = Stack::default();
        for name in list.lines().filter(|name| !name.is_empty()) {
            if let Some(table) = known.table(name) {
                stack.tables.push((name.into(), table));
                continue;
            }

            let path = dir.join(as_path(name));
            let Some(content) = read_optional(&path, MAX_GIT_FILE)? else {
                return Ok(None);
            };
            let table = Table::open(content, self.hash).map_err(|error| error.at(show(&path)))?;
            stack.tables.push((name.into(), Arc::new(table)));
        }
        Ok(Some(stack))
    }
}

/// The tables of one git dir, with their file names. A later table overrides an earlier one.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub tables: Vec<(Bytes, Arc<Table>)>,
}

impl Stack {
    pub fn table(&self, name: &[u8]) -> Option<Arc<Table>> {
        let (_, table) = self.tables.iter().find(|(listed, _)| **listed == *name)?;
        Some(Arc::clone(table))
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<RefValue>> {
        for (_, table) in self.tables.iter().rev() {
            if let Some(value) = table.refs_around(name)?.get(name) {
                return Ok(value.clone());
            }
        }
        Ok(None)
    }

    pub fn list(&self, prefix: &[u8]) -> Result<Vec<(Bytes, RefTarget)>> {
        let mut merged = BTreeMap::new();
        for (_, table) in &self.tables {
            let from_prefix = table.refs()?.range(Bytes::from(prefix)..);
            merged.extend(from_prefix.take_while(|(name, _)| name.starts_with(prefix)));
        }

        let mut refs = Vec::new();
        for (name, value) in merged {
            if let Some(value) = value {
                refs.push((name.clone(), value.target.clone()));
            }
        }
        Ok(refs)
    }

    /// The log of one ref, oldest entry first.
    pub fn log(&self, name: &[u8]) -> Result<Vec<LogEntry>> {
        let mut merged = BTreeMap::new();
        for (_, table) in &self.tables {
            if let Some(entries) = table.logs()?.get(name) {
                merged.extend(entries);
            }
        }

        let not_deleted = merged.into_values().flatten();
        // An entry without an object only marks that the log exists.
        let entries = not_deleted.filter(|entry| !entry.id.is_null());
        Ok(entries.cloned().collect())
    }

    /// The names whose target or log is not the same in `other`.
    pub fn differences(&self, other: &Self) -> Result<Vec<Bytes>> {
        // Only the tables above those that both stacks start with can make a difference.
        let pairs = self.tables.iter().zip(&other.tables);
        let shared = pairs.take_while(|(one, two)| one.0 == two.0).count();
        let mut written = BTreeSet::new();
        let mut logged = BTreeSet::new();
        for (_, table) in self.tables[shared..].iter().chain(&other.tables[shared..]) {
            written.extend(table.refs()?.keys());
            logged.extend(table.logs()?.keys());
        }

        let mut different = Vec::new();
        for &name in written.union(&logged) {
            let before = self.get(name)?.map(|value| value.target);
            let after = other.get(name)?.map(|value| value.target);
            if before != after || (logged.contains(name) && self.log(name)? != other.log(name)?) {
                different.push(name.clone());
            }
        }
        Ok(different)
    }
}
