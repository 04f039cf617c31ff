//! The steps of a landing, in order. All of them run under the repository's landing lock.

use std::fs::File;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::advance::{Advance, Mover};
use super::check::{LandingCheck, clear_checks};
use super::commit::{Proposal, Proposed, Style};
use super::not_landed::{NotLanded, some_of};
use super::records::{CommitId, LandingFile, staging_dir};
use crate::core::base::bytes::Bytes;
use crate::core::base::files::remove_tree;
use crate::core::base::text::show;
use crate::core::base::{Ignore, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::{Checkout, Repo};
use crate::core::store::StateDir;
use crate::spec::Retention;
use crate::status::Commits;
use crate::wording::{shell_word, warn};
use crate::workspace::branch::{BranchFate, delete_branch, made_branch, short_name, target_of};
use crate::workspace::loss::{Loss, losses};
use crate::workspace::merge_settings::MergeSettings;
use crate::workspace::position::{Outlook, Position};
use crate::workspace::remove::{Caution, Removal, jail_under, remove};
use crate::workspace::workspaces::Workspaces;
use crate::workspace::worktrees::{admin_of, branch_of, valid_checkout};
use crate::workspace::{locks, probe};

/// How often the merge is made before giving up on branches that keep moving.
const MAX_TRIES: usize = 20;

/// What the operator asked for.
pub struct Landing<'a> {
    pub name: &'a str,
    pub style: Style,
    pub message: Option<&'a str>,
    pub check: Option<LandingCheck<'a>>,
    pub keeps_workspace: bool,
    /// The retention of the checkpoint that is saved when the workspace is removed.
    pub retention: Retention,
}

/// A worktree's landing. It is recorded before the target moves, so the record counts only if the
/// target holds `commit`.
#[derive(Deserialize, Serialize)]
pub struct Landed {
    root: Bytes,
    branch: Bytes,
    made_branch: bool,
    tip: CommitId,
    target: Bytes,
    commit: CommitId,
    /// The files in which a squash may lack some of the branch's work. The branch then stays.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    left_out: Vec<String>,
}

impl Landed {
    pub fn commit(&self) -> ObjectId {
        self.commit.0
    }

    pub fn target(&self) -> String {
        short_name(&self.target)
    }
}

/// Merges a worktree's branch into its target, and then removes the workspace and the branch.
pub fn land(workspaces: &Workspaces, landing: &Landing<'_>) -> Result<Landed, NotLanded> {
    let repo = &workspaces.repo;
    let lock = locks::landing(repo, workspaces.notes)?;
    Advance::recover(repo)?;
    clear_checks(workspaces)?;

    let record = LandingFile::of_worktree(repo, landing.name);
    let outcome = match record.read::<Landed>()? {
        // The commit of a landing that never happened may have been pruned since. So a record that
        // cannot be confirmed is passed over, and the new try looks at the branches themselves.
        Some(earlier) if matches!(has_happened(repo, &earlier), Ok(true)) => Ok(earlier),
        _ => land_with_retries(workspaces, landing, &record, &lock),
    };
    clear_staging(repo);

    if let Ok(landed) = &outcome
        && !landed.left_out.is_empty()
    {
        warn(format!(
            "the branch {} stays: git's squash may lack some of its work on {}",
            short_name(&landed.branch),
            some_of(&landed.left_out)
        ));
    }
    if let Ok(landed) = &outcome
        && !landing.keeps_workspace
    {
        clear_away(workspaces, landed, landing.retention)
            .map_err(|error| error.at("it has landed, but cannot be cleared away"))?;
    }

    // After a failure the target may have moved, and the next try has to know.
    if !matches!(outcome, Err(NotLanded::Failed(_))) {
        record.remove()?;
    }
    outcome
}

/// Whether a landing that was killed had moved the target, and the worktree has nothing newer.
fn has_happened(repo: &Repo, earlier: &Landed) -> Result<bool> {
    if let Some(checkout) = valid_checkout(repo, earlier.root.as_path())
        && let Some(git_dir) = checkout.git_dir()
        && repo.refs.head_id(git_dir)? != Some(earlier.tip.0)
    {
        return Ok(false);
    }
    let Some(target_tip) = repo.refs.id_of(&earlier.target)? else {
        return Ok(false);
    };
    Commits(repo.open()?).is_in(earlier.commit.0, target_tip)
}

fn land_with_retries(
    workspaces: &Workspaces,
    landing: &Landing<'_>,
    record: &LandingFile,
    lock: &File,
) -> Result<Landed, NotLanded> {
    for _ in 0..MAX_TRIES {
        match try_landing(workspaces, landing, record, lock) {
            Err(NotLanded::Overtaken) => continue,
            outcome => return outcome,
        }
    }
    Err(NotLanded::Overtaken)
}

