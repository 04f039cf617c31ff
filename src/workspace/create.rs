//! `new`, `restore` and `--new`: making a workspace, or making one whole again.
//!
//! The workspace's record names the step that is under way, so the next try can finish what a
//! killed one began. Files that were already in the directory are never deleted.

use std::path::Path;

use super::branch::{delete_new_branch, full_name};
use super::check_out::{Rollback, check_out, refill};
use super::discard::discard;
use super::furnish::{Occasion, fingerprint, furnish};
use super::interrupted::{is_blank, release_locks};
use super::name::Name;
use super::notes::Notes;
use super::probe::has_content;
use super::record::{Applied, CreationStage, WorkspaceRecord};
use super::refresh::{Reused, move_idle_branch};
use super::set_up::{run_set_up, run_teardown};
use super::share::shared_paths;
use super::start::{BranchStart, new_record, record_branch_origin};
use super::surprises::surprises;
use super::workspaces::Workspaces;
use super::worktrees::{admin_of, branch_of, valid_checkout};
use super::{fetch, locks};
use crate::core::base::text::show;
use crate::core::base::{Error, Ignore, Result};
use crate::core::repo::{Checkout, Repo};
use crate::spec::Spec;
use crate::status::is_emptied;
use crate::supervise::Deadline;
use crate::wording::warn;

/// The workspace that the user asked for.
pub struct NewWorkspace<'a> {
    pub name: &'a Name,
    pub start: BranchStart,
    pub existing: Existing,
    /// The spec of the jails in which hooks and `post_create` commands run.
    pub spec: &'a Spec,
}

/// What to do when the name is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Refuse,
    /// Use the workspace, after repairing it if it is damaged.
    Reuse,
    /// Use or repair the workspace. If all its files were deleted, bring back the tracked ones.
    Restore,
}

pub fn create(workspaces: &Workspaces, wanted: &NewWorkspace<'_>) -> Result<Checkout> {
    let repo = &workspaces.repo;
    let name = wanted.name;
    // A mistake in the settings should show before anything is made.
    shared_paths(&workspaces.settings)?;
    let deadline = Deadline::for_step("making the workspace", wanted.spec.timeout)?;

    let _exclusive = locks::workspace(repo, name, workspaces.notes)?;
    let earlier = WorkspaceRecord::read(repo, name)?;
    let path = workspaces.path_of(name)?;

    if let Some(checkout) = workspaces.finished(name)? {
        if wanted.existing == Existing::Refuse {
            return Err(already_exists(name, &path));
        }
        require_branch(repo, &checkout, &wanted.start)?;
        drop(deadline);
        if wanted.existing == Existing::Restore && is_emptied(&checkout)? {
            refill(&checkout.root, wanted.spec)?;
            furnish(workspaces, &checkout, wanted.spec, Occasion::New)?;
        }
        let reused = Reused {
            workspaces,
            name,
            checkout: &checkout,
            spec: wanted.spec,
        };
        reused.refresh(wanted.start.base.as_deref())?;
        mention_surprises(workspaces, &checkout);
        return Ok(checkout);
    }

    clear_the_way(workspaces, wanted, &path, earlier.as_ref())?;
    if wanted.start.fetches {
        fetch_or_say_why(repo, workspaces.notes);
    }
    let mut record = plan(workspaces, wanted, &path, earlier.as_ref())?;

    if let Some(written) = &wanted.start.base {
        move_idle_branch(repo, written, &record, earlier.as_ref())?;
    }

    let mut rollback = Rollback::default();
    let made = make(workspaces, wanted, deadline, &mut record, &mut rollback);
    if made.is_err() {
        roll_back(workspaces, wanted, &record, &rollback, earlier);
    }
    made
}

/// The notes are only advice, so the workspace is of use without them.
fn mention_surprises(workspaces: &Workspaces, checkout: &Checkout) {
    if workspaces.notes == Notes::Shown {
        let found = surprises(workspaces, checkout).ignore("comparing the branch");
        found.into_iter().flatten().for_each(warn);
    }
}

fn already_exists(name: &Name, path: &Path) -> Error {
    let path = show(path);
    Error::repository(format!("the workspace {name} already exists, at {path}"))
        .remedy(format!("run in it:  wtjail --new {name} -- COMMAND"))
}

fn name_is_taken(name: &Name, path: &Path) -> Error {
    let path = show(path);
    let message = format!("the name {name} is taken by a damaged or deleted workspace, at {path}");
    Error::repository(message)
        .remedy(format!("bring it back:  wtjail restore {name}"))
        .remedy(format!("or clear it:    wtjail remove {name}"))
}

