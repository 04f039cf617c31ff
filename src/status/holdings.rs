//! What git holds of a checkout, asked one file at a time and with no scan of the tree.
//!
//! The answers decide what need not be saved for undo. So whatever cannot be read counts as not
//! held and not ignored, and the file is then saved.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::index::{Entry, State};
use nix::sys::stat::FileStat;

use super::content::{ContentReader, Untracked};
use super::ignores::{Ignores, PathKind};
use super::index::{is_as_indexed, read_index};
use super::open::{index_path, open_repository, tip_of};
use crate::core::base::files::{is_absent, read_if_present};
use crate::core::base::{Ignore, Result};
use crate::core::repo::Checkout;

/// An ignore file that is changed outside the jail takes effect after this long.
const IGNORES_EXPIRE_AFTER: Duration = Duration::from_secs(2);
const MAX_CACHED: usize = 4096;
/// The files of a git dir that name the commit of an autostash.
const AUTOSTASHES: [&str; 3] = [
    "MERGE_AUTOSTASH",
    "rebase-merge/autostash",
    "rebase-apply/autostash",
];

/// Where git has a file's present content.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileStanding {
    /// In the commit that is checked out. Staged content does not count, since gc takes it once it
    /// is unstaged.
    Committed(ObjectId),
    /// In the newest stash entry, or in an autostash.
    Stashed,
    Nowhere,
}

pub struct Holdings {
    checkout: Checkout,
    repo: gix::Repository,
    index_path: Option<PathBuf>,
    /// Identifies the file that `index` was read from.
    index_stamp: IndexStamp,
    /// It is empty while the index cannot be read.
    index: State,
    is_index_readable: bool,
    /// They are looked up on first use.
    trees: Option<HeldTrees>,
    /// The entries of the trees that have been looked into.
    listings: HashMap<ObjectId, HashMap<Vec<u8>, ObjectId>>,
    ignored_dirs: HashMap<Vec<u8>, bool>,
    ignores_read_at: Instant,
}

/// It changes whenever git writes the index.
#[derive(Clone, Copy, PartialEq)]
enum IndexStamp {
    Missing,
    Unknown,
    File {
        inode: u64,
        modified: (i64, i64),
        size: u64,
    },
}

struct HeldTrees {
    head: Option<ObjectId>,
    stashes: Vec<ObjectId>,
}

impl Holdings {
    pub fn of(checkout: &Checkout) -> Result<Self> {
        let repo = open_repository(checkout)?;
        Ok(Self {
            checkout: checkout.clone(),
            index_path: index_path(checkout),
            index_stamp: IndexStamp::Missing,
            index: State::new(repo.object_hash()),
            is_index_readable: true,
            repo,
            trees: None,
            listings: HashMap::new(),
            ignored_dirs: HashMap::new(),
            ignores_read_at: Instant::now(),
        })
    }

    /// Call it when another command starts, which may find HEAD or the stash moved.
    pub fn forget_commits(&mut self) {
        self.trees = None;
    }

    /// Call it when an ignore file is about to change.
    pub fn forget_ignores(&mut self) {
        self.ignored_dirs = HashMap::new();
        self.ignores_read_at = Instant::now();
    }

    /// Whether `dir`, or a directory above it, is ignored and holds no tracked file.
    pub fn is_ignored_directory(&mut self, dir: &[u8]) -> bool {
        let has_expired = self.ignores_read_at.elapsed() > IGNORES_EXPIRE_AFTER;
        if has_expired || self.ignored_dirs.len() > MAX_CACHED {
            self.forget_ignores();
        }
        if dir.is_empty() {
            return false;
        }

        for end in dir.find_iter("/").chain([dir.len()]) {
            let ancestor = &dir[..end];
            if self.is_ignored_and_untracked(ancestor) {
                return true;
            }
            // A nested repository's own files are all needed, whatever their names.
            if ancestor.ends_with(b"/.git") {
                break;
            }
        }
        false
    }

    fn is_ignored_and_untracked(&mut self, dir: &[u8]) -> bool {
        if let Some(&known) = self.ignored_dirs.get(dir) {
            return known;
        }

        let answer = self.is_covered(dir, PathKind::Directory) && !self.tracks_a_file_in(dir);
        self.ignored_dirs.insert(dir.to_vec(), answer);
        answer
    }

    fn tracks_a_file_in(&self, dir: &[u8]) -> bool {
        let prefix = [dir, b"/"].concat();
        self.index.prefixed_entries(prefix.as_bstr()).is_some()
    }

    /// Whether the file at `path` is ignored and is not tracked.
    pub fn is_ignored_file(&mut self, path: &[u8]) -> bool {
        !path.contains_str("/.git/")
            && self.is_covered(path, PathKind::File)
            && self.index.entry_by_path(path.as_bstr()).is_none()
    }

