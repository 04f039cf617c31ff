//! Bringing a workspace that exists up to date: with `--base`, and with what the settings have
//! gained since it was made.
//!
//! The caller holds the workspace's lock. Nothing is changed under a running jail.

use super::beside;
use super::branch::{full_name, git_dirs_on, has_mark};
use super::furnish::{Occasion, copy_keys, fingerprint, furnish};
use super::git::{WrittenWorktree, git, output};
use super::loss::losses;
use super::name::Name;
use super::position::has_own_commit;
use super::record::{Applied, Base, WorkspaceRecord};
use super::remove::jail_under;
use super::set_up::run_commands;
use super::start::resolve_base;
use super::workspaces::Workspaces;
use super::worktrees::branch_of;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::{Checkout, Repo};
use crate::core::store::StateDir;
use crate::report::RunKind;
use crate::spec::Spec;
use crate::status::Commits;
use crate::wording::warn;

/// A finished workspace that was asked for again.
pub(super) struct Reused<'a> {
    pub workspaces: &'a Workspaces,
    pub name: &'a Name,
    pub checkout: &'a Checkout,
    pub spec: &'a Spec,
}

/// How a branch that exists stands to the base that was asked for.
enum Fit {
    /// It is at that commit, or has gone on from it.
    Holds,
    /// It can be moved there from this commit, and nothing is lost.
    Movable(gix::ObjectId),
    /// It has to stay, for this reason.
    Stays(&'static str),
}

impl Reused<'_> {
    /// `base` is what `--base` named, if it was given.
    pub fn refresh(&self, base: Option<&str>) -> Result<()> {
        let Self {
            workspaces,
            checkout,
            ..
        } = self;
        let Some(mut record) = WorkspaceRecord::of(checkout)? else {
            if let Some(written) = base {
                warn_not_applied(written, "wtjail did not make this worktree");
            }
            return Ok(());
        };

        let mut occasion = Occasion::NewSettings;
        if let Some(written) = base
            && self.apply_base(written, &mut record)?
        {
            occasion = Occasion::NewStart;
        }
        beside::link(
            &workspaces.repo,
            &workspaces.settings,
            &checkout.root,
            workspaces.notes,
        )?;
        self.catch_up(&mut record, occasion)
    }

    /// Returns whether the branch was moved.
    fn apply_base(&self, written: &str, record: &mut WorkspaceRecord) -> Result<bool> {
        let repo = &self.workspaces.repo;
        let base = resolve_base(repo, written, "--base")?;
        let branch = full_name(record.branch.as_bytes());
        let is_on_record = record
            .base
            .as_ref()
            .is_some_and(|known| known.is_like(&base));

        let fit = match fit_of(repo, &branch, record.base.as_ref(), &base)? {
            _ if branch_of(repo, self.checkout)? != Some(branch) => {
                Fit::Stays("the workspace has left its branch")
            }
            Fit::Holds if !is_on_record => Fit::Stays("its branch has commits of its own"),
            Fit::Movable(tip) if base.is_at(tip) => Fit::Movable(tip),
            Fit::Movable(_) if self.is_in_use()? => Fit::Stays("a jail is running there"),
            Fit::Movable(_) if !losses(repo, &self.checkout.root)?.is_empty() => {
                Fit::Stays("the workspace has uncommitted work")
            }
            fit => fit,
        };
        let tip = match fit {
            Fit::Holds => return Ok(false),
            Fit::Stays(why) => {
                warn_not_applied(written, why);
                return Ok(false);
            }
            Fit::Movable(tip) => tip,
        };

        let has_to_move = !base.is_at(tip);
        if has_to_move {
            self.worktree()
                .run(&[
                    "git",
                    "reset",
                    "--quiet",
                    "--keep",
                    "--no-recurse-submodules",
                    &base.commit,
                ])
                .map_err(|error| error.at(format!("--base {written} cannot be applied")))?;
            // The set-up was for other files.
            record.applied = Some(Applied::default());
        }
        record.base = Some(base);
        record.write(repo, self.name)?;
        Ok(has_to_move)
    }

