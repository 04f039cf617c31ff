//! A workspace's branch: making it, knowing where it lands, and deleting it if wtjail made it.
//!
//! A branch counts as wtjail's only if both the workspace's record and the branch's reflog say so.

use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::git::{GitSession, git, output, output_within};
use super::locks;
use super::name::Name;
use super::record::WorkspaceRecord;
use super::wait::SHORT_STEP;
use super::workspaces::Workspaces;
use super::worktrees::{damaged_checkout, linked_roots, valid_checkout};
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::text::from_bytes;
use crate::core::base::{Ignore, Result};
use crate::core::repo::{Checkout, Repo, read_config};

/// The first reflog entry of a branch that wtjail made. Unlike the record, it is deleted together
/// with the branch, so a later branch of the same name does not have it.
const MARK: &str = "branch: Created by wtjail";
const HEADS: &[u8] = b"refs/heads/";

/// What became of the branch of a workspace that was removed.
#[derive(Debug, PartialEq)]
pub(super) enum BranchFate {
    Deleted,
    /// It stays, for this reason.
    Kept(&'static str),
}

impl BranchFate {
    pub const NOT_MADE: Self = Self::Kept("nothing shows that wtjail made it");
}

pub(super) fn full_name(short: &[u8]) -> Bytes {
    Bytes([HEADS, short].concat())
}

pub(super) fn short_name(full: &[u8]) -> String {
    let short = full
        .strip_prefix(HEADS)
        .or(full.strip_prefix(b"refs/remotes/"));
    from_bytes(short.unwrap_or(full))
}

/// The short name as a record can store it. Returns `None` unless it is a branch named in UTF-8.
pub(super) fn short_name_if_text(full: &[u8]) -> Option<String> {
    let short = full.strip_prefix(HEADS)?;
    String::from_utf8(short.to_vec()).ok()
}

/// Makes the branch at the revision `start`. It fails if the branch exists.
pub(super) fn make_branch(repo: &Repo, short: &str, start: &str) -> Result<()> {
    let name = format!("refs/heads/{short}");
    let mut update = git(repo)?;
    update.args(["update-ref", "--create-reflog", "-m", MARK]);
    update.args([&name, start, ""]);
    output(&mut update)?;
    Ok(())
}

/// Takes back `make_branch`.
pub(super) fn delete_new_branch(repo: &Repo, short: &str) -> Result<()> {
    let name = format!("refs/heads/{short}");
    output(git(repo)?.args(["update-ref", "-d", &name]))?;
    Ok(())
}

/// Whether the branch's reflog shows that wtjail made it. An unreadable one shows nothing, and the
/// branch is then kept.
pub(super) fn has_mark(repo: &Repo, branch: &Bytes) -> bool {
    let Some(log) = repo.refs.log(branch).ignore("reading a branch's reflog") else {
        return false;
    };
    log.first()
        .is_some_and(|first| *first.message == *MARK.as_bytes())
}

/// Whether wtjail made `branch` for the workspace at `root`. Ask before the workspace is removed.
pub(super) fn made_branch(workspaces: &Workspaces, root: &Path, branch: &Bytes) -> Result<bool> {
    let Some(name) = workspaces.name_at(root) else {
        return Ok(false);
    };
    let Some(record) = WorkspaceRecord::read(&workspaces.repo, &name)? else {
        return Ok(false);
    };
    let is_recorded = record.made_branch && full_name(record.branch.as_bytes()) == *branch;
    Ok(is_recorded && has_mark(&workspaces.repo, branch))
}

/// The full name of the local branch that a worktree lands on. That branch need not exist.
///
/// `default_branch` is the one in the settings.
pub(super) fn target_of(
    checkout: &Checkout,
    default_branch: Option<&str>,
) -> Result<Option<Bytes>> {
    if let Some(record) = WorkspaceRecord::of(checkout)? {
        if let Some(short) = base_branch(&record).filter(|_| !goes_on_from_own_name(&record)) {
            return Ok(Some(full_name(short)));
        }
        if let Some(short) = &record.default_branch {
            return Ok(Some(full_name(short)));
        }
    }
    let default = checkout.repo.default_branch(default_branch)?;
    Ok(default.map(|short| full_name(&short)))
}

/// Whether the workspace took up a branch of its own name, such as `origin/NAME`. That is then part
/// of its work, and nothing to land on.
pub(super) fn goes_on_from_own_name(record: &WorkspaceRecord) -> bool {
    base_branch(record) == Some(record.branch.as_bytes())
}

fn base_branch(record: &WorkspaceRecord) -> Option<&[u8]> {
    branch_named_by(record.base.as_ref()?.reference.as_ref()?)
}

/// `main` for both `refs/heads/main` and `refs/remotes/origin/main`.
fn branch_named_by(reference: &[u8]) -> Option<&[u8]> {
    if let Some(short) = reference.strip_prefix(HEADS) {
        return Some(short);
    }
    let (_remote, short) = reference
        .strip_prefix(b"refs/remotes/")?
        .split_once_str("/")?;
    Some(short)
}

/// The git dirs of the checkouts that are on `branch`.
pub(super) fn git_dirs_on(repo: &Repo, branch: &Bytes) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if !repo.bare && repo.branch_at(&repo.common)?.as_ref() == Some(branch) {
        found.push(repo.common.clone());
    }
    for admin in repo.admin_dirs()? {
        if repo.branch_of_worktree(&admin)?.as_ref() == Some(branch) {
            found.push(admin);
        }
    }
    Ok(found)
}

