//! The steps of a landing, in order.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::advance::Advance;
use super::commit::{Proposal, Style};
use super::records::{Id, Record, staging_dir};
use super::refusal::Refusal;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::remove_tree;
use crate::core::base::text::show;
use crate::core::base::{Ignore, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::Checkout;
use crate::core::store::StateDir;
use crate::spec::{Retention, Spec};
use crate::status::Commits;
use crate::wording::{shell_word, warn};
use crate::workspace::branch::{NOT_MADE, short_name};
use crate::workspace::loss::Loss;
use crate::workspace::position::Outlook;
use crate::workspace::remove::{Caution, Removal};
use crate::workspace::workspaces::Workspaces;

/// For a queue of landings, each with its check.
const TURN_WITHIN: Duration = Duration::from_secs(24 * 3600);
/// How often the merge is made again because a branch has moved.
const MOST_TRIES: usize = 20;

/// What the operator asked for.
pub struct Landing<'a> {
    pub name: &'a str,
    pub style: Style,
    pub message: Option<&'a str>,
    /// A shell command, and the spec of its jail.
    pub check: Option<(&'a str, Spec)>,
    pub keeps_workspace: bool,
    pub retention: Retention,
}

/// It is written before the target moves, and counts only if the target holds `commit`.
#[derive(Deserialize, Serialize)]
pub struct Landed {
    root: Bytes,
    branch: Bytes,
    made_branch: bool,
    tip: Id,
    target: Bytes,
    commit: Id,
}

impl Landed {
    pub fn commit(&self) -> ObjectId {
        self.commit.0
    }

    pub fn target(&self) -> String {
        short_name(&self.target)
    }
}

impl Workspaces {
    pub fn land(&self, landing: &Landing<'_>) -> Result<Landed, Refusal> {
        let turn = self.lock_state("locks/land", "landing", TURN_WITHIN)?;
        Advance::recover(self)?;
        self.clear_checks()?;
        let record = Record::of_worktree(&self.repo, landing.name);
        let landed = match record
            .read()?
            .filter(|earlier| self.has_happened(earlier).unwrap_or(false))
        {
            Some(earlier) => Ok(earlier),
            None => {
                let mut tries =
                    std::iter::repeat_with(|| self.try_landing(landing, &record, &turn))
                        .take(MOST_TRIES);
                tries
                    .find(|outcome| !matches!(outcome, Err(Refusal::Overtaken)))
                    .unwrap_or(Err(Refusal::Overtaken))
            }
        };
        if !Record::of_advance(&self.repo).path().exists() {
            remove_tree(&staging_dir(&self.repo)).ignore("removing a landing's new files");
        }
        if let Ok(landed) = &landed
            && !landing.keeps_workspace
        {
            self.clear_away(landed, landing.retention)
                .map_err(|error| error.at("it has landed, but cannot be cleared away"))?;
        }
        // After a failure the branch may have moved, and the next try has to know.
        if !matches!(landed, Err(Refusal::Failed(_))) {
            record.forget()?;
        }
        landed
    }

    /// Whether a landing that was killed got as far as moving the target, and the worktree has nothing newer.
    fn has_happened(&self, earlier: &Landed) -> Result<bool> {
        let checkout = self.checkout_at(earlier.root.as_path());
        let head = checkout
            .as_ref()
            .and_then(Checkout::git_dir)
            .map(|git_dir| self.repo.refs.head_id(git_dir))
            .transpose()?;
        let Some(now) = self.repo.refs.id_of(&earlier.target)? else {
            return Ok(false);
        };
        Ok(head.is_none_or(|head| head == Some(earlier.tip.0))
            && Commits(self.repo.open()?).is_in(earlier.commit.0, now)?)
    }

    fn try_landing(
        &self,
        landing: &Landing<'_>,
        record: &Record,
        turn: &File,
    ) -> Result<Landed, Refusal> {
        let Landing {
            name,
            style,
            message,
            ..
        } = *landing;
        let missing = || Refusal::no("there is no such worktree", "see them all:  wtjail list");
        let (checkout, commits) = (
            self.find_any(name)?.ok_or_else(missing)?,
            Commits(self.repo.open()?),
        );
        let branch = self.finished_branch(&checkout)?;
        let Some(position) = self.full_position(&checkout, &commits)? else {
            let target = self
                .target_of(&checkout)?
                .map_or("a default branch".into(), |target| short_name(&target));
            let remedy =
                "make that branch, or set default_branch under [workspace] in .wtjail.toml";
            return Err(Refusal::no(
                format!("it needs {target} to land on, and a commit on each side"),
                remedy,
            ));
        };
        let (target, old) = (&position.target, Id(position.target_tip));
        let mut landed = Landed {
            root: checkout.root.as_path().into(),
            made_branch: self.made_branch(&checkout.root, &branch)?,
            branch,
            tip: Id(position.tip),
            target: target.clone(),
            commit: old,
        };
        match position.outlook {
            Outlook::Untouched => {
                let why = format!("it has no commit that {} lacks", short_name(target));
                return Err(Refusal::no(
                    why,
                    format!("if it is not needed:  wtjail remove {}", shell_word(name)),
                ));
            }
            Outlook::Merged => return Ok(record.write(&landed).map(|()| landed)?),
            _ => {}
        }
        let proposal = Proposal {
            name,
            branch: &landed.branch,
            position: &position,
            style,
            message,
        };
        landed.commit = Id(self.commit_for(&proposal, &commits)?);
        let advance = Advance::prepare(self, target, old, landed.commit, &commits)?;
        if let Some((command, spec)) = &landing.check {
            self.check(name, landed.commit.0, command, spec)?;
            if self.repo.refs.id_of(&self.finished_branch(&checkout)?)? != Some(position.tip) {
                return Err(Refusal::Overtaken);
            }
        }
        record.write(&landed)?;
        advance
            .carry_out(self, &commits, &format!("wtjail land {name}"), turn)
            .map(|()| landed)
    }

    /// The branch of a worktree in which nobody is at work, and all is committed.
    fn finished_branch(&self, checkout: &Checkout) -> Result<Bytes, Refusal> {
        let (root, jails) = (
            &checkout.root,
            Journals::read(&StateDir::of(&self.repo.common))?,
        );
        let name = shell_word(&show(root.file_name().unwrap_or_default()));
        if let Some(jail) = jails
            .running
            .iter()
            .find(|jail| jail.run.root.as_path().starts_with(root))
        {
            let why = format!("a jail is running there, as process {}", jail.run.pid);
            return Err(Refusal::no(
                why,
                format!("wait for it, or end it:  wtjail stop {name}"),
            ));
        }
        if let Some(doubt) = jails.doubt() {
            return Err(Refusal::no(
                format!("a jail may be running there: {}", doubt.message),
                "wait for it to end",
            ));
        }
        // Commits that are on no branch only keep the workspace from being removed.
        if let Some(loss) = self
            .losses(root)?
            .iter()
            .find(|loss| !matches!(loss, Loss::History { .. }))
        {
            return Err(Refusal::no(
                loss.to_string(),
                format!("commit or discard it, in {}", show(root)),
            ));
        }
        let branch = checkout
            .git_dir()
            .map(|git_dir| self.repo.branch_at(git_dir))
            .transpose()?
            .flatten();
        branch.ok_or_else(|| {
            Refusal::no(
                "it is on no git branch",
                "put it on one, with git switch -c NAME",
            )
        })
    }

    /// Removes the worktree if it is a workspace, and then the branch if wtjail made it.
    fn clear_away(&self, landed: &Landed, retention: Retention) -> Result<()> {
        let root: &Path = landed.root.as_path();
        let Some(name) = self.name_at(root) else {
            return Ok(());
        };
        if let Removal::Refused(why) = self.remove(&name, Caution::KeepWork, retention)?
            && self.admin_of(root)?.is_some()
        {
            warn(why.message);
            return Ok(());
        }
        let kept = if landed.made_branch {
            self.delete_branch(&name, &landed.branch, landed.tip.0)?
        } else {
            Some(NOT_MADE)
        };
        kept.inspect(|why| {
            warn(format!(
                "the branch {} stays: {why}",
                short_name(&landed.branch)
            ))
        });
        Ok(())
    }
}
