//! What git holds of a checkout, asked one file at a time and with no scan of the tree.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::index::State;
use nix::sys::stat::FileStat;

use super::compare::{open, read_index, tip_of};
use super::content::Reader;
use super::files::is_as_indexed;
use super::ignores::Ignores;
use crate::core::base::files::read_if_present;
use crate::core::base::{Ignore, Result};
use crate::core::repo::Checkout;

/// An ignore file that is changed outside the jail counts after this long.
const IGNORES_LAST: Duration = Duration::from_secs(2);
const MOST_CACHED: usize = 4096;
const AUTOSTASHES: [&str; 3] = [
    "MERGE_AUTOSTASH",
    "rebase-merge/autostash",
    "rebase-apply/autostash",
];

/// Whether git has a file's present content.
#[derive(Clone, Copy, PartialEq)]
pub enum FileStanding {
    /// In the commit that is checked out. What is only staged does not count, since gc takes it once it is unstaged.
    Committed(ObjectId),
    /// In the newest stash entry, or in an autostash.
    Stashed,
    Nowhere,
}

pub struct Holdings {
    checkout: Checkout,
    repo: gix::Repository,
    index_file: Option<PathBuf>,
    /// The inode, time and size of the file that `index` was read from.
    index_stamp: Option<(u64, i64, i64, u64)>,
    index: State,
    /// The trees of HEAD and of the stashes. `None` until they are needed.
    trees: Option<(Option<ObjectId>, Vec<ObjectId>)>,
    /// The entries of the trees that have been looked into.
    listings: HashMap<ObjectId, HashMap<Vec<u8>, ObjectId>>,
    ignored_dirs: HashMap<Vec<u8>, bool>,
    ignores_read: Instant,
}

impl Holdings {
    pub fn of(checkout: &Checkout) -> Result<Self> {
        let (repo, git_dir) = open(checkout)?;
        Ok(Self {
            checkout: checkout.clone(),
            index_file: git_dir.map(|dir| dir.join("index")),
            index_stamp: None,
            index: State::new(repo.object_hash()),
            repo,
            trees: None,
            listings: HashMap::new(),
            ignored_dirs: HashMap::new(),
            ignores_read: Instant::now(),
        })
    }

    /// Call it when another command starts, which may find HEAD or the stash moved.
    pub fn forget_commits(&mut self) {
        self.trees = None;
    }

    /// Call it when an ignore file is about to change.
    pub fn forget_ignores(&mut self) {
        (self.ignored_dirs, self.ignores_read) = (HashMap::new(), Instant::now());
    }

    /// Whether the directory `dir` is ignored, and holds no tracked file.
    pub fn is_ignored_directory(&mut self, dir: &[u8]) -> bool {
        if self.ignores_read.elapsed() > IGNORES_LAST || self.ignored_dirs.len() > MOST_CACHED {
            self.forget_ignores();
        }
        let ends = dir
            .find_iter("/")
            .chain((!dir.is_empty()).then_some(dir.len()));
        for above in ends.map(|end| &dir[..end]) {
            let is_ignored = self.ignored_dirs.get(above).copied().unwrap_or_else(|| {
                let is_ignored = self.covers(above, true)
                    && self
                        .index
                        .prefixed_entries([above, b"/"].concat().as_bstr())
                        .is_none();
                *self
                    .ignored_dirs
                    .entry(above.to_vec())
                    .or_insert(is_ignored)
            });
            if is_ignored {
                return true;
            }
            // A nested repository's own files are all needed, whatever their names.
            if above.ends_with(b"/.git") {
                break;
            }
        }
        false
    }

    pub fn is_ignored_file(&mut self, path: &[u8]) -> bool {
        !path.contains_str("/.git/")
            && self.covers(path, false)
            && self.index.entry_by_path(path.as_bstr()).is_none()
    }

    /// What cannot be told counts as not ignored.
    fn covers(&mut self, path: &[u8], is_dir: bool) -> bool {
        self.refresh_index();
        let covers =
            Ignores::new(&self.checkout.root, &self.repo, &self.index).and_then(|mut ignores| {
                // `rm -r` may take `.gitignore` before it comes to `node_modules`.
                ignores.remembers_deleted = true;
                ignores.covers(path, is_dir)
            });
        covers.ignore("reading the ignore rules").unwrap_or(false)
    }