    /// Applies the entries and runs the commands that the workspace has not had.
    fn catch_up(&self, record: &mut WorkspaceRecord, occasion: Occasion<'_>) -> Result<()> {
        let workspaces = self.workspaces;
        let wanted = Applied::all_of(&workspaces.settings, fingerprint(workspaces));
        // An earlier release kept no list, so its workspaces are taken to have had every command.
        let mut applied = record.applied.clone().unwrap_or(Applied {
            files: String::new(),
            ..wanted.clone()
        });
        let mut due = wanted.commands.clone();
        due.retain(|command| !applied.commands.contains(command));
        if (applied.files == wanted.files && due.is_empty()) || self.is_in_use()? {
            return Ok(());
        }

        if applied.files != wanted.files {
            copy_keys(self.checkout)?;
            furnish(workspaces, self.checkout, self.spec, occasion)?;
            applied.files = wanted.files;
        }
        record.applied = Some(applied.clone());
        record.write(&workspaces.repo, self.name)?;

        for command in due {
            run_commands(workspaces, &self.worktree(), "post_create", [&command])?;
            applied.commands.push(command);
            record.applied = Some(applied.clone());
            record.write(&workspaces.repo, self.name)?;
        }
        Ok(())
    }

    /// A jail that cannot be ruled out counts.
    fn is_in_use(&self) -> Result<bool> {
        let jails = Journals::read(&StateDir::of(&self.workspaces.repo.common))?;
        Ok(jail_under(&jails, &self.checkout.root).is_some() || jails.doubt().is_some())
    }

    fn worktree(&self) -> WrittenWorktree<'_> {
        WrittenWorktree {
            root: &self.checkout.root,
            spec: self.spec,
            kind: RunKind::Setup,
        }
    }
}

/// Applies `--base` to the branch of `record`, if that is there already and no checkout is on it.
pub(super) fn move_idle_branch(
    repo: &Repo,
    written: &str,
    record: &WorkspaceRecord,
    earlier: Option<&WorkspaceRecord>,
) -> Result<()> {
    let branch = full_name(record.branch.as_bytes());
    let Some(base) = record.base.as_ref() else {
        return Ok(());
    };
    if repo.refs.get(&branch)?.is_none() {
        return Ok(());
    }

    match fit_of(
        repo,
        &branch,
        earlier.and_then(|record| record.base.as_ref()),
        base,
    )? {
        Fit::Holds => {}
        Fit::Stays(why) => warn_not_applied(written, why),
        Fit::Movable(tip) if base.is_at(tip) => {}
        Fit::Movable(_) if !git_dirs_on(repo, &branch)?.is_empty() => {
            warn_not_applied(written, "a worktree is on its branch");
        }
        Fit::Movable(tip) => {
            let mut update = git(repo)?;
            update.args(["update-ref", "-m", "reset: moved by wtjail"]);
            update
                .arg(branch.as_path())
                .args([&base.commit, &tip.to_string()]);
            output(&mut update)?;
        }
    }
    Ok(())
}

/// `earlier` is the base that the branch was last given.
fn fit_of(repo: &Repo, branch: &Bytes, earlier: Option<&Base>, base: &Base) -> Result<Fit> {
    let Some(tip) = repo.refs.id_of(branch)? else {
        return Ok(Fit::Stays("its branch is gone"));
    };
    let commits = Commits(repo.open()?);
    let wanted = base.commit.parse().context(|| "git has named no commit")?;
    let log = repo.refs.log(branch)?;

    let is_as_given = log.first().is_some_and(|first| first.id == tip)
        || earlier.is_some_and(|earlier| earlier.is_at(tip));
    let has_no_work =
        !has_own_commit(&commits, &log, tip) && (is_as_given || commits.is_in(tip, wanted)?);

    Ok(
        if tip == wanted || (has_no_work && has_mark(repo, branch)) {
            Fit::Movable(tip)
        } else if commits.is_in(wanted, tip)? {
            Fit::Holds
        } else if has_no_work {
            Fit::Stays("wtjail did not make its branch")
        } else {
            Fit::Stays("its branch has commits of its own")
        },
    )
}

fn warn_not_applied(written: &str, why: &str) {
    warn(format!(
        "--base {written} was not applied: {why}; merge it there, or choose a new name"
    ));
}
