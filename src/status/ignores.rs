//! Git's ignore rules. gix matches the patterns, but would wait for ever on a FIFO, so the files are read here.

use std::fs::File;
use std::io;
use std::path::Path;

use gix::bstr::ByteSlice;
use gix::glob::pattern::Case;
use gix::ignore::Search;
use gix::index::State;
use gix::index::entry::Flags;

use super::deep;
use crate::core::base::bytes::as_path;
use crate::core::base::files::{IfPresent, open_regular, read_at_most};
use crate::core::base::{Context, Ignore, Result};
use crate::env::directory_or;

/// Git passes over a larger one.
const MAX_PATTERN_FILE: u64 = 100 << 20;

pub struct Ignores<'a> {
    root: &'a Path,
    repo: &'a gix::Repository,
    index: &'a State,
    case: Case,
    /// The user's list, the repository's, and then one for each of `levels`.
    search: Search,
    /// The directories that lead to the path last asked about, from the root down.
    levels: Vec<Level>,
    /// Whether the index stands in for every missing ignore file, and not only for those of a sparse checkout.
    pub remembers_deleted: bool,
}

struct Level {
    /// It ends in a slash, unless it is the root.
    prefix: Vec<u8>,
    is_ignored: bool,
}

impl<'a> Ignores<'a> {
    pub fn new(root: &'a Path, repo: &'a gix::Repository, index: &'a State) -> Result<Self> {
        let config = repo.config_snapshot();
        let case = if config.boolean("core.ignoreCase") == Some(true) {
            Case::Fold
        } else {
            Case::Sensitive
        };
        let users = match config.string("core.excludesFile") {
            Some(_) => config
                .trusted_path("core.excludesFile")
                .ignore("expanding core.excludesFile")
                .flatten(),
            None => directory_or("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("git/ignore")),
        };
        let mut ignores = Self {
            root,
            repo,
            index,
            case,
            search: Search::default(),
            levels: Vec::new(),
            remembers_deleted: false,
        };
        for file in users
            .into_iter()
            .chain([repo.common_dir().join("info/exclude")])
        {
            ignores.add(
                b".gitignore",
                &patterns(open_regular(&root.join(file))).unwrap_or_default(),
            )?;
        }
        Ok(ignores)
    }

    pub fn covers(&mut self, path: &[u8], is_dir: bool) -> Result<bool> {
        while self
            .levels
            .pop_if(|level| !path.starts_with(&level.prefix))
            .is_some()
        {
            self.search.patterns.pop();
        }
        let ends = std::iter::once(0).chain(path.find_iter("/").map(|slash| slash + 1));
        for end in ends.skip(self.levels.len()) {
            self.enter(&path[..end])?;
        }
        Ok(self.matches(path, is_dir))
    }

    fn matches(&self, path: &[u8], is_dir: bool) -> bool {
        let found =
            self.search
                .pattern_matching_relative_path(path.as_bstr(), Some(is_dir), self.case);
        self.levels.last().is_some_and(|level| level.is_ignored)
            || found.is_some_and(|found| !found.pattern.is_negative())
    }

    fn enter(&mut self, prefix: &[u8]) -> Result<()> {
        let is_ignored = prefix
            .strip_suffix(b"/")
            .is_some_and(|dir| self.matches(dir, true));
        let file = [prefix, b".gitignore"].concat();
        let content = patterns(deep::open_file(&self.root.join(as_path(&file))))
            .or_else(|| self.left_out(&file));
        self.add(&file, &content.unwrap_or_default())?;
        self.levels.push(Level {
            prefix: prefix.to_vec(),
            is_ignored,
        });
        Ok(())
    }

    /// The content of a file that a sparse checkout leaves out.
    fn left_out(&self, file: &[u8]) -> Option<Vec<u8>> {
        let entry = self
            .index
            .entry_by_path(file.as_bstr())
            .filter(|at| self.remembers_deleted || at.flags.contains(Flags::SKIP_WORKTREE))?;
        Some(
            self.repo
                .find_blob(entry.id)
                .ignore("reading an ignore file from the index")?
                .take_data(),
        )
    }

    fn add(&mut self, file: &[u8], content: &[u8]) -> Result<()> {
        self.search
            .add_patterns_buffer(
                content,
                as_path(file),
                Some(Path::new("")),
                Default::default(),
            )
            .context(|| "cannot read the ignore rules")
    }
}

/// Like git, it goes on without a file that it cannot read.
fn patterns(opened: io::Result<File>) -> Option<Vec<u8>> {
    opened
        .and_then(|file| read_at_most(file, MAX_PATTERN_FILE))
        .if_present()
        .ignore("reading an ignore file")?
}
