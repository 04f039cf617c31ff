//! The project's own commands for a worktree: git's `post-checkout` hook and `post_create` when it
//! is made, and `pre_remove` when it goes.
//!
//! Each of them runs in a jail, because it can run the project's own code.

use std::io::{IsTerminal, stderr};
use std::path::Path;

use super::git::WrittenWorktree;
use super::workspaces::Workspaces;
use crate::core::base::Result;
use crate::core::repo::{Checkout, Repo};
use crate::report::RunKind;
use crate::spec::Spec;

pub(super) fn run_set_up(workspaces: &Workspaces, checkout: &Checkout, spec: &Spec) -> Result<()> {
    let worktree = WrittenWorktree {
        root: &checkout.root,
        spec,
        kind: RunKind::Setup,
    };
    if may_have_checkout_hook(&workspaces.repo)? {
        run_checkout_hook(&workspaces.repo, checkout, &worktree)?;
    }
    let commands = workspaces.settings.post_create.iter().flatten();
    run_commands(workspaces, &worktree, "post_create", commands)
}

/// Runs `pre_remove` in the worktree at `root`, whose work is safe by now.
pub(super) fn run_teardown(workspaces: &Workspaces, root: &Path, spec: &Spec) -> Result<()> {
    let mut spec = spec.clone();
    spec.checkpoints = None;
    let worktree = WrittenWorktree {
        root,
        spec: &spec,
        kind: RunKind::Teardown,
    };
    let commands = workspaces.settings.pre_remove.iter().flatten();
    run_commands(workspaces, &worktree, "pre_remove", commands)
}

/// Runs the shell commands of the setting `key`, up to the first that fails.
pub(super) fn run_commands<'a>(
    workspaces: &Workspaces,
    worktree: &WrittenWorktree<'_>,
    key: &str,
    commands: impl IntoIterator<Item = &'a String>,
) -> Result<()> {
    for command in commands {
        if stderr().is_terminal() {
            workspaces.notes.print(format!("running {command}"));
        }
        worktree
            .run(&["sh", "-c", command])
            .map_err(|error| error.at(format!("{key} `{command}` failed")))?;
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
