//! Moving a branch forward, together with the index and the files of the checkout that is on it.
//!
//! The move is recorded before it is made, so that the next landing can finish it after a kill.
//! The caller holds the landing lock.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use serde::{Deserialize, Serialize};

use super::files::Placement;
use super::holder::{Holder, IndexLock};
use super::not_landed::NotLanded;
use super::obstacles::Differences;
use super::records::{CommitId, LandingFile};
use super::updater::Updater;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::Repo;
use crate::core::store::lock::poll_until;
use crate::core::sys::process::pass_descriptor;
use crate::spec::Retention;
use crate::status::Commits;
use crate::wording::{counted, warn};
use crate::workspace::branch::short_name;
use crate::workspace::git::{GitSession, git, output_within};
use crate::workspace::interrupted::remove_if_stale;
use crate::workspace::wait::SHORT_STEP;

/// How long another git that holds the branch's lock gets to move the branch.
const RIVAL_TIMEOUT: Duration = Duration::from_secs(1);

/// The move of `branch` from `old` to `new`, as it is recorded.
#[derive(Deserialize, Serialize)]
pub(super) struct Advance {
    branch: Bytes,
    old: CommitId,
    new: CommitId,
    /// The checkout that is on the branch, if one is.
    holder: Option<Holder>,
    placements: Vec<Placement>,
}

/// What the landing that makes a move brings to it.
pub(super) struct Mover<'a> {
    /// It goes in the branch's reflog.
    pub reason: &'a str,
    pub landing_lock: &'a File,
    /// That of the checkpoint of replaced files.
    pub retention: Retention,
}

impl Advance {
    /// Refuses now what would be refused later, as far as that can be told. It changes nothing.
    pub fn prepare(
        repo: &Repo,
        branch: &Bytes,
        old: CommitId,
        new: CommitId,
        commits: &Commits,
    ) -> Result<Self, NotLanded> {
        let advance = Self {
            branch: branch.clone(),
            old,
            new,
            holder: Holder::of(repo, branch)?,
            placements: Vec::new(),
        };
        if let Some(updater) = advance.updater(repo)? {
            updater.clear_staging()?;
            updater.plan(&advance.differences(commits)?)?;
        }
        Ok(advance)
    }

    /// Moves the branch, and then its checkout.
    pub fn carry_out(
        mut self,
        repo: &Repo,
        commits: &Commits,
        mover: &Mover<'_>,
    ) -> Result<(), NotLanded> {
        let record = LandingFile::of_advance(repo);
        let differences = self.differences(commits)?;
        if let Some(updater) = self.updater(repo)? {
            updater.stage_files(&differences)?;
        }
        record.write(&self)?;

        let _uninterrupted = Uninterrupted::begin()?;
        let moved = self.lock_and_move(repo, &record, &differences, mover);
        if moved.is_err() {
            record
                .remove()
                .ignore("forgetting a landing that did not happen");
        }
        let index_lock = moved?;

        if let Err(error) = self.update_checkout(repo) {
            let error = error.at("the branch has moved, but its checkout has not");
            return Err(error.remedy("run this again to finish").into());
        }
        drop(index_lock);
        Ok(record.remove()?)
    }

    /// Locks the checkout's index, looks at the checkout once more, and moves the branch.
    fn lock_and_move(
        &mut self,
        repo: &Repo,
        record: &LandingFile,
        differences: &Differences,
        mover: &Mover<'_>,
    ) -> Result<Option<IndexLock>, NotLanded> {
        let index_lock = match &self.holder {
            Some(holder) => Some(IndexLock::take(holder, record)?),
            None => None,
        };
        if Holder::of(repo, &self.branch)? != self.holder {
            return Err(NotLanded::Overtaken);
        }

        if let Some(updater) = self.updater(repo)? {
            let mut placements = updater.plan(differences)?;
            for placement in &mut placements {
                placement.note_content(updater.root);
            }
            updater.refuse_without_room(&placements)?;
            updater.save_replaced(&placements, mover.reason, mover.retention)?;
            updater.stage_index()?;
            self.placements = placements;
        }
        record.write(self)?;

        self.move_branch(repo, mover.reason, mover.landing_lock)?;
        Ok(index_lock)
    }

