//! Git's ignore rules.
//!
//! gix matches the patterns. The files are read here, since gix would wait for ever on a FIFO.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{io, iter};

use gix::bstr::ByteSlice;
use gix::glob::pattern::Case;
use gix::ignore::Search;
use gix::index::State;
use gix::index::entry::Flags;

use super::deep;
use super::open::open_repository;
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::{IfPresent, open_regular, read_at_most};
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Checkout;
use crate::env::directory_or;

/// Git skips an ignore file that is larger.
const MAX_PATTERN_FILE: u64 = 100 << 20;

/// A pattern that ends in a slash matches only a directory.
#[derive(Clone, Copy, PartialEq)]
pub enum PathKind {
    Directory,
    File,
}

/// Whether git's ignore rules cover what is at the relative `path`. If nothing is found there, the
/// answer is for a file.
pub fn is_ignored(checkout: &Checkout, path: &Path) -> Result<bool> {
    let repo = open_repository(checkout)?;
    let kind = match checkout.root.join(path).symlink_metadata() {
        Ok(found) if found.is_dir() => PathKind::Directory,
        _ => PathKind::File,
    };

    let empty_index = State::new(repo.object_hash());
    Ignores::new(&checkout.root, &repo, &empty_index)?.covers(of_path(path), kind)
}

pub struct Ignores<'a> {
    root: &'a Path,
    repo: &'a gix::Repository,
    index: &'a State,
    case: Case,
    /// The user's patterns, the repository's, and then one list for each of `entered`.
    search: Search,
    /// The directories that lead to the path that was last asked about, from the root down.
    entered: Vec<IgnoreScope>,
    /// Whether the index stands in for every missing ignore file. Otherwise it does so only for
    /// those that a sparse checkout leaves out.
    reads_deleted_files: bool,
}

struct IgnoreScope {
    /// Its path from the root. It ends in a slash, unless it is the root.
    prefix: Vec<u8>,
    is_ignored: bool,
}

impl<'a> Ignores<'a> {
    pub fn new(root: &'a Path, repo: &'a gix::Repository, index: &'a State) -> Result<Self> {
        let case = match repo.config_snapshot().boolean("core.ignoreCase") {
            Some(true) => Case::Fold,
            _ => Case::Sensitive,
        };
        let mut ignores = Self {
            root,
            repo,
            index,
            case,
            search: Search::default(),
            entered: Vec::new(),
            reads_deleted_files: false,
        };

        if let Some(file) = users_ignore_file(repo) {
            ignores.add_for_whole_tree(&file)?;
        }
        ignores.add_for_whole_tree(&repo.common_dir().join("info/exclude"))?;
        Ok(ignores)
    }

    /// Makes a tracked ignore file count even after it has been deleted.
    pub fn with_deleted_files(mut self) -> Self {
        self.reads_deleted_files = true;
        self
    }

    pub fn covers(&mut self, path: &[u8], kind: PathKind) -> Result<bool> {
        while let Some(innermost) = self.entered.last()
            && !path.starts_with(&innermost.prefix)
        {
            self.entered.pop();
            self.search.patterns.pop();
        }

        let after_each_slash = path.find_iter("/").map(|slash| slash + 1);
        let prefix_lengths = iter::once(0).chain(after_each_slash);
        for length in prefix_lengths.skip(self.entered.len()) {
            self.enter(&path[..length])?;
        }
        Ok(self.matches(path, kind))
    }

    /// `path` must be directly in the innermost of the entered directories.
    fn matches(&self, path: &[u8], kind: PathKind) -> bool {
        // No pattern can bring back what is in an ignored directory.
        if self.entered.last().is_some_and(|dir| dir.is_ignored) {
            return true;
        }

        let is_dir = Some(kind == PathKind::Directory);
        self.search
            .pattern_matching_relative_path(path.as_bstr(), is_dir, self.case)
            .is_some_and(|found| !found.pattern.is_negative())
    }

    fn enter(&mut self, prefix: &[u8]) -> Result<()> {
        let is_ignored = match prefix.strip_suffix(b"/") {
            Some(dir) => self.matches(dir, PathKind::Directory),
            None => false,
        };

        let file = [prefix, b".gitignore"].concat();
        let on_disk = read_patterns(deep::open_file(&self.root.join(as_path(&file))));
        let patterns = on_disk.or_else(|| self.read_from_index(&file));
        self.add(&file, &patterns.unwrap_or_default())?;

        self.entered.push(IgnoreScope {
            prefix: prefix.to_vec(),
            is_ignored,
        });
        Ok(())
    }

    /// The staged content of a missing ignore file, if it is to count.
    fn read_from_index(&self, file: &[u8]) -> Option<Vec<u8>> {
        let entry = self.index.entry_by_path(file.as_bstr())?;
        if !self.reads_deleted_files && !entry.flags.contains(Flags::SKIP_WORKTREE) {
            return None;
        }

        let blob = self.repo.find_blob(entry.id);
        let mut blob = blob.ignore("reading an ignore file from the index")?;
        Some(blob.take_data())
    }

    fn add_for_whole_tree(&mut self, file: &Path) -> Result<()> {
        let patterns = read_patterns(open_regular(&self.root.join(file)));
        self.add(b".gitignore", &patterns.unwrap_or_default())
    }

    /// Adds `patterns`, which apply below the directory of `file`.
    fn add(&mut self, file: &[u8], patterns: &[u8]) -> Result<()> {
        let root = Some(Path::new(""));
        self.search
            .add_patterns_buffer(patterns, as_path(file), root, Default::default())
            .context(|| "cannot read the ignore rules")
    }
}

fn users_ignore_file(repo: &gix::Repository) -> Option<PathBuf> {
    let config = repo.config_snapshot();
    if config.string("core.excludesFile").is_none() {
        let config_home = directory_or("XDG_CONFIG_HOME", ".config")?;
        return Some(config_home.join("git/ignore"));
    }

    config
        .trusted_path("core.excludesFile")
        .ignore("expanding core.excludesFile")?
}

/// Like git, it goes on without an ignore file that it cannot read.
fn read_patterns(opened: io::Result<File>) -> Option<Vec<u8>> {
    let content = opened.and_then(|file| read_at_most(file, MAX_PATTERN_FILE));
    content.if_present().ignore("reading an ignore file")?
}
