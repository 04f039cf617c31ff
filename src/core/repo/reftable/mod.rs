//! Reading git's reftable storage, which gix does not: a stack of immutable tables, the newest last.

pub mod table;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use gix::bstr::ByteSlice;

use super::git_file::MAX_GIT_FILE;
use super::ref_value::{LogEntry, RefTarget, RefValue};
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::read_if_present;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result, lock};
use table::Table;

/// How often the list is read again when a compaction removes a table from under the reader.
const MAX_RELOADS: usize = 50;

/// The tables last seen in each stack. A table never changes, so its name is enough to know it.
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

    pub fn current(&self, dir: &Path) -> Result<Stack> {
        let read = |path: &Path| {
            read_if_present(path, MAX_GIT_FILE).context(|| format!("cannot read {}", show(path)))
        };
        let known = lock(&self.stacks).get(dir).cloned().unwrap_or_default();
        'reload: for _ in 0..MAX_RELOADS {
            let mut stack = Stack::default();
            for name in read(&dir.join("tables.list"))?
                .unwrap_or_default()
                .lines()
                .filter(|name| !name.is_empty())
            {
                let path = dir.join(as_path(name));
                let table = match known.table(name) {
                    Some(table) => table,
                    None => match read(&path)? {
                        Some(content) => Arc::new(
                            Table::open(content, self.hash).map_err(|e| e.at(show(&path)))?,
                        ),
                        None => continue 'reload,
                    },
                };
                stack.tables.push((name.into(), table));
            }
            let mut stacks = lock(&self.stacks);
            // Worktrees come and go, and each has a stack.
            if stacks.len() > 256 {
                stacks.clear();
            }
            stacks.insert(dir.to_owned(), stack.clone());
            return Ok(stack);
        }
        Err(Error::data(format!(
            "{} lists a table that is not there",
            show(dir.join("tables.list"))
        )))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stack {
    pub tables: Vec<(Bytes, Arc<Table>)>,
}

impl Stack {
    pub fn table(&self, name: &[u8]) -> Option<Arc<Table>> {
        self.tables
            .iter()
            .find(|(listed, _)| **listed == *name)
            .map(|(_, table)| Arc::clone(table))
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
            merged.extend(
                table
                    .refs()?
                    .range(Bytes::from(prefix)..)
                    .take_while(|(name, _)| name.starts_with(prefix)),
            );
        }
        Ok(merged
            .into_iter()
            .filter_map(|(name, value)| Some((name.clone(), value.as_ref()?.target.clone())))
            .collect())
    }

    /// The log of one ref, oldest entry first.
    pub fn log(&self, name: &[u8]) -> Result<Vec<LogEntry>> {
        let mut merged = BTreeMap::new();
        for (_, table) in &self.tables {
            merged.extend(table.logs()?.get(name).into_iter().flatten());
        }
        // An entry without an object only marks that the log exists.
        Ok(merged
            .into_values()
            .flatten()
            .filter(|entry| !entry.id.is_null())
            .cloned()
            .collect())
    }

    /// The names whose value or log is not the same in `other`.
    pub fn differences(&self, other: &Self) -> Result<Vec<Bytes>> {
        let shared = self
            .tables
            .iter()
            .zip(&other.tables)
            .take_while(|(one, two)| one.0 == two.0)
            .count();
        let mut named = BTreeSet::new();
        let mut logged = BTreeSet::new();
        for (_, table) in self.tables[shared..].iter().chain(&other.tables[shared..]) {
            named.extend(table.refs()?.keys());
            logged.extend(table.logs()?.keys());
        }
        let mut different = Vec::new();
        for &name in named.union(&logged) {
            let [before, after] =
                [self, other].map(|stack| stack.get(name).map(|value| Some(value?.target)));
            if before? != after? || (logged.contains(name) && self.log(name)? != other.log(name)?) {
                different.push(name.clone());
            }
        }
        Ok(different)
    }
}

/// Git wrote the tables that these read. `fixtures/make` says what is in them.
#[cfg(test)]
mod tests {
    use gix::hash::Kind;

    use super::*;

    const MAIN: &[u8] = b"refs/heads/main";
    const GONE: &[u8] = b"refs/heads/gone";

