//! What git holds of a checkout, asked one file at a time and with no scan of the tree or the
//! index.
//!
//! The answers decide what need not be saved for undo. So whatever cannot be read counts as not
//! held and not ignored, and the file is then saved.

use std::collections::HashMap;
use std::io;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use nix::sys::stat::FileStat;

use super::attributes::{Attributes, MAX_ATTRIBUTE_FILE};
use super::content::hash_as_blob;
use super::deep;
use super::form::{CheckoutForm, Comparison, Likeness};
use super::ignores::{Ignores, PathKind};
use super::index::looks_as_indexed;
use super::open::{index_path, open_repository, tip_of};
use super::tree_reader::TreeReader;
use super::watched_index::{IndexStamp, WatchedIndex};
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{read_at_most, read_if_present};
use crate::core::base::{Ignore, Result};
use crate::core::repo::Checkout;

/// The files of a git dir that name the commit of an autostash.
const AUTOSTASHES: [&str; 3] = [
    "MERGE_AUTOSTASH",
    "rebase-merge/autostash",
    "rebase-apply/autostash",
];
/// The limits on the ignore files that are remembered after their deletion.
const MAX_DELETED_IGNORE_FILES: usize = 64;
const MAX_DELETED_IGNORE_FILE: u64 = 64 << 10;

/// How a file's present content stands to the commit that is checked out. Staged content does not
/// count, since gc takes it once it is unstaged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileStanding {
    /// A checkout of this object would write these very bytes.
    Committed(ObjectId, CheckoutForm),
    /// Git calls it unchanged, and yet a checkout may write other bytes.
    Converted,
    Changed,
    /// The commit has no such file.
    New,
}

pub struct Holdings {
    pub checkout: Checkout,
    repo: gix::Repository,
    index: WatchedIndex,
    /// The index that there was when `head` was last looked up. A commit or a stash writes it too.
    commits_read_at: Option<IndexStamp>,
    head: TreeReader,
    /// These two are looked up on first use.
    stashes: Option<Vec<TreeReader>>,
    attributes: Option<Attributes>,
    /// `rm -r` may take a `.gitignore` before it comes to `node_modules`.
    deleted_ignore_files: HashMap<Bytes, Vec<u8>>,
}

impl Holdings {
    pub fn of(checkout: &Checkout) -> Result<Self> {
        let repo = open_repository(checkout)?;
        Ok(Self {
            checkout: checkout.clone(),
            index: WatchedIndex::at(index_path(checkout), repo.object_hash()),
            repo,
            commits_read_at: None,
            head: TreeReader::default(),
            stashes: None,
            attributes: None,
            deleted_ignore_files: HashMap::new(),
        })
    }

    /// Call it when another command starts, which may find HEAD or the stash moved.
    pub fn forget_commits(&mut self) {
        self.commits_read_at = None;
    }

    /// What is tracked stays the same for as long as this does.
    pub fn index_stamp(&self) -> IndexStamp {
        self.index.stamp()
    }

    /// Whether the index has a file below `dir`, or cannot be read.
    pub fn may_track_a_file_in(&mut self, dir: &[u8]) -> bool {
        let prefix = [dir, b"/"].concat();
        let index = self.index.current();
        index.is_none_or(|index| index.prefixed_entries(prefix.as_bstr()).is_some())
    }

    /// Whether the file at `path` is ignored and is not tracked.
    pub fn is_ignored_file(&mut self, path: &[u8]) -> bool {
        if !self.ignore_rules_cover(path, PathKind::File) {
            return false;
        }
        let index = self.index.current();
        index.is_some_and(|index| index.entry_range(path.as_bstr()).is_none())
    }

    /// An ignore file that has been deleted still counts.
    pub fn ignore_rules_cover(&mut self, path: &[u8], kind: PathKind) -> bool {
        self.refresh_commits();
        let read_missing = |file: &[u8]| match self.deleted_ignore_files.get(file) {
            Some(content) => Some(content.clone()),
            None => self.head.read(&self.repo, file),
        };

        let covers = Ignores::new(&self.checkout.root, &self.repo, Box::new(read_missing))
            .and_then(|mut ignores| ignores.covers(path, kind));
        covers.ignore("reading the ignore rules").unwrap_or(false)
    }

    /// Call it before the ignore file at `path` is deleted.
    pub fn remember_ignore_file(&mut self, path: &[u8]) {
        if self.deleted_ignore_files.len() == MAX_DELETED_IGNORE_FILES {
            self.deleted_ignore_files.clear();
        }
        if let Some(content) = self.read_file(path, MAX_DELETED_IGNORE_FILE) {
            self.deleted_ignore_files.insert(path.into(), content);
        }
    }

    /// How the file or symlink at `path`, which has this `stat`, stands to the commit.
    pub fn standing(&mut self, path: &[u8], stat: &FileStat) -> FileStanding {
        self.refresh_commits();
        let Some(id) = self.head.file(&self.repo, path) else {
            return FileStanding::New;
        };

        match self.likeness(path, stat, id) {
            Likeness::Same(form) => FileStanding::Committed(id, form),
            Likeness::Unconverted => FileStanding::Converted,
            Likeness::Unclear if self.is_staged_as_committed(path, stat) => FileStanding::Converted,
            Likeness::Unclear | Likeness::Different => FileStanding::Changed,
        }
    }

