//! Setting up a new worktree: git's `post-checkout` hook, and then the `post_create` commands.
//!
//! Each of them runs in a jail, because it can run the project's own code.

use std::io::{IsTerminal, stderr};

use super::git::WrittenWorktree;
use super::workspaces::Workspaces;
use crate::core::base::Result;
use crate::core::repo::{Checkout, Repo};
use crate::spec::Spec;

pub(super) fn run_set_up(workspaces: &Workspaces, checkout: &Checkout, spec: &Spec) -> Result<()> {
    let worktree = WrittenWorktree {
        root: &checkout.root,
        spec,
    };
    if may_have_checkout_hook(&workspaces.repo)? {
        run_checkout_hook(&workspaces.repo, checkout, &worktree)?;
    }

    for command in workspaces.settings.post_create.iter().flatten() {
        if stderr().is_terminal() {
            workspaces.notes.print(format!("running {command}"));
        }
        worktree
            .run(&["sh", "-c", command])
            .map_err(|error| error.at(format!("post_create `{command}` failed")))?;
    }
    Ok(())
}

/// Only a git in the worktree can tell for sure, since `includeIf` can differ between worktrees.
fn may_have_checkout_hook(repo: &Repo) -> Result<bool> {
    let opened = repo.open()?;
    let config = opened.config_snapshot();
    let has_section = ["hook", "includeIf"]
        .iter()
        .any(|name| config.plumbing().sections_by_name(name).is_some());

    Ok(config.string("core.hooksPath").is_some()
        || has_section
        || repo.common.join("hooks/post-checkout").exists())
}

/// Runs the hook with the arguments that `git worktree add` gives it.
fn run_checkout_hook(
    repo: &Repo,
    checkout: &Checkout,
    worktree: &WrittenWorktree<'_>,
) -> Result<()> {
    let no_commit = repo.refs.hash.null();
    let head = match checkout.git_dir() {
        Some(git_dir) => repo.refs.head_id(git_dir)?,
        None => None,
    };
    let old = no_commit.to_string();
    let new = head.unwrap_or(no_commit).to_string();

    let mut command = vec!["git", "hook", "run", "--ignore-missing", "post-checkout"];
    command.extend(["--", &old, &new, "1"]);
    worktree
        .run(&command)
        .map_err(|error| error.at("the post-checkout hook failed"))
}