    struct Fixture {
        hash: Kind,
        tables: [&'static [u8]; 2],
        /// How the ids of main's two commits and of the last tag start.
        commits: [&'static str; 2],
        tag: &'static str,
    }

    const FIXTURES: [Fixture; 2] = [
        Fixture {
            hash: Kind::Sha1,
            tables: [
                include_bytes!("fixtures/sha1-base.ref"),
                include_bytes!("fixtures/sha1-update.ref"),
            ],
            commits: ["6fcd7e02", "a6c310f2"],
            tag: "1afdde68",
        },
        Fixture {
            hash: Kind::Sha256,
            tables: [
                include_bytes!("fixtures/sha256-base.ref"),
                include_bytes!("fixtures/sha256-update.ref"),
            ],
            commits: ["0a54a6a0", "58406047"],
            tag: "0313e8ce",
        },
    ];

    impl Fixture {
        fn stack(&self, height: usize) -> Stack {
            let table = |at: usize| {
                (
                    Bytes(at.to_string().into()),
                    Arc::new(Table::open(self.tables[at].into(), self.hash).unwrap()),
                )
            };
            Stack {
                tables: (0..height).map(table).collect(),
            }
        }
    }

    fn short(id: gix::ObjectId) -> String {
        id.to_hex_with_len(8).to_string()
    }

    #[test]
    fn refs_are_read_from_every_block() {
        for fixture in FIXTURES {
            let stack = fixture.stack(1);
            assert_eq!(
                stack.get(b"HEAD").unwrap().unwrap().target,
                RefTarget::Symbolic(MAIN.into())
            );
            assert_eq!(stack.list(b"refs/tags/").unwrap().len(), 20);
            assert_eq!(
                short(
                    stack
                        .get(b"refs/tags/t20")
                        .unwrap()
                        .unwrap()
                        .target
                        .id()
                        .unwrap()
                ),
                fixture.tag
            );
        }
    }

    #[test]
    fn one_block_gives_the_same_answers_as_the_whole_table() {
        for fixture in FIXTURES {
            let (searched, listed) = (fixture.stack(1), fixture.stack(1).list(b"").unwrap());
            for (name, target) in listed {
                assert_eq!(searched.get(&name).unwrap().unwrap().target, target);
                assert_eq!(searched.get(&[&name, &b"-"[..]].concat()), Ok(None));
            }
            assert_eq!(searched.get(b""), Ok(None));
        }
    }

    #[test]
    fn a_later_table_moves_and_deletes_refs() {
        for fixture in FIXTURES {
            let (before, after) = (fixture.stack(1), fixture.stack(2));
            assert_eq!(
                short(after.get(MAIN).unwrap().unwrap().target.id().unwrap()),
                fixture.commits[1]
            );
            assert_ne!(
                before.get(MAIN).unwrap().unwrap().stamp,
                after.get(MAIN).unwrap().unwrap().stamp
            );
            assert_eq!(after.get(GONE).unwrap(), None);
            assert_eq!(after.list(b"refs/heads/").unwrap().len(), 1);
            // HEAD's log follows its branch.
            assert_eq!(
                before.differences(&after).unwrap(),
                [&b"HEAD"[..], GONE, MAIN].map(Bytes::from)
            );
        }
    }

    #[test]
    fn logs_are_merged_oldest_first() {
        for fixture in FIXTURES {
            let log = |height, name| -> Vec<_> {
                fixture
                    .stack(height)
                    .log(name)
                    .unwrap()
                    .iter()
                    .map(|entry| short(entry.id))
                    .collect()
            };
            assert_eq!(log(2, MAIN), fixture.commits);
            assert_eq!(log(1, GONE).len(), 1);
            assert_eq!(log(2, GONE).len(), 0);
        }
    }

    #[test]
    fn a_table_that_is_cut_short_is_refused_and_no_damage_causes_a_panic() {
        for Fixture { hash, tables, .. } in FIXTURES {
            for table in tables {
                for at in 0..table.len() {
                    assert!(
                        Table::parse(table[..at].into(), hash).is_err(),
                        "cut at {at}"
                    );
                    let mut damaged = table.to_vec();
                    damaged[at] ^= 0x81;
                    let _ = Table::open(damaged, hash).map(|table| {
                        (
                            table.refs_around(MAIN).is_ok(),
                            table.refs().is_ok(),
                            table.logs().is_ok(),
                        )
                    });
                }
            }
        }
    }

    #[test]
    fn a_listed_table_that_is_missing_is_an_error() {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("tables.list"), "missing.ref\n").unwrap();
        assert!(
            TableCache::new(Kind::Sha1)
                .current(dir.path())
                .unwrap_err()
                .message
                .contains("is not there")
        );
    }
}