fn try_landing(
    workspaces: &Workspaces,
    landing: &Landing<'_>,
    record: &LandingFile,
    lock: &File,
) -> Result<Landed, NotLanded> {
    let repo = &workspaces.repo;
    let name = landing.name;
    let Some(checkout) = workspaces.find(name)?.usable() else {
        return Err(NotLanded::refused(
            "there is no such worktree",
            "see them all:  wtjail list",
        ));
    };
    let commits = Commits(repo.open()?);
    let branch = finished_branch(repo, &checkout)?;
    let position = position_to_land_from(workspaces, &checkout, &commits)?;

    let old = CommitId(position.target_tip);
    let mut landed = Landed {
        root: checkout.root.as_path().into(),
        made_branch: made_branch(workspaces, &checkout.root, &branch)?,
        branch,
        tip: CommitId(position.tip),
        target: position.target.clone(),
        commit: old,
        left_out: Vec::new(),
    };
    if position.outlook == Outlook::Untouched {
        let why = format!("it has no commit that {} lacks", landed.target());
        let remedy = format!("if it is not needed:  wtjail remove {}", shell_word(name));
        return Err(NotLanded::refused(why, remedy));
    }
    if position.outlook == Outlook::Merged {
        record.write(&landed)?;
        return Ok(landed);
    }

    let proposal = Proposal {
        name,
        branch: &landed.branch,
        position: &position,
        style: landing.style,
        message: landing.message,
        settings: &MergeSettings::of(&commits.0, &position.target)?,
    };
    let Proposed { commit, left_out } = proposal.make(repo, &commits)?;
    landed.commit = CommitId(commit);
    landed.left_out = left_out;
    let advance = Advance::prepare(repo, &position.target, old, landed.commit, &commits)?;

    if let Some(check) = &landing.check {
        check.run(workspaces, &checkout, &position, commit)?;
        // Work in the worktree may have gone on during the check.
        let branch_now = finished_branch(repo, &checkout)?;
        if repo.refs.id_of(&branch_now)? != Some(position.tip) {
            return Err(NotLanded::Overtaken);
        }
    }

    record.write(&landed)?;
    let mover = Mover {
        reason: &format!("wtjail land {name}"),
        landing_lock: lock,
        retention: landing.retention,
    };
    advance.carry_out(repo, &commits, &mover)?;
    Ok(landed)
}

/// The branch of a worktree in which no jail is running and all work is committed.
fn finished_branch(repo: &Repo, checkout: &Checkout) -> Result<Bytes, NotLanded> {
    let root = &checkout.root;
    let jails = Journals::read(&StateDir::of(&repo.common))?;
    if let Some(pid) = jail_under(&jails, root) {
        let why = format!("a jail is running there, as process {pid}");
        let name = shell_word(&show(checkout.name()));
        let remedy = format!("wait for it, or end it:  wtjail stop {name}");
        return Err(NotLanded::refused(why, remedy));
    }
    if let Some(doubt) = jails.doubt() {
        let why = format!("a jail may be running there: {}", doubt.message);
        return Err(NotLanded::refused(why, "wait for it to end"));
    }

    for loss in losses(repo, root)? {
        // Commits that are on no branch only keep the workspace from being removed.
        if !matches!(loss, Loss::History { .. }) {
            let remedy = format!("commit or discard it, in {}", show(root));
            return Err(NotLanded::refused(loss.to_string(), remedy));
        }
    }

    let Some(branch) = branch_of(repo, checkout)? else {
        let remedy = "put it on one, with git switch -c NAME";
        return Err(NotLanded::refused("it is on no git branch", remedy));
    };
    Ok(branch)
}

fn position_to_land_from(
    workspaces: &Workspaces,
    checkout: &Checkout,
    commits: &Commits,
) -> Result<Position, NotLanded> {
    if let Some(position) = Position::settled(workspaces, checkout, commits)? {
        return Ok(position);
    }

    let target = match target_of(workspaces, checkout)? {
        Some(target) => short_name(&target),
        None => "a default branch".into(),
    };
    let why = format!("it needs {target} to land on, and a commit on each side");
    let remedy = "make that branch, or set default_branch under [workspace] in .wtjail.toml";
    Err(NotLanded::refused(why, remedy))
}

/// Removes the staged files, unless the move of a checkout may still need them.
fn clear_staging(repo: &Repo) {
    let advance = LandingFile::of_advance(repo);
    if matches!(probe::exists(&advance.path()), Ok(false)) {
        remove_tree(&staging_dir(repo)).ignore("removing a landing's new files");
    }
}

/// Removes the worktree if it is a workspace, and then the branch if wtjail made it.
fn clear_away(workspaces: &Workspaces, landed: &Landed, retention: Retention) -> Result<()> {
    let root = landed.root.as_path();
    let Some(name) = workspaces.name_at(root) else {
        return Ok(());
    };

    // A landing that was killed may have removed the workspace already, and not yet the branch.
    let removal = remove(workspaces, &name, Caution::KeepWork, retention)?;
    if let Removal::Refused(why) = removal
        && admin_of(&workspaces.repo, root)?.is_some()
    {
        warn(why.message);
        return Ok(());
    }

    if !landed.left_out.is_empty() {
        return Ok(());
    }
    let fate = if landed.made_branch {
        delete_branch(workspaces, &name, &landed.branch, landed.tip.0)?
    } else {
        BranchFate::NOT_MADE
    };
    if let BranchFate::Kept(why) = fate {
        let branch = short_name(&landed.branch);
        warn(format!("the branch {branch} stays: {why}"));
    }
    Ok(())
}