/// Deletes the branch that wtjail made for the removed workspace `name`, if it is still at `tip`.
pub(super) fn delete_branch(
    workspaces: &Workspaces,
    name: &Name,
    branch: &Bytes,
    tip: ObjectId,
) -> Result<BranchFate> {
    let repo = &workspaces.repo;
    if let Some(current) = repo.refs.id_of(branch)? {
        if current != tip {
            return Ok(BranchFate::Kept("it has moved since"));
        }
        if let Some(reason) = reason_to_keep(workspaces, branch)? {
            return Ok(BranchFate::Kept(reason));
        }

        let mut delete = git(repo)?;
        delete.args(["update-ref", "-d"]);
        delete.arg(as_path(branch)).arg(tip.to_string());
        output_within(&mut delete, SHORT_STEP, GitSession::Detached)?;
    }

    forget_settings(workspaces, &short_name(branch)).ignore("removing a branch's settings");
    WorkspaceRecord::forget(repo, name)?;
    Ok(BranchFate::Deleted)
}

/// Says so if another checkout is on `branch`, or may have to land on it.
fn reason_to_keep(workspaces: &Workspaces, branch: &Bytes) -> Result<Option<&'static str>> {
    let repo = &workspaces.repo;
    if !git_dirs_on(repo, branch)?.is_empty() {
        return Ok(Some("it is checked out"));
    }

    let mut doubt = None;
    for root in linked_roots(repo)? {
        // A damaged workspace can be restored, and its record still says where it lands.
        let other = valid_checkout(repo, &root).unwrap_or_else(|| damaged_checkout(repo, &root));
        match target_of(&other, workspaces.settings.default_branch.as_deref())
            .ignore("finding where a worktree lands")
        {
            Some(Some(target)) if target == *branch => {
                return Ok(Some("another workspace was made from it"));
            }
            Some(_) => {}
            None => doubt = Some("another workspace may have been made from it"),
        }
    }
    Ok(doubt)
}

/// Removes the branch's section from git's config, as `git branch -d` does.
fn forget_settings(workspaces: &Workspaces, short: &str) -> Result<()> {
    let repo = &workspaces.repo;
    let config = read_config(&repo.common.join("config"))?;
    if config.section("branch", Some(short.into())).is_err() {
        return Ok(());
    }

    let _exclusive = locks::config(repo, workspaces.notes)?;
    let mut remove = git(repo)?;
    remove.args(["config", "--local", "--remove-section"]);
    remove.arg(format!("branch.{short}"));
    output_within(&mut remove, SHORT_STEP, GitSession::Detached)?;
    Ok(())
}