    fn move_branch(&self, repo: &Repo, reason: &str, landing_lock: &File) -> Result<(), NotLanded> {
        let mut update = git(repo)?;
        update.args(["update-ref", "-m", reason]);
        update.arg(self.branch.as_path());
        update.args([self.new.to_string(), self.old.to_string()]);

        // This git outlives a killed wtjail, and the next landing must wait for it.
        let shared_lock = landing_lock
            .try_clone()
            .context(|| "cannot hand on the landing lock")?;
        pass_descriptor(&mut update, shared_lock.into());
        let Err(error) = output_within(&mut update, SHORT_STEP, GitSession::Detached) else {
            return Ok(());
        };

        // One of the operator's commits may hold the branch's lock at this moment.
        let deadline = Instant::now() + RIVAL_TIMEOUT;
        let moved_to = poll_until(deadline, || match repo.refs.id_of(&self.branch) {
            Ok(tip) if tip != Some(self.old.0) => Some(tip),
            Ok(_) | Err(_) => None,
        });
        match moved_to {
            Some(tip) if tip == Some(self.new.0) => Ok(()),
            Some(_) => Err(NotLanded::Overtaken),
            None => {
                let branch = short_name(&self.branch);
                Err(error.at(format!("cannot move {branch}")).into())
            }
        }
    }

    fn update_checkout(&self, repo: &Repo) -> Result<()> {
        let Some(updater) = self.updater(repo)? else {
            return Ok(());
        };
        match updater.apply(&self.placements)? {
            0 => Ok(()),
            edited => {
                let files = counted(edited, "file");
                Err(Error::repository(format!("{files} changed meanwhile")))
            }
        }
    }

    /// Finishes a move that was killed after the branch had moved, or else clears its record away.
    pub fn recover(repo: &Repo) -> Result<(), NotLanded> {
        let record = LandingFile::of_advance(repo);
        let Some(killed) = record.read::<Self>()? else {
            return Ok(());
        };

        let branch = killed.branch.as_path();
        for locked in [branch, Path::new("HEAD"), Path::new("reftable/tables.list")] {
            remove_if_stale(&repo.common.join(locked).with_added_extension("lock"));
        }

        let _uninterrupted = Uninterrupted::begin()?;
        killed.resume(repo, &record)?;
        Ok(record.remove()?)
    }

    /// Brings the checkout along, if it is still there and its HEAD is the new commit.
    fn resume(&self, repo: &Repo, record: &LandingFile) -> Result<(), NotLanded> {
        let Some(holder) = &self.holder else {
            return Ok(());
        };
        let git_dir = holder.git_dir.as_path();
        if !git_dir.is_dir() {
            return Ok(());
        }

        let _index_lock = IndexLock::take(holder, record)?;
        if repo.refs.head_id(git_dir)? != Some(self.new.0) {
            return Ok(());
        }

        let updater = Updater::new(repo, holder, &self.branch, self.old, self.new)?;
        let root = show(updater.root);
        if let Err(error) = updater.stage_index() {
            // Git has been used there since, and what was staged then must not be replaced.
            warn(format!(
                "an earlier landing cannot be finished, so check git status in {root}: {}",
                error.message
            ));
            return Ok(());
        }

        updater.apply(&self.placements).map_err(|error| {
            let record = show(record.path());
            error
                .at(format!("an earlier landing has yet to reach {root}"))
                .remedy("mend that, and run this again")
                .remedy(format!(
                    "or bring the files along yourself, and remove {record}"
                ))
        })?;
        Ok(())
    }

    fn differences(&self, commits: &Commits) -> Result<Differences> {
        commits.differences(Some(self.old.0), Some(self.new.0))
    }

    /// Returns `None` if no checkout is on the branch.
    fn updater<'a>(&'a self, repo: &'a Repo) -> Result<Option<Updater<'a>>> {
        let Some(holder) = &self.holder else {
            return Ok(None);
        };
        Updater::new(repo, holder, &self.branch, self.old, self.new).map(Some)
    }
}

/// Blocks Ctrl-C and the other signals that end a process politely, until it is dropped.
struct Uninterrupted {
    previous_mask: SigSet,
}

impl Uninterrupted {
    fn begin() -> Result<Self> {
        let ending = [
            Signal::SIGINT,
            Signal::SIGTERM,
            Signal::SIGHUP,
            Signal::SIGQUIT,
        ];
        let previous_mask = SigSet::from_iter(ending)
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .context(|| "cannot put off signals")?;
        Ok(Self { previous_mask })
    }
}

impl Drop for Uninterrupted {
    fn drop(&mut self) {
        self.previous_mask
            .thread_set_mask()
            .ignore("letting signals through");
    }
}
