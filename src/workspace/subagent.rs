//! A subagent's worktree, which is made inside the worktree of the agent that starts it.
//!
//! The agent itself would make it in the main checkout, where a jail cannot write.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::copy::Copier;
use super::git::{WrittenWorktree, run_as_caller};
use super::name::Name;
use super::notes::Notes;
use super::wait::{self, LONG_STEP};
use super::{included, venv};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, CheckoutKind, name_of};
use crate::core::store::open_directory;
use crate::discover;
use crate::report::RunKind;
use crate::spec::Spec;
use crate::status::inventory;
use crate::wording::warn;

const BRANCH_PREFIX: &str = "worktree-";

/// Whether the process that asks for the worktree is confined.
pub enum WorktreeRequester<'a> {
    Jailed,
    /// The function gives the spec of the jail that git is run in, if it needs one.
    Unconfined(&'a dyn Fn() -> Result<Spec>),
}

/// Makes the worktree in `dir`, which is inside `parent`, on a new branch from the parent's commit.
pub fn create(
    parent: &Checkout,
    dir: &Path,
    name: &str,
    requester: WorktreeRequester<'_>,
) -> Result<PathBuf> {
    let name: Name = name
        .replace(['/', '.'], "-")
        .parse()
        .map_err(|why| Error::usage(format!("the worktree `{name}`: {why}")))?;

    let failed = || format!("cannot write in {}", show(dir));
    fs::create_dir_all(dir).context(failed)?;
    let opened = open_directory(dir).context(failed)?;
    let _exclusive = lock(opened, "making a subagent's worktree")?;

    let ignore_file = dir.join(".gitignore");
    if !ignore_file.exists() {
        fs::write(ignore_file, "*\n").context(failed)?;
    }

    let path = dir.canonicalize().context(failed)?.join(name.as_str());
    if parent.repo.has_worktree_at(&path) {
        return Ok(path);
    }
    add_worktree(parent, &path, &name, requester)?;

    if let Err(error) = copy_included(&path) {
        warn(error.message);
    }
    Ok(path)
}

fn copy_included(root: &Path) -> Result<()> {
    let checkout = discover::find(root)?;
    let mut copier = Copier::default();
    included::copy(&checkout.repo, &checkout, &mut copier)?;
    venv::relocate(&copier.environments, checkout.repo.main_checkout(), root)
}

/// Two `git worktree` commands at once can trip over each other's half-made admin dirs.
fn lock(dir: File, activity: &str) -> Result<File> {
    wait::lock(dir, activity, LONG_STEP, Notes::Shown)
}

fn add_worktree(
    parent: &Checkout,
    path: &Path,
    name: &Name,
    requester: WorktreeRequester<'_>,
) -> Result<()> {
    let branch = format!("{BRANCH_PREFIX}{name}");
    let mut command = ["git", "worktree", "add", "--quiet", "--no-track"]
        .map(OsStr::new)
        .to_vec();
    command.extend([OsStr::new("-b"), OsStr::new(&branch), path.as_os_str()]);

    let added = match requester {
        // A jail may have written the git settings of any checkout but the main one.
        WorktreeRequester::Unconfined(spec) if parent.kind != CheckoutKind::Main => {
            let worktree = WrittenWorktree {
                root: &parent.root,
                spec: &spec()?,
                kind: RunKind::Setup,
            };
            worktree.run(&command)
        }
        _ => run_as_caller(&parent.root, &command[1..]),
    };
    added.map_err(|error| error.at(format!("cannot make the worktree {}", show(path))))
}

/// Removes a worktree that `create` made, and its branch, unless it has work that its parent lacks.
///
/// Returns whether it was removed. Call it only in a jail.
pub fn remove_if_unchanged(root: &Path) -> Result<bool> {
    let Some(checkout) = discover::checkout_at(root)? else {
        return Ok(false);
    };
    let Some(dir) = root.parent() else {
        return Ok(false);
    };
    let parent = discover::find(dir)?;

    let short_branch = format!("{BRANCH_PREFIX}{}", show(name_of(root)));
    if checkout.short_branch()?.as_ref() != Some(&short_branch) {
        return Ok(false);
    }
    if !inventory(&checkout)?.uncommitted.is_empty() {
        return Ok(false);
    }

    let opened = open_directory(dir).context(|| format!("cannot read {}", show(dir)))?;
    let _exclusive = lock(opened, "removing a subagent's worktree")?;

    // Git fails if the branch has commits of its own, and also if it cannot tell.
    let branch = format!("refs/heads/{short_branch}");
    let is_ancestor = ["merge-base", "--is-ancestor", &branch, "HEAD"];
    if run_as_caller(&parent.root, &is_ancestor).is_err() {
        return Ok(false);
    }

    let remove = [
        OsStr::new("worktree"),
        OsStr::new("remove"),
        root.as_os_str(),
    ];
    run_as_caller(&parent.root, &remove)?;
    run_as_caller(&parent.root, &["update-ref", "-d", &branch])?;
    Ok(true)
}