    /// Whether the ignore rules cover `path`.
    fn is_covered(&mut self, path: &[u8], kind: PathKind) -> bool {
        self.refresh_index();
        // The rules do not apply to tracked files, and only the index says which those are.
        if !self.is_index_readable {
            return false;
        }

        // `rm -r` may take `.gitignore` before it comes to `node_modules`.
        let covers = Ignores::new(&self.checkout.root, &self.repo, &self.index)
            .and_then(|ignores| ignores.with_deleted_files().covers(path, kind));
        covers.ignore("reading the ignore rules").unwrap_or(false)
    }

    /// Where git has the content of the file or symlink at `path`, which has this `stat`.
    pub fn standing(&mut self, path: &[u8], stat: &FileStat) -> FileStanding {
        self.refresh_index();

        let trees = self.trees.take().unwrap_or_else(|| self.read_trees());
        let committed = trees.head.and_then(|tree| self.id_in(tree, path));
        let mut stashed = Vec::new();
        for &tree in &trees.stashes {
            stashed.extend(self.id_in(tree, path));
        }
        self.trees = Some(trees);

        if committed.is_none() && stashed.is_empty() {
            return FileStanding::Nowhere;
        }
        match self.present_id(path, stat) {
            Some(id) if Some(id) == committed => FileStanding::Committed(id),
            Some(id) if stashed.contains(&id) => FileStanding::Stashed,
            _ => FileStanding::Nowhere,
        }
    }

    /// The hash of the file as it is now. It is read only if the index cannot vouch for it.
    fn present_id(&self, path: &[u8], stat: &FileStat) -> Option<ObjectId> {
        let entry = self.index.entry_by_path(path.as_bstr());
        if let Some(entry) = entry
            && entry.stage_raw() == 0
            && is_as_indexed(&self.index, entry, stat)
        {
            return Some(entry.id);
        }

        let root = &self.checkout.root;
        let as_staged = |_: &Path, entry: &Entry| Ok(entry.id);
        let reader = ContentReader::new(root, &self.repo, &self.index, Untracked::Read, &as_staged);
        let mut reader = reader.ignore("reading git's settings")?;

        let blob = reader.blob(path, stat, entry).ignore("hashing a file")?;
        blob.map(|blob| blob.id)
    }

    fn refresh_index(&mut self) {
        let Some(path) = &self.index_path else {
            return;
        };
        let stamp = match fs::metadata(path) {
            Ok(metadata) => IndexStamp::of(&metadata),
            Err(error) if is_absent(&error) => IndexStamp::Missing,
            Err(_) => IndexStamp::Unknown,
        };
        if stamp == self.index_stamp {
            return;
        }

        let hash = self.repo.object_hash();
        let index = read_index(path, hash).ignore("reading the index");
        self.is_index_readable = index.is_some();
        self.index = index.unwrap_or_else(|| State::new(hash));
        self.index_stamp = stamp;

        // A commit or a stash writes the index too.
        self.trees = None;
    }

    fn read_trees(&self) -> HeldTrees {
        let head = tip_of(&self.checkout).ignore("reading HEAD").flatten();
        let stashes = self.stash_commits().into_iter();
        HeldTrees {
            head: head.and_then(|commit| self.tree_of(commit)),
            stashes: stashes.filter_map(|commit| self.tree_of(commit)).collect(),
        }
    }

    fn stash_commits(&self) -> Vec<ObjectId> {
        let mut commits = Vec::new();

        let newest = self.checkout.repo.refs.id_of(b"refs/stash");
        if let Some(stash) = newest.ignore("reading the stash").flatten() {
            commits.push(stash);
            commits.extend(self.untracked_part_of(stash));
        }
        for file in AUTOSTASHES {
            commits.extend(self.commit_named_in(file));
        }
        commits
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

    /// The object that `tree` has at `path`.
    fn id_in(&mut self, tree: ObjectId, path: &[u8]) -> Option<ObjectId> {
        if self.listings.len() > MAX_CACHED {
            self.listings.clear();
        }

        let mut id = tree;
        for name in path.split_str("/") {
            let listing = self.listings.entry(id);
            let listing = listing.or_insert_with(|| list_tree(&self.repo, id));
            id = *listing.get(name)?;
        }
        Some(id)
    }
}

impl IndexStamp {
    fn of(metadata: &Metadata) -> Self {
        Self::File {
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            size: metadata.len(),
        }
    }
}

/// The entries of a tree that can be read. An object that is no tree has none.
fn list_tree(repo: &gix::Repository, id: ObjectId) -> HashMap<Vec<u8>, ObjectId> {
    let Ok(tree) = repo.find_tree(id) else {
        return HashMap::new();
    };
    tree.iter()
        .flatten()
        .map(|entry| (entry.filename().to_vec(), entry.object_id()))
        .collect()
}
