//! A repository, and one checkout of it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::open::open_git_dir;
use super::ref_value::RefTarget;
use super::refs::Refs;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::read_if_present;
use crate::core::base::text::{from_bytes, show};
use crate::core::base::{Context, Result};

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

    pub fn admin(&self) -> Option<&Path> {
        self.git_dir().filter(|_| self.kind != CheckoutKind::Main)
    }

    /// The name of its branch, as people write it.
    pub fn short_branch(&self) -> Result<Option<String>> {
        self.git_dir()
            .map_or(Ok(None), |git_dir| self.repo.short_branch_at(git_dir))
    }

    /// The files that tie a worktree to its repository.
    pub fn links(&self) -> Vec<PathBuf> {
        let mut links = Vec::new();
        if let Some(admin) = self.admin() {
            links.extend([
                self.root.join(".git"),
                admin.join("commondir"),
                admin.join("gitdir"),
            ]);
        } else if self.kind == CheckoutKind::Main && self.root.join(".git").is_file() {
            links.push(self.root.join(".git"));
        }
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
        let places = [
            ("rebase-merge/head-name", ""),
            ("rebase-apply/head-name", ""),
            ("BISECT_START", "refs/heads/"),
        ];
        for (file, prefix) in places {
            let path = git_dir.join(file);
            let content = read_if_present(&path, 1 << 20)
                .context(|| format!("cannot read {}", show(&path)))?;
            let name = content.map(|content| [prefix.as_bytes(), content.trim_ascii()].concat());
            if let Some(name) = name.filter(|name| name.starts_with(b"refs/heads/")) {
                return Ok(Some(Bytes(name)));
            }
        }
        Ok(None)
    }

    /// The same branch, as people write it.
    pub fn short_branch_at(&self, git_dir: &Path) -> Result<Option<String>> {
        Ok(self
            .branch_at(git_dir)?
            .map(|name| from_bytes(name.strip_prefix(b"refs/heads/").unwrap_or(&name))))
    }

    /// The short name of the default branch: the configured one, else origin's, else the meta-root's.
    pub fn default_branch(&self, configured: Option<&str>) -> Result<Option<Bytes>> {
        if let Some(name) = configured {
            return Ok(Some(name.as_bytes().into()));
        }
        if let Some(RefTarget::Symbolic(name)) = self
            .refs
            .get(b"refs/remotes/origin/HEAD")?
            .map(|value| value.target)
            && let Some(short) = name.strip_prefix(b"refs/remotes/origin/")
        {
            return Ok(Some(short.into()));
        }
        Ok(self
            .branch_at(&self.common)?
            .and_then(|name| name.strip_prefix(b"refs/heads/").map(Bytes::from)))
    }

    /// Opens the repository for its objects and settings.
    pub fn open(&self) -> Result<gix::Repository> {
        open_git_dir(&self.common)
    }
}
