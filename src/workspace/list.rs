//! Every worktree of a repository, at a glance.

use std::path::PathBuf;

use serde::Serialize;

use super::{Workspaces, changes};
use crate::model::Changes;
use crate::model::text::show;
use crate::repo::{Repo, jj};
use crate::state::{StateDir, runs};

#[derive(Serialize)]
pub struct Listed {
    pub name: String,
    pub path: String,
    pub branch: Option<String>,
    /// Whether it is a valid working tree.
    pub exists: bool,
    pub running: bool,
    /// `None` when they cannot be read.
    pub changes: Option<Changes>,
}

pub(super) fn roots(repo: &Repo) -> Vec<PathBuf> {
    let of_jj = repo.jj.iter().flat_map(|jj| jj::workspace_roots(jj)).filter(|root| root != repo.meta_root());
    let mut roots: Vec<_> = repo.worktrees().into_iter().map(|worktree| worktree.root).chain(of_jj).collect();
    roots.sort();
    roots.dedup();
    roots
}

pub fn list(workspaces: &Workspaces) -> Vec<Listed> {
    let repo = &workspaces.repo;
    let (running, worktrees) = (runs::running(&StateDir::of(&repo.common)), repo.worktrees());
    let describe = |root: PathBuf| {
        let checkout = workspaces.checkout_at(&root);
        let branch = worktrees
            .iter()
            .find(|worktree| worktree.root == root)
            .and_then(|worktree| repo.short_branch_at(&worktree.admin).ok()?);
        Listed {
            name: show(root.file_name().unwrap_or_default()),
            path: show(&root),
            branch,
            exists: checkout.is_some(),
            running: running.iter().any(|run| run.root.as_path() == root),
            changes: checkout.and_then(|checkout| changes(&checkout, workspaces.settings.default_branch.clone()).ok()),
        }
    };
    roots(repo).into_iter().map(describe).collect()
}