    /// `stat` is that of the file or symlink at `path`.
    pub fn standing(&mut self, path: &[u8], stat: &FileStat) -> FileStanding {
        self.refresh_index();
        let (head, stashes) = self
            .trees
            .take()
            .unwrap_or_else(|| (self.head_tree(), self.stash_trees()));
        let committed = head.and_then(|tree| self.id_in(tree, path));
        let stashed: Vec<_> = stashes
            .iter()
            .filter_map(|tree| self.id_in(*tree, path))
            .collect();
        self.trees = Some((head, stashes));
        let is_known = committed.is_some() || !stashed.is_empty();
        match is_known.then(|| self.id_now(path, stat)).flatten() {
            Some(id) if Some(id) == committed => FileStanding::Committed(id),
            Some(id) if stashed.contains(&id) => FileStanding::Stashed,
            _ => FileStanding::Nowhere,
        }
    }

    fn id_now(&self, path: &[u8], stat: &FileStat) -> Option<ObjectId> {
        let entry = self.index.entry_by_path(path.as_bstr());
        if let Some(entry) =
            entry.filter(|entry| entry.stage_raw() == 0 && is_as_indexed(&self.index, entry, stat))
        {
            return Some(entry.id);
        }
        let mut reader = Reader::new(&self.checkout, &self.repo, &self.index, &|_, entry| {
            Ok(entry.id)
        })
        .ignore("reading git's settings")?;
        reader
            .blob(path, stat, entry)
            .ignore("hashing a file")?
            .map(|blob| blob.id)
    }

    fn refresh_index(&mut self) {
        let Some(file) = &self.index_file else { return };
        let stamp = fs::metadata(file)
            .ok()
            .map(|found| (found.ino(), found.mtime(), found.mtime_nsec(), found.len()));
        if stamp != self.index_stamp {
            let hash = self.repo.object_hash();
            self.index = read_index(file, hash)
                .ignore("reading the index")
                .unwrap_or_else(|| State::new(hash));
            (self.index_stamp, self.trees) = (stamp, None);
        }
    }

    fn tree_of(&self, commit: ObjectId) -> Option<ObjectId> {
        Some(self.repo.find_commit(commit).ok()?.tree_id().ok()?.detach())
    }

    fn head_tree(&self) -> Option<ObjectId> {
        self.tree_of(tip_of(&self.checkout).ignore("reading HEAD")??)
    }

    fn stash_trees(&self) -> Vec<ObjectId> {
        let named_in = |name| {
            ObjectId::from_hex(
                read_if_present(&self.checkout.git_dir()?.join(name), 1024)
                    .ok()??
                    .trim_ascii(),
            )
            .ok()
        };
        let newest = self
            .checkout
            .repo
            .refs
            .id_of(b"refs/stash")
            .ignore("reading the stash")
            .flatten();
        // A stash's third parent holds the untracked files.
        let untracked = newest.and_then(|id| {
            Some(
                self.repo
                    .find_commit(id)
                    .ok()?
                    .parent_ids()
                    .nth(2)?
                    .detach(),
            )
        });
        let commits = newest
            .into_iter()
            .chain(untracked)
            .chain(AUTOSTASHES.into_iter().filter_map(named_in));
        commits.filter_map(|commit| self.tree_of(commit)).collect()
    }

    fn id_in(&mut self, tree: ObjectId, path: &[u8]) -> Option<ObjectId> {
        if self.listings.len() > MOST_CACHED {
            self.listings.clear();
        }
        path.split_str("/").try_fold(tree, |tree, name| {
            let list = || {
                let tree = self.repo.find_tree(tree).ok()?;
                Some(
                    tree.iter()
                        .flatten()
                        .map(|entry| (entry.filename().to_vec(), entry.object_id()))
                        .collect(),
                )
            };
            self.listings
                .entry(tree)
                .or_insert_with(|| list().unwrap_or_default())
                .get(name)
                .copied()
        })
    }
}
