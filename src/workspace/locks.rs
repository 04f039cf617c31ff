//! The locks that keep two wtjails from changing the same thing at once.
//!
//! Each one locks a directory, and is held until the returned file is dropped.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use super::name::Name;
use super::notes::Notes;
use super::wait::{self, LONG_STEP, SHORT_STEP};
use crate::core::base::files::digest;
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::repo::Repo;
use crate::core::store::{StateDir, open_directory};

/// It allows for a queue of landings, each with its check.
const LANDING_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// The lock for making or removing the workspace `name`.
pub(super) fn workspace(repo: &Repo, name: &Name, notes: Notes) -> Result<File> {
    // Names share a fixed set of locks. Nobody could wait for a lock that is removed together
    // with its workspace.
    let dir = format!("locks/{}", &digest(name.as_str().as_bytes())[..2]);
    let activity = format!("making or removing {name}, or a workspace that shares its lock");
    in_state_dir(repo, &dir, &activity, LONG_STEP, notes)
}

/// The lock for changing the repository's git config.
pub(super) fn config(repo: &Repo, notes: Notes) -> Result<File> {
    in_state_dir(
        repo,
        "locks/config",
        "changing git's config",
        SHORT_STEP,
        notes,
    )
}

/// The lock for landing any branch of the repository.
pub(super) fn landing(repo: &Repo, notes: Notes) -> Result<File> {
    in_state_dir(repo, "locks/land", "landing", LANDING_TIMEOUT, notes)
}

/// The lock for adding a worktree below `dir`, which holds the directories of all projects.
///
/// Two repositories must not both take one project name, and two `git worktree add` commands at
/// once can trip over each other.
pub(super) fn adding(dir: &Path, notes: Notes) -> Result<File> {
    let failed = || format!("cannot make {}", show(dir));
    fs::create_dir_all(dir).context(failed)?;
    let opened = open_directory(dir).context(failed)?;

    let activity = format!("adding a worktree in {}", show(dir));
    wait::lock(opened, &activity, SHORT_STEP, notes)
}

fn in_state_dir(
    repo: &Repo,
    dir: &str,
    activity: &str,
    timeout: Duration,
    notes: Notes,
) -> Result<File> {
    let opened = StateDir::of(&repo.common)
        .open_dir(dir)
        .context(|| format!("cannot write in {}", show(&repo.common)))?;
    wait::lock(opened, activity, timeout, notes)
}
