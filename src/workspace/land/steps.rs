//! The steps of a landing, in order. All of them run under the repository's landing lock.

use std::fs::File;
use std::path::PathBuf;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::advance::{Advance, Mover};
use super::check::{LandingCheck, clear_checks};
use super::commit::{Proposal, Proposed, Style};
use super::not_landed::{LandingCode, NotLanded, some_of};
use super::records::{CommitId, LandingFile, staging_dir};
use crate::core::base::bytes::Bytes;
use crate::core::base::files::remove_tree;
use crate::core::base::text::show;
use crate::core::base::{Ignore, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::{Checkout, Repo};
use crate::core::store::StateDir;
use crate::status::Commits;
use crate::wording::{shell_word, warn};
use crate::workspace::branch::{BranchFate, delete_branch, made_branch, short_name, target_of};
use crate::workspace::loss::{Loss, losses};
use crate::workspace::merge_settings::MergeSettings;
use crate::workspace::position::{Outlook, Position, on_origin, origins_tip};
use crate::workspace::record::{Base, WorkspaceRecord};
use crate::workspace::remove::{Removal, RemovalTerms, jail_under, remove};
use crate::workspace::workspaces::{NameMatch, Workspaces};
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
    /// How the workspace and the check's copy are removed.
    pub removal: RemovalTerms<'a>,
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
    clear_checks(workspaces, landing.removal.teardown)?;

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
        clear_away(workspaces, landed, landing.removal)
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
    let checkout = match workspaces.find(name)? {
        NameMatch::Usable(checkout) => *checkout,
        NameMatch::Unusable(roots) if roots.is_empty() => {
            return Err(workspaces.not_found("worktree", name).into());
        }
        NameMatch::Unusable(roots) => return Err(unusable(repo, name, &roots)),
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
        let holder = if position.ahead.is_empty() {
            landed.target()
        } else {
            short_name(&on_origin(&position.target))
        };
        let why = format!("it has no commit that {holder} lacks");
        let remedy = format!("if it is not needed:  wtjail remove {}", shell_word(name));
        return Err(LandingCode::NothingToLand.because(why, remedy));
    }
    // Commits that origin has as they are can be merged here too. A squash there would be doubled.
    let squashed = position
        .merged_on_origin()
        .filter(|there| !there.ahead.is_empty());
    if let Some(there) = squashed {
        landed.target = on_origin(&position.target);
        landed.commit = CommitId(there.target_tip);
    }
    if position.outlook == Outlook::Merged || squashed.is_some() {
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
        let outcome = check.run(workspaces, &checkout, &position, commit);
        clear_checks(workspaces, landing.removal.teardown)?;
        outcome?;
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
        retention: landing.removal.retention,
    };
    advance.carry_out(repo, &commits, &mover)?;
    Ok(landed)
}

/// Why the worktrees at `roots`, which have the name, cannot be landed.
fn unusable(repo: &Repo, name: &str, roots: &[PathBuf]) -> NotLanded {
    let (why, remedy) = match roots {
        [only] if only == repo.main_checkout() => (
            "it is the main checkout",
            "see the worktrees:  wtjail list".into(),
        ),
        [_] => (
            "it is damaged, or is still being made",
            format!("bring it back:  wtjail restore {}", shell_word(name)),
        ),
        _ => (
            "several worktrees have that name",
            "rename one with git worktree move".into(),
        ),
    };
    LandingCode::Blocked.because(why, remedy)
}

/// The branch of a worktree in which no jail is running and all work is committed.
fn finished_branch(repo: &Repo, checkout: &Checkout) -> Result<Bytes, NotLanded> {
    let root = &checkout.root;
    let jails = Journals::read(&StateDir::of(&repo.common))?;
    if let Some(pid) = jail_under(&jails, root) {
        let why = format!("a jail is running there, as process {pid}");
        let name = shell_word(&show(checkout.name()));
        let remedy = format!("wait for it, or end it:  wtjail stop {name}");
        return Err(LandingCode::Running.because(why, remedy));
    }
    if let Some(doubt) = jails.doubt() {
        let why = format!("a jail may be running there: {}", doubt.message);
        return Err(LandingCode::Running.because(why, "wait for it to end"));
    }

    for loss in losses(repo, root)? {
        let (code, action) = match loss {
            // Commits that are on no branch only keep the workspace from being removed.
            Loss::History { .. } => continue,
            Loss::Operation(_) => (LandingCode::Uncommitted, "finish or abort that"),
            Loss::Unknown(_) => (LandingCode::Blocked, "mend that"),
            _ => (LandingCode::Uncommitted, "commit or discard it"),
        };
        return Err(code.because(loss.to_string(), format!("{action}, in {}", show(root))));
    }

    let Some(branch) = branch_of(repo, checkout)? else {
        let remedy = "put it on one, with git switch -c NAME";
        return Err(LandingCode::Blocked.because("it is on no git branch", remedy));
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

    let repo = &workspaces.repo;
    let blocked = LandingCode::Blocked;
    let set_default = "set default_branch under [workspace] in .wtjail.toml";
    let Some(target) = target_of(checkout, workspaces.settings.default_branch.as_deref())? else {
        return Err(blocked.because("there is no default branch to land on", set_default));
    };
    if repo.refs.id_of(&target)?.is_some() {
        let why = "its branch has no commit";
        return Err(LandingCode::NothingToLand.because(why, "commit its work first"));
    }

    let short = short_name(&target);
    let base = WorkspaceRecord::of(checkout)?.and_then(|record| record.base);
    let start = match base {
        Some(Base {
            reference: Some(name),
            ..
        }) if repo.refs.id_of(&name)?.is_some() => Some(short_name(&name)),
        _ if origins_tip(repo, &target)?.is_some() => Some(short_name(&on_origin(&target))),
        Some(base) => Some(base.commit),
        None => None,
    };
    let remedy = match start {
        Some(start) => format!(
            "make it:  git branch {} {}",
            shell_word(&short),
            shell_word(&start)
        ),
        None => format!("make that branch, or {set_default}"),
    };
    Err(blocked.because(
        format!("it lands on {short}, and there is no such local branch"),
        remedy,
    ))
}

/// Removes the staged files, unless the move of a checkout may still need them.
fn clear_staging(repo: &Repo) {
    let advance = LandingFile::of_advance(repo);
    if matches!(probe::exists(&advance.path()), Ok(false)) {
        remove_tree(&staging_dir(repo)).ignore("removing a landing's new files");
    }
}

/// Removes the worktree if it is a workspace, and then the branch if wtjail made it.
fn clear_away(workspaces: &Workspaces, landed: &Landed, terms: RemovalTerms<'_>) -> Result<()> {
    let root = landed.root.as_path();
    let Some(name) = workspaces.name_at(root) else {
        return Ok(());
    };

    // A landing that was killed may have removed the workspace already, and not yet the branch.
    let removal = remove(workspaces, &name, terms)?;
    if let Removal::Refused(why) = removal
        && admin_of(&workspaces.repo, root)?.is_some()
    {
        warn(why.message);
        warn(format!(
            "once that is settled:  wtjail remove --delete-branch {name}"
        ));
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
