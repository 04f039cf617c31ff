//! Registering a workspace's directory as a worktree, and writing its files.
//!
//! An unconfined git writes the files only if the directory and its admin dir are both new.
//! Otherwise a jail may have written there, so git runs jailed and adds only what is missing.
//! The caller holds the workspace's lock.

use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use super::branch::{full_name, make_branch};
use super::discard::{discard, remove_admin};
use super::furnish::copy_keys;
use super::git::{FreshWorktree, WrittenWorktree};
use super::interrupted::half_written;
use super::name::Name;
use super::probe::has_content;
use super::record::{CreationStage, WorkspaceRecord};
use super::start::start_point;
use super::workspaces::Workspaces;
use super::worktrees::{Occupant, admin_of, occupant, valid_checkout};
use super::{locks, probe};
use crate::core::base::bytes::of_path;
use crate::core::base::files::{remove_tree, write_atomically};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Checkout, Repo, name_of};
use crate::report::RunKind;
use crate::spec::Spec;

/// Adds the commit's files that the index lacks. An index is that short if someone began it with
/// `git add` after the checkout was killed.
const STAGE_MISSING: &str = "git diff-index --cached --diff-filter=D --name-only -z HEAD \
    | xargs -0 -r git --literal-pathspecs reset -q HEAD --";
/// Writes the files that the index has and the directory lacks.
const WRITE_MISSING: &str = "git ls-files -z --deleted | git checkout-index -z --stdin -u";

/// What may be taken back if making the workspace fails.
#[derive(Default)]
pub(super) struct Rollback {
    /// Whether there were no files and no usable admin dir before this attempt.
    pub is_fresh: bool,
    /// Whether this attempt made the branch.
    pub made_branch: bool,
    /// Whether this attempt came to the set-up, which may have made things outside the workspace.
    pub began_set_up: bool,
}

/// Checks out the workspace that `record` describes, and stores the record at each stage.
pub(super) fn check_out(
    workspaces: &Workspaces,
    name: &Name,
    spec: &Spec,
    record: &mut WorkspaceRecord,
    rollback: &mut Rollback,
) -> Result<Checkout> {
    let repo = &workspaces.repo;
    let adding = locks::adding(&workspaces.dir, workspaces.notes)?;
    let path = workspaces.path_of(name)?;
    let failed = || format!("cannot make {}", show(&path));
    refuse_foreign(repo, &path)?;

    let admin = admin_of(repo, &path)?.filter(|admin| is_usable(repo, admin, &record.branch));
    let earlier_stage = record.stage;
    rollback.is_fresh = !has_content(&path) && admin.is_none();

    let writes_all = rollback.is_fresh || earlier_stage == Some(CreationStage::Checkout);
    record.path = path.as_path().into();
    record.stage = Some(if writes_all {
        CreationStage::Checkout
    } else {
        CreationStage::Setup
    });
    record.write(repo, name)?;

    let fresh = match admin {
        // Its HEAD, its index and its submodules may hold work that is nowhere else.
        Some(admin) => {
            fs::create_dir_all(&path).context(failed)?;
            link(&path, &admin).context(failed)?;
            None
        }
        None => register(workspaces, &path, record, rollback)?,
    };
    drop(adding);

    let checkout = valid_checkout(repo, &path).ok_or_else(|| Error::repository(failed()))?;
    copy_keys(&checkout)?;
    match fresh {
        Some(fresh) => workspaces
            .notes
            .with_progress("checking out", || fresh.check_out())?,
        None => write_missing(repo, &checkout, earlier_stage, spec)?,
    }

    record.stage = Some(CreationStage::Setup);
    record.write(repo, name)?;
    Ok(checkout)
}

/// Fails if a file, a symlink or a checkout of another repository is at `path`.
fn refuse_foreign(repo: &Repo, path: &Path) -> Result<()> {
    let is_foreign = path.symlink_metadata().is_ok_and(|found| !found.is_dir())
        || path.join(".git").is_dir()
        || occupant(repo, path) == Occupant::OtherRepository;
    if is_foreign {
        let path = show(path);
        let message = format!("{path} is in the way, and is no workspace of this repository");
        return Err(Error::repository(message).remedy("move it, or choose another name"));
    }
    Ok(())
}

