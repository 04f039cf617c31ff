//! A repository, and one checkout of it.
//!
//! It relies on `discover`, which makes these values, to have checked the links between them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::git_file::{MAX_ONE_LINE_FILE, read_optional};
use super::open::open_git_dir;
use super::ref_value::RefTarget;
use super::refs::Refs;
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::from_bytes;

const BRANCH_PREFIX: &[u8] = b"refs/heads/";

/// The files that name the branch while a rebase or a bisection has detached HEAD, each with what
/// its content lacks of a full name.
const BRANCH_WHILE_DETACHED: [(&str, &[u8]); 3] = [
    ("rebase-merge/head-name", b""),
    ("rebase-apply/head-name", b""),
    ("BISECT_START", BRANCH_PREFIX),
];

/// Where a repository's main checkout is.
#[derive(Clone, Debug, PartialEq)]
pub enum Main {
    Checkout(PathBuf),
    Bare,
    /// Git keeps no way back from a separate git dir to its checkout, and none was found.
    Unknown,
}

/// What all checkouts of one repository share. Every path is absolute and resolved.
#[derive(Clone, Debug)]
pub struct Repo {
    pub common: PathBuf,
    pub main: Main,
    /// Whether the git dir has no index of its own. It may still back a Jujutsu checkout.
    pub bare: bool,
    pub refs: Refs,
    /// The main `.jj/repo`, when this was reached through a Jujutsu workspace.
    pub jj: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CheckoutKind {
    Main,
    Linked {
        admin: PathBuf,
    },
    /// A Jujutsu workspace without git metadata.
    Jj,
}

#[derive(Clone, Debug)]
pub struct Checkout {
    pub repo: Repo,
    pub root: PathBuf,
    pub kind: CheckoutKind,
}

/// The name of the worktree at `root`, which is that of its directory.
pub fn name_of(root: &Path) -> &OsStr {
    root.file_name().unwrap_or_default()
}

impl Checkout {
    /// Where this checkout's HEAD and index are.
    pub fn git_dir(&self) -> Option<&Path> {
        match &self.kind {
            CheckoutKind::Main => Some(&self.repo.common),
            CheckoutKind::Linked { admin } => Some(admin),
            CheckoutKind::Jj => None,
        }
    }

    /// Its name in `wtjail list`, in the log and in hints.
    pub fn name(&self) -> &OsStr {
        name_of(&self.root)
    }

    /// Its entry under `worktrees/` in the common dir, if it is a linked worktree.
    pub fn admin(&self) -> Option<&Path> {
        match &self.kind {
            CheckoutKind::Linked { admin } => Some(admin),
            CheckoutKind::Main | CheckoutKind::Jj => None,
        }
    }

    /// The name of its branch, without `refs/heads/`.
    pub fn short_branch(&self) -> Result<Option<String>> {
        match self.git_dir() {
            Some(git_dir) => self.repo.short_branch_at(git_dir),
            None => Ok(None),
        }
    }

    /// The files that tie a worktree to its repository.
    pub fn links(&self) -> Vec<PathBuf> {
        let dot_git = self.root.join(".git");
        let mut links = match &self.kind {
            CheckoutKind::Linked { admin } => {
                vec![dot_git, admin.join("commondir"), admin.join("gitdir")]
            }
            CheckoutKind::Main if dot_git.is_file() => vec![dot_git],
            CheckoutKind::Main | CheckoutKind::Jj => Vec::new(),
        };
        if self.repo.jj.is_some() && self.kind != CheckoutKind::Main {
            links.push(self.root.join(".jj/repo"));
        }
        links
    }
}

impl Repo {
    /// The main checkout, or the git dir itself where there is none.
    pub fn main_checkout(&self) -> &Path {
        match &self.main {
            Main::Checkout(root) => root,
            Main::Bare | Main::Unknown => &self.common,
        }
    }

    /// The branch that a checkout is on, or is in the middle of rebasing or bisecting.
    pub fn branch_at(&self, git_dir: &Path) -> Result<Option<Bytes>> {
        if let RefTarget::Symbolic(name) = self.refs.head(git_dir)?.target {
            return Ok(Some(name));
        }

        for (file, prefix) in BRANCH_WHILE_DETACHED {
            let Some(content) = read_optional(&git_dir.join(file), MAX_ONE_LINE_FILE)? else {
                continue;
            };
            let name = [prefix, content.trim_ascii()].concat();
            if name.starts_with(BRANCH_PREFIX) {
                return Ok(Some(Bytes(name)));
            }
        }
        Ok(None)
    }

    /// The branch that `branch_at` finds, without `refs/heads/`.
    pub fn short_branch_at(&self, git_dir: &Path) -> Result<Option<String>> {
        let Some(name) = self.branch_at(git_dir)? else {
            return Ok(None);
        };
        let short = name.strip_prefix(BRANCH_PREFIX).unwrap_or(&name);
        Ok(Some(from_bytes(short)))
    }

    /// The short name of the default branch: the configured one, or else origin's, or else the one
    /// that the main checkout is on.
    pub fn default_branch(&self, configured: Option<&str>) -> Result<Option<Bytes>> {
        if let Some(name) = configured {
            return Ok(Some(name.as_bytes().into()));
        }
        if let Some(short) = self.origin_head()? {
            return Ok(Some(short));
        }

        let Some(name) = self.branch_at(&self.common)? else {
            return Ok(None);
        };
        Ok(name.strip_prefix(BRANCH_PREFIX).map(Bytes::from))
    }

    /// The short name of the branch that `origin/HEAD` points to.
    pub fn origin_head(&self) -> Result<Option<Bytes>> {
        if let Some(origin_head) = self.refs.get(b"refs/remotes/origin/HEAD")?
            && let RefTarget::Symbolic(name) = origin_head.target
        {
            return Ok(name.strip_prefix(b"refs/remotes/origin/").map(Bytes::from));
        }
        Ok(None)
    }

    /// Opens the repository for its objects and settings.
    pub fn open(&self) -> Result<gix::Repository> {
        open_git_dir(&self.common)
    }
}
