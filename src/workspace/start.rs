//! Choosing a new workspace's branch, and the commit at which that branch starts.
//!
//! The options come first, then what an earlier workspace of the name left, then the defaults.

use std::path::Path;

use super::branch::{full_name, has_mark, short_name_if_text};
use super::git::{git, output};
use super::name::{Name, is_branch_name};
use super::record::{Base, WorkspaceRecord};
use super::workspaces::Workspaces;
use super::worktrees::admin_of;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::from_bytes;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::Repo;

/// The options that say where a workspace's branch starts.
pub struct BranchStart {
    /// The revision as the user wrote it. The default is the setting `base`, or else origin's
    /// default branch.
    pub base: Option<String>,
    /// The default is the workspace's name.
    pub branch: Option<String>,
    /// Whether origin is fetched first.
    pub fetches: bool,
}

/// A record with the branch and the base of the workspace that is to be at `path`.
pub(super) fn new_record(
    workspaces: &Workspaces,
    name: &Name,
    path: &Path,
    start: &BranchStart,
    remembered: Option<&WorkspaceRecord>,
) -> Result<WorkspaceRecord> {
    let repo = &workspaces.repo;
    let was_on = match admin_of(repo, path)? {
        Some(admin) => last_branch(repo, &admin),
        None => None,
    };
    let branch = start
        .branch
        .clone()
        .or(was_on)
        .or_else(|| remembered.map(|record| record.branch.clone()))
        .unwrap_or_else(|| name.to_string());
    if !is_branch_name(&branch) {
        let message = format!("`{branch}` is not a valid name for a branch");
        return Err(Error::usage(message).remedy("choose another with --branch"));
    }

    let remembered = remembered.and_then(|record| record.base.clone());
    let base = match (&start.base, remembered, &workspaces.settings.base) {
        (Some(written), ..) => Some(resolve_base(repo, written, "--base")?),
        (None, None, Some(written)) => Some(resolve_base(repo, written, "workspace.base")?),
        (None, remembered, _) => remembered,
    };
    Ok(WorkspaceRecord::new(path.into(), branch, base))
}

/// The short name of the branch in an admin dir's HEAD.
///
/// A damaged workspace may have no readable HEAD. Callers then go by its record or its name.
pub(super) fn last_branch(repo: &Repo, admin: &Path) -> Option<String> {
    let branch = repo
        .branch_at(admin)
        .ignore("reading the workspace's branch")?;
    short_name_if_text(&branch?)
}

/// Notes in `record` who made its branch, and from which default branch.
///
/// Call it before the branch is made.
pub(super) fn record_branch_origin(
    workspaces: &Workspaces,
    record: &mut WorkspaceRecord,
    earlier: Option<&WorkspaceRecord>,
) -> Result<()> {
    let repo = &workspaces.repo;
    let branch = full_name(record.branch.as_bytes());
    let is_new = repo.refs.get(&branch)?.is_none();

    match earlier {
        Some(earlier) if !is_new && earlier.branch == record.branch => {
            record.made_branch = earlier.made_branch;
            record.default_branch = earlier.default_branch.clone();
        }
        _ => {
            record.made_branch = is_new || has_mark(repo, &branch);
            record.default_branch = workspaces.default_branch()?;
        }
    }
    Ok(())
}

/// `place` is the option or the setting in which it was written.
pub(super) fn resolve_base(repo: &Repo, written: &str, place: &str) -> Result<Base> {
    let Ok(commit) = rev_parse(repo, "--quiet", &format!("{written}^{{commit}}")) else {
        let message = format!("{place} `{written}` names no commit");
        return Err(Error::usage(message).remedy("give a branch, a tag or a commit"));
    };

    // A revision need not be a ref. If git gives no name for it, the commit alone is the base.
    let reference = match rev_parse(repo, "--symbolic-full-name", written) {
        Ok(name) if name.starts_with(b"refs/") => Some(Bytes(name)),
        _ => None,
    };
    Ok(Base {
        reference,
        commit: from_bytes(&commit),
    })
}

fn rev_parse(repo: &Repo, option: &str, revision: &str) -> Result<Vec<u8>> {
    let mut git = git(repo)?;
    git.args([
        "rev-parse",
        "--verify",
        option,
        "--end-of-options",
        revision,
    ]);
    output(&mut git)
}

/// The revision at which the branch of `record` is made.
pub(super) fn start_point(workspaces: &Workspaces, record: &WorkspaceRecord) -> Result<String> {
    let Some(base) = &record.base else {
        return default_start_point(workspaces);
    };
    if let Some(reference) = &base.reference
        && let Some(current) = workspaces.repo.refs.id_of(reference)?
    {
        return Ok(format!("{current}^{{commit}}"));
    }
    Ok(base.commit.clone())
}

/// The default branch on origin, or else here. If none is configured, HEAD is the last resort.
fn default_start_point(workspaces: &Workspaces) -> Result<String> {
    let repo = &workspaces.repo;
    let configured = workspaces.settings.default_branch.as_deref();

    let mut tips = Vec::new();
    if let Some(branch) = workspaces.default_branch()? {
        for prefix in ["refs/remotes/origin/", "refs/heads/"] {
            tips.extend(repo.refs.id_of(&[prefix.as_bytes(), &branch].concat())?);
        }
    }
    if configured.is_none() {
        tips.extend(repo.refs.head_id(&repo.common)?);
    }

    match (tips.first(), configured) {
        (Some(tip), _) => Ok(tip.to_string()),
        (None, Some(branch)) => Err(Error::config(format!(
            "workspace.default_branch `{branch}` is no branch, here or on origin"
        ))),
        (None, None) => {
            let error = Error::repository("the repository has no commit to start from");
            Err(error.remedy("make a first commit"))
        }
    }
}