/// Fails if `--branch` was given and the existing workspace is on another branch.
fn require_branch(repo: &Repo, checkout: &Checkout, start: &BranchStart) -> Result<()> {
    let current = branch_of(repo, checkout)?;
    let Some(wanted) = &start.branch else {
        return Ok(());
    };
    if current == Some(full_name(wanted.as_bytes())) {
        return Ok(());
    }

    let root = show(&checkout.root);
    let message = format!("the workspace at {root} exists, and is not on --branch {wanted}");
    let remedy = "choose another name for the workspace, or leave --branch out";
    Err(Error::repository(message).remedy(remedy))
}

/// Deals with what a damaged, deleted or unfinished workspace has left at `path`.
fn clear_the_way(
    workspaces: &Workspaces,
    wanted: &NewWorkspace<'_>,
    path: &Path,
    earlier: Option<&WorkspaceRecord>,
) -> Result<()> {
    let repo = &workspaces.repo;
    let stage = earlier.and_then(|record| record.stage);
    if wanted.existing == Existing::Refuse
        && stage.is_none()
        && (has_content(path) || admin_of(repo, path)?.is_some())
    {
        return Err(name_is_taken(wanted.name, path));
    }

    if let Some(killed) = earlier
        && stage == Some(CreationStage::Checkout)
    {
        release_locks(repo, killed, path)?;
        if is_blank(repo, path)? {
            discard(repo, path, workspaces.notes)?;
        }
    }

    // Making it on another branch would replace its admin dir, which may hold work by now.
    if let Some(unfinished) = valid_checkout(repo, path) {
        require_branch(repo, &unfinished, &wanted.start)?;
    }
    Ok(())
}

fn fetch_or_say_why(repo: &Repo, notes: Notes) {
    if let Err(error) = notes.with_progress("fetching origin", || fetch::origin(repo)) {
        notes.print(format!("{}; going on with what is here", error.message));
    }
}

/// The record of the workspace that is about to be made.
fn plan(
    workspaces: &Workspaces,
    wanted: &NewWorkspace<'_>,
    path: &Path,
    earlier: Option<&WorkspaceRecord>,
) -> Result<WorkspaceRecord> {
    let stage = earlier.and_then(|record| record.stage);
    // `new` does not inherit the branch and the base of a workspace that was removed.
    let starts_afresh = wanted.existing == Existing::Refuse && stage.is_none();
    let remembered = if starts_afresh { None } else { earlier };

    let mut record = new_record(workspaces, wanted.name, path, &wanted.start, remembered)?;
    record.stage = stage;
    record_branch_origin(workspaces, &mut record, earlier)?;
    Ok(record)
}

/// Checks the workspace out, sets it up, and records that it is finished.
fn make(
    workspaces: &Workspaces,
    wanted: &NewWorkspace<'_>,
    deadline: Deadline,
    record: &mut WorkspaceRecord,
    rollback: &mut Rollback,
) -> Result<Checkout> {
    let checkout = check_out(workspaces, wanted.name, wanted.spec, record, rollback)?;
    // The set-up can take long, and the user may rather start elsewhere.
    mention_surprises(workspaces, &checkout);

    // Each jailed step has the whole timeout to itself.
    drop(deadline);
    furnish(workspaces, &checkout, wanted.spec, Occasion::New)?;
    rollback.began_set_up = true;
    run_set_up(workspaces, &checkout, wanted.spec)?;

    record.applied = Some(Applied::all_of(
        &workspaces.settings,
        fingerprint(workspaces),
    ));
    record.stage = None;
    record.write(&workspaces.repo, wanted.name)?;
    Ok(checkout)
}

/// Takes back a failed attempt. A directory that had files before stays for the next try.
///
/// The user is told of the first failure, so later ones are only logged.
fn roll_back(
    workspaces: &Workspaces,
    wanted: &NewWorkspace<'_>,
    record: &WorkspaceRecord,
    rollback: &Rollback,
    earlier: Option<WorkspaceRecord>,
) {
    let repo = &workspaces.repo;
    let name = wanted.name;
    if !rollback.is_fresh {
        return;
    }
    if rollback.began_set_up
        && let Err(error) = run_teardown(workspaces, record.path.as_path(), wanted.spec)
    {
        warn(error.message);
    }
    if discard(repo, record.path.as_path(), workspaces.notes).is_err() {
        return;
    }
    if rollback.made_branch {
        delete_new_branch(repo, &record.branch).ignore("deleting the new branch");
    }

    match earlier {
        Some(earlier) if earlier.stage.is_none() => {
            earlier.write(repo, name).ignore("putting the record back");
        }
        _ => {
            WorkspaceRecord::forget(repo, name).ignore("forgetting the workspace");
        }
    }
}