/// Whether an admin dir that outlived its link has a sound HEAD, on `branch` or detached.
fn is_usable(repo: &Repo, admin: &Path, branch: &str) -> bool {
    if !matches!(repo.refs.head_id(admin), Ok(Some(_))) {
        return false;
    }
    match repo.branch_at(admin) {
        Ok(Some(current)) => current == full_name(branch.as_bytes()),
        Ok(None) => true,
        Err(_) => false,
    }
}

/// Registers `path` as a worktree on the record's branch, and writes no file there but `.git`.
///
/// Returns a fresh worktree only if the directory was empty.
fn register(
    workspaces: &Workspaces,
    path: &Path,
    record: &WorkspaceRecord,
    rollback: &mut Rollback,
) -> Result<Option<FreshWorktree>> {
    let repo = &workspaces.repo;
    let branch = &record.branch;
    if let Some(stale) = admin_of(repo, path)? {
        remove_admin(repo, &stale, workspaces.notes)?;
    }
    if repo.refs.get(&full_name(branch.as_bytes()))?.is_none() {
        make_branch(repo, branch, &start_point(workspaces, record)?)?;
        rollback.made_branch = true;
    }
    if rollback.is_fresh {
        return FreshWorktree::add(repo, path, branch).map(Some);
    }

    // Git adds a worktree only in an empty directory. So one is added beside this directory, and
    // its admin dir is taken over.
    let beside = path.with_file_name(format!(".{}.restoring", show(name_of(path))));
    let temporary = beside.join(name_of(path));
    discard(repo, &temporary, workspaces.notes)?;

    let linked = add_and_take_over(repo, &temporary, path, branch);
    remove_tree(&beside).ignore("removing the temporary worktree");
    linked?;
    Ok(None)
}

/// Adds a worktree at `temporary`, and links its admin dir to `path` instead.
fn add_and_take_over(repo: &Repo, temporary: &Path, path: &Path, branch: &str) -> Result<()> {
    FreshWorktree::add(repo, temporary, branch)?;
    let Some(admin) = admin_of(repo, temporary)? else {
        return Err(Error::repository("git made no worktree"));
    };
    link(path, &admin).context(|| format!("cannot link {}", show(path)))
}

/// Writes the files that tie `root` and `admin` together.
fn link(root: &Path, admin: &Path) -> io::Result<()> {
    let dot_git = root.join(".git");
    let to_worktree = [of_path(&dot_git), b"\n"].concat();
    let to_admin = [b"gitdir: ", of_path(admin), b"\n"].concat();

    write_atomically(&admin.join("commondir"), 0o644, b"../..\n")?;
    write_atomically(&admin.join("gitdir"), 0o644, &to_worktree)?;
    write_atomically(&dot_git, 0o644, &to_admin)
}

/// Writes the tracked files that are missing, and those that a killed checkout cut short.
fn write_missing(
    repo: &Repo,
    checkout: &Checkout,
    earlier_stage: Option<CreationStage>,
    spec: &Spec,
) -> Result<()> {
    let was_killed = earlier_stage == Some(CreationStage::Checkout);
    let has_index = match checkout.admin() {
        Some(admin) => probe::exists(&admin.join("index"))?,
        None => false,
    };

    let mut steps = Vec::new();
    if !has_index {
        steps.push("git read-tree HEAD");
    } else if was_killed {
        steps.push(STAGE_MISSING);
    }
    steps.extend([r#"rm -f -- "$@""#, WRITE_MISSING]);

    let script = steps.join(" && ");
    let mut command = ["sh", "-c", &script, "sh"].map(OsString::from).to_vec();
    if was_killed {
        let truncated = half_written(repo, &checkout.root)?;
        command.extend(truncated.into_iter().map(OsString::from));
    }
    run_repair(&checkout.root, spec, &command)
}

/// Brings back the tracked files of a valid worktree whose files have all been deleted.
pub(super) fn refill(root: &Path, spec: &Spec) -> Result<()> {
    let script = format!("{STAGE_MISSING} && {WRITE_MISSING}");
    run_repair(root, spec, &["sh", "-c", &script].map(OsString::from))
}

fn run_repair(root: &Path, spec: &Spec, command: &[OsString]) -> Result<()> {
    let worktree = WrittenWorktree {
        root,
        spec,
        kind: RunKind::Setup,
    };
    worktree
        .run(command)
        .map_err(|error| error.at("cannot bring back the missing files"))
}
