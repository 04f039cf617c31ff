//! Every worktree of a repository, at a glance.

use std::path::PathBuf;

use serde::Serialize;

use super::changes::changes;
use super::workspaces::Workspaces;
use crate::model::text::show;
use crate::model::{Changes, Ignore, Result};
use crate::state::StateDir;
use crate::state::runs::Jails;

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

pub fn list(workspaces: &Workspaces) -> Result<Vec<Listed>> {
    let repo = &workspaces.repo;
    let (jails, worktrees) = (Jails::read(&StateDir::of(&repo.common))?, repo.worktrees()?);
    if let Some(doubt) = jails.doubt() {
        workspaces.note(format!("{}, so a jail may be running in a workspace that is listed as idle", doubt.message));
    }
    let describe = |root: PathBuf| {
        let checkout = workspaces.checkout_at(&root);
        let branch = worktrees
            .iter()
            .find(|worktree| worktree.root == root)
            .and_then(|worktree| repo.short_branch_at(&worktree.admin).ignore("reading a branch")?);
        Listed {
            name: show(root.file_name().unwrap_or_default()),
            path: show(&root),
            branch,
            exists: checkout.is_some(),
            running: jails.running.iter().any(|jail| jail.run.root.as_path() == root),
            changes: checkout.and_then(|checkout| {
                changes(&checkout, workspaces.settings.default_branch.clone()).ignore("reading changes")
            }),
        }
    };
    Ok(workspaces.roots()?.into_iter().map(describe).collect())
}