    /// Whether the newest stash entry, or an autostash, would give the file back byte for byte.
    pub fn is_stashed(&mut self, path: &[u8], stat: &FileStat) -> bool {
        self.refresh_commits();
        let stashes = self.stashes.take().unwrap_or_else(|| self.read_stashes());
        let ids: Vec<_> = stashes
            .iter()
            .filter_map(|stash| stash.file(&self.repo, path))
            .collect();
        self.stashes = Some(stashes);

        ids.into_iter()
            .any(|id| matches!(self.likeness(path, stat, id), Likeness::Same(_)))
    }

    fn likeness(&mut self, path: &[u8], stat: &FileStat, id: ObjectId) -> Likeness {
        let compared = self.compare(path, stat, id).ignore("comparing a file");
        compared.unwrap_or(Likeness::Different)
    }

    fn compare(&mut self, path: &[u8], stat: &FileStat, id: ObjectId) -> io::Result<Likeness> {
        let absolute = self.checkout.root.join(as_path(path));
        if stat.st_mode & libc::S_IFMT == libc::S_IFLNK {
            let target = deep::read_link(&absolute)?;
            return Ok(if hash_as_blob(id.kind(), &target)? == id {
                Likeness::Same(CheckoutForm::Exact)
            } else {
                Likeness::Different
            });
        }

        let mut attributes = self.attributes_for(path).map_err(io::Error::other)?;
        let comparison = Comparison {
            repo: &self.repo,
            attributes: &mut attributes,
            path,
            file: deep::open_file(&absolute)?,
            id,
        };
        let likeness = comparison.likeness();
        self.attributes = Some(attributes);
        likeness
    }

    fn attributes_for(&mut self, path: &[u8]) -> Result<Attributes> {
        let mut attributes = match self.attributes.take() {
            Some(attributes) => attributes,
            None => Attributes::new(&self.repo, &self.checkout.root)?,
        };
        // A checkout, too, takes the committed attributes before those in the working tree.
        attributes.go_to(path, |file| {
            let committed = self.head.read(&self.repo, file);
            committed.or_else(|| self.read_file(file, MAX_ATTRIBUTE_FILE))
        })?;
        Ok(attributes)
    }

    fn read_file(&self, path: &[u8], limit: u64) -> Option<Vec<u8>> {
        let file = deep::open_file(&self.checkout.root.join(as_path(path))).ok()?;
        read_at_most(file, limit).ignore("reading git's rules")
    }

    /// Whether the index has the committed version of the file, which has kept its times since.
    pub fn is_staged_as_committed(&mut self, path: &[u8], stat: &FileStat) -> bool {
        self.refresh_commits();
        let committed = self.head.file(&self.repo, path);
        let index = self.index.current();
        let entry = index.and_then(|index| index.entry_by_path(path.as_bstr()));
        entry.is_some_and(|entry| Some(entry.id) == committed && looks_as_indexed(entry, stat))
    }

    fn refresh_commits(&mut self) {
        let stamp = Some(self.index.stamp());
        if self.commits_read_at == stamp {
            return;
        }

        let head = tip_of(&self.checkout).ignore("reading HEAD").flatten();
        self.head.root = head.and_then(|commit| self.tree_of(commit));
        self.stashes = None;
        self.attributes = None;
        self.commits_read_at = stamp;
    }

    fn read_stashes(&self) -> Vec<TreeReader> {
        let mut commits = Vec::new();
        let newest = self.checkout.repo.refs.id_of(b"refs/stash");
        if let Some(stash) = newest.ignore("reading the stash").flatten() {
            commits.push(stash);
            commits.extend(self.untracked_part_of(stash));
        }
        for file in AUTOSTASHES {
            commits.extend(self.commit_named_in(file));
        }

        let mut readers = Vec::new();
        for commit in commits {
            let mut reader = TreeReader::default();
            reader.root = self.tree_of(commit);
            readers.push(reader);
        }
        readers
    }

    /// A stash's third parent holds the untracked files.
    fn untracked_part_of(&self, stash: ObjectId) -> Option<ObjectId> {
        let stash = self.repo.find_commit(stash).ok()?;
        let parent = stash.parent_ids().nth(2)?;
        Some(parent.detach())
    }

    fn commit_named_in(&self, file: &str) -> Option<ObjectId> {
        let path = self.checkout.git_dir()?.join(file);
        let Ok(Some(content)) = read_if_present(&path, 1024) else {
            return None;
        };
        ObjectId::from_hex(content.trim_ascii()).ok()
    }

    fn tree_of(&self, commit: ObjectId) -> Option<ObjectId> {
        let commit = self.repo.find_commit(commit).ok()?;
        Some(commit.tree_id().ok()?.detach())
    }
}
