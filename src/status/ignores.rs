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

    Ignores::new(&checkout.root, &repo, Box::new(|_| None))?.covers(of_path(path), kind)
}

/// Gives the content that is to count for an ignore file which is not in the working tree.
type MissingFile<'a> = Box<dyn Fn(&[u8]) -> Option<Vec<u8>> + 'a>;

pub struct Ignores<'a> {
    root: &'a Path,
    read_missing: MissingFile<'a>,
    case: Case,
    /// The user's patterns, the repository's, and then one list for each of `entered`.
    search: Search,
    /// The directories that lead to the path that was last asked about, from the root down.
    entered: Vec<IgnoreScope>,
}

struct IgnoreScope {
    /// Its path from the root. It ends in a slash, unless it is the root.
    prefix: Vec<u8>,
    is_ignored: bool,
}

impl<'a> Ignores<'a> {
    /// The rules as git applies them. The index stands in for the files that a sparse checkout
    /// leaves out.
    pub fn as_git(root: &'a Path, repo: &'a gix::Repository, index: &'a State) -> Result<Self> {
        let read_missing = |file: &[u8]| {
            let entry = index.entry_by_path(file.as_bstr())?;
            if !entry.flags.contains(Flags::SKIP_WORKTREE) {
                return None;
            }
            let blob = repo.find_blob(entry.id);
            Some(blob.ignore("reading a staged ignore file")?.take_data())
        };
        Self::new(root, repo, Box::new(read_missing))
    }

    pub fn new(
        root: &'a Path,
        repo: &gix::Repository,
        read_missing: MissingFile<'a>,
    ) -> Result<Self> {
        let mut ignores = Self {
            root,
            read_missing,
            case: case_of(repo),
            search: Search::default(),
            entered: Vec::new(),
        };

        if let Some(file) = users_file(repo, "core.excludesFile", "git/ignore") {
            ignores.add_for_whole_tree(&file)?;
        }
        ignores.add_for_whole_tree(&repo.common_dir().join("info/exclude"))?;
        Ok(ignores)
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
        let patterns = on_disk.or_else(|| (self.read_missing)(&file));
        self.add(&file, &patterns.unwrap_or_default())?;

        self.entered.push(IgnoreScope {
            prefix: prefix.to_vec(),
            is_ignored,
        });
        Ok(())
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

pub fn case_of(repo: &gix::Repository) -> Case {
    match repo.config_snapshot().boolean("core.ignoreCase") {
        Some(true) => Case::Fold,
        _ => Case::Sensitive,
    }
}

/// The file that the setting `key` names, or else `default` in the user's config directory.
pub fn users_file(repo: &gix::Repository, key: &'static str, default: &str) -> Option<PathBuf> {
    let config = repo.config_snapshot();
    if config.string(key).is_none() {
        let config_home = directory_or("XDG_CONFIG_HOME", ".config")?;
        return Some(config_home.join(default));
    }
    config.trusted_path(key).ignore("expanding a path")?
}

/// Like git, it goes on without an ignore file that it cannot read.
fn read_patterns(opened: io::Result<File>) -> Option<Vec<u8>> {
    let content = opened.and_then(|file| read_at_most(file, MAX_PATTERN_FILE));
    content.if_present().ignore("reading an ignore file")?
}
