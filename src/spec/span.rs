//! The worktrees of a jail that spans several repositories.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::core::base::bytes::Bytes;

/// It applies only to a jail in one of these worktrees. A subagent or a set-up command that is
/// given the same spec for a worktree of its own gets none of the others.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    pub worktrees: Vec<SpannedWorktree>,
    /// The folder that holds them, if the jail may write there too.
    pub folder: Option<Bytes>,
}

/// One worktree, with the settings that hold for its repository alone.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct SpannedWorktree {
    pub root: Bytes,
    pub default_branch: Option<String>,
    pub allowed_refs: Vec<String>,
    pub workspace_shares: Vec<String>,
}

impl Span {
    pub fn is_empty(&self) -> bool {
        self.worktrees.is_empty()
    }

    pub fn has(&self, root: &Path) -> bool {
        self.roots().any(|spanned| spanned == root)
    }

    /// The other worktrees of a jail in the worktree at `root`.
    pub fn beside<'a>(&'a self, root: &'a Path) -> impl Iterator<Item = &'a Path> {
        let applies = self.has(root);
        self.roots().filter(move |other| applies && *other != root)
    }

    /// The folder of a jail in the worktree at `root`.
    pub fn folder_of(&self, root: &Path) -> Option<&Path> {
        let folder = self.folder.as_ref().filter(|_| self.has(root));
        folder.map(Bytes::as_path)
    }

    /// The innermost worktree that is `root` or holds it.
    pub fn around(&self, root: &Path) -> Option<&SpannedWorktree> {
        let holding = self.worktrees.iter();
        holding
            .filter(|worktree| root.starts_with(worktree.root.as_path()))
            .max_by_key(|worktree| worktree.root.len())
    }

    fn roots(&self) -> impl Iterator<Item = &Path> {
        let worktrees = self.worktrees.iter();
        worktrees.map(|worktree| worktree.root.as_path())
    }
}
