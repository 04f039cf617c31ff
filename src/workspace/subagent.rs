//! A subagent's worktree. The agent itself would make it in the meta-root, where a jail cannot write.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::git::{WrittenWorktree, run_as_caller};
use super::included;
use super::name::Name;
use super::wait::{self, LONG_STEP};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, CheckoutKind};
use crate::spec::Spec;
use crate::status::inventory;
use crate::wording::warn;

const BRANCH_PREFIX: &str = "worktree-";

/// Whether the process that asks for the worktree is confined.
pub enum Asker<'a> {
    Jailed,
    /// It is not, and a jail that it needs gets this spec.
    Unconfined(&'a dyn Fn() -> Result<Spec>),
}

/// Makes it in `dir`, which is inside `parent`, on a new branch from that checkout's commit.
pub fn create(parent: &Checkout, dir: &Path, name: &str, asker: Asker<'_>) -> Result<PathBuf> {
    let name: Name = name
        .replace(['/', '.'], "-")
        .parse()
        .map_err(|why| Error::usage(format!("the worktree `{name}`: {why}")))?;
    let failed = || format!("cannot write in {}", show(dir));
    // Two of git's `worktree add` at once can trip over each other's half-made entries.
    let opened = fs::create_dir_all(dir)
        .and_then(|()| File::open(dir))
        .context(failed)?;
    let _exclusive = wait::lock(opened, "making a subagent's worktree", LONG_STEP, false)?;
    if !dir.join(".gitignore").exists() {
        fs::write(dir.join(".gitignore"), "*\n").context(failed)?;
    }
    let path = dir.canonicalize().context(failed)?.join(name.as_str());
    if parent.repo.has_worktree_at(&path) {
        return Ok(path);
    }
    let branch = format!("{BRANCH_PREFIX}{name}");
    let mut command = [
        "git",
        "worktree",
        "add",
        "--quiet",
        "--no-track",
        "-b",
        &branch,
    ]
    .map(OsStr::new)
    .to_vec();
    command.push(path.as_os_str());
    let added = match asker {
        Asker::Unconfined(spec) if parent.kind != CheckoutKind::Main => WrittenWorktree {
            root: &parent.root,
            spec: &spec()?,
        }
        .run(&command),
        _ => run_as_caller(&parent.root, &command[1..]),
    };
    added.map_err(|error| error.at(format_args!("cannot make the worktree {}", show(&path))))?;
    included::copy(&parent.repo, &path).unwrap_or_else(|error| warn(error.message));
    Ok(path)
}

/// Removes one that `create` made, with its branch, if it holds no work that its parent lacks. Call it only in a jail.
pub fn remove_if_unchanged(root: &Path) -> Result<bool> {
    let (Some(checkout), Some(dir), Some(name)) = (
        crate::discover::checkout_at(root)?,
        root.parent(),
        root.file_name(),
    ) else {
        return Ok(false);
    };
    let (branch, parent) = (
        format!("{BRANCH_PREFIX}{}", show(name)),
        crate::discover::find(dir)?,
    );
    if checkout.short_branch()?.as_ref() != Some(&branch)
        || !inventory(&checkout)?.uncommitted.is_empty()
    {
        return Ok(false);
    }
    let _exclusive = wait::lock(
        File::open(dir).context(|| format!("cannot read {}", show(dir)))?,
        "removing a subagent's worktree",
        LONG_STEP,
        false,
    )?;
    let branch = format!("refs/heads/{branch}");
    if run_as_caller(
        &parent.root,
        &["merge-base", "--is-ancestor", &branch, "HEAD"].map(OsStr::new),
    )
    .is_err()
    {
        return Ok(false);
    }
    run_as_caller(
        &parent.root,
        &["worktree".as_ref(), "remove".as_ref(), root.as_os_str()],
    )?;
    run_as_caller(&parent.root, &["update-ref", "-d", &branch].map(OsStr::new)).map(|()| true)
}
