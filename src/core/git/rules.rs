//! One jail's git rules, as the broker uses them while the jail runs.
//!
//! One mutex is held from the judging of a call to its end, so a jail cannot race against itself.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::git_call::{GitActivity, GitCall};
use super::head::HeadFile;
use super::judge::{FileChange, GitVerdict, judge};
use super::links::WorktreeLinks;
use super::live_facts::LiveGitFacts;
use super::locks::Locks;
use super::owner::Owner;
use super::path::{GitPath, STASH, is_checkouts_lock, relative_to};
use super::reason::{Culprit, GitRefusal, Reason};
use super::repo_settings::RepoSettings;
use super::run_journal::RunJournal;
use super::standing::Standing;
use crate::core::base::bytes::Bytes;
use crate::core::base::{Context, Ignore, Result, lock};
use crate::core::call::{Call, Caller, Op, Outcome};
use crate::core::repo::Checkout;

/// What a call meets once the run has been cleared up.
const CLOSED: Outcome = Outcome::Failed(Errno::EACCES);

pub struct GitRules {
    pub(super) owner: Arc<Owner>,
    pub(super) settings: RepoSettings,
    pub(super) state: Mutex<GitActivity>,
    pub(super) links: WorktreeLinks,
    /// The launcher of a jail that was already running in the worktree.
    pub occupant: Option<u32>,
}

/// What the broker does with the rules.
impl GitRules {
    /// Judges a call that has an end in the shared git directory, and makes it if it is allowed.
    /// Any other end is known to be writable.
    pub(in crate::core) fn handle(
        &self,
        call: &Call,
        caller: &Caller<'_>,
        is_writable: &dyn Fn(&Path) -> bool,
    ) -> Result<Outcome, Box<GitRefusal>> {
        self.with_git_call(call, caller, is_writable, |git_call| git_call.decide())
            .unwrap_or(Ok(CLOSED))
    }

    /// Whether a call that the jail may make anyway is on one of git's locks in the worktree's
    /// admin dir.
    pub(in crate::core) fn tracks(&self, call: &Call) -> bool {
        let relative = self.relative(&call.target.path);
        relative.is_some_and(is_checkouts_lock)
            && matches!(call.op, Op::Open { .. } | Op::Unlink | Op::Rename { .. })
    }

    /// Follows a call that `tracks` picked, so that the lock can be removed after a kill.
    pub(in crate::core) fn track(&self, call: &Call, caller: &Caller<'_>) -> Outcome {
        let follow = |git_call: &mut GitCall<'_>| match call.op {
            // The caller opens the lock itself. Handing over a descriptor is the slowest way to end
            // a call, and a commit takes four of these locks.
            Op::Open { flags, .. } if !call.op.truncates_unopened() => {
                if flags.contains(OFlag::O_CREAT) && !call.target.exists() {
                    let relative = git_call.relative_or_empty(&call.target.path);
                    git_call.state.locks.expect(relative);
                }
                Outcome::Pass
            }
            _ => git_call.serve(),
        };
        self.with_git_call(call, caller, &|_| true, follow)
            .unwrap_or(CLOSED)
    }

    /// Takes note if `call` may change which branch a worktree is on. If that fails, the call must
    /// fail too.
    pub(in crate::core) fn watch_head(&self, call: &Call) -> io::Result<()> {
        let Some((worktree, file)) = self.head_written_by(call) else {
            return Ok(());
        };

        let state = &mut *lock(&self.state);
        state
            .direct_writes
            .claim(&self.owner, |name| name.starts_with(b"refs/heads/"));
        if file != HeadFile::RebaseOrBisect {
            self.owner.leave_branch(&worktree);
        }

        let journal = &mut state.locks.journal;
        let recorded = match file {
            // Only the new tables tell whether HEAD is among what changes.
            HeadFile::SharedTables => Ok(()),
            _ if worktree == self.owner.id.name => journal.record_switch(),
            _ => journal.record_switch_in(&worktree),
        };
        if let Err(error) = &recorded {
            let note = format!(
                "git could not change HEAD, because the run's journal cannot be written: {error}"
            );
            if !state.notes.contains(&note) {
                state.notes.push(note);
            }
        }
        recorded
    }

    /// If the worktree has been moved and `path` lies in its new place, returns what to say.
    pub(in crate::core) fn move_that_closes(&self, path: &Path) -> Option<String> {
        let moved = self.links.moved(&self.owner.checkout)?;
        path.starts_with(moved.root).then_some(moved.note)
    }

    pub(in crate::core) fn allow_refs(&self, globs: &[String]) {
        lock(&self.owner.allowed).extend_from_slice(globs);
    }

    /// Runs `action` with the state locked. Returns `None` if the run has been cleared up.
    fn with_git_call<T>(
        &self,
        call: &Call,
        caller: &Caller<'_>,
        is_writable: &dyn Fn(&Path) -> bool,
        action: impl FnOnce(&mut GitCall<'_>) -> T,
    ) -> Option<T> {
        let state = &mut *lock(&self.state);
        if state.is_closed {
            return None;
        }

        let result = action(&mut GitCall {
            settings: &self.settings,
            owner: &self.owner,
            call,
            caller,
            is_writable,
            state,
        });
        if let Some((worktree, _)) = self.head_written_by(call) {
            self.note_arrival(&worktree, &mut state.locks.journal);
        }
        Some(result)
    }

    /// Records the branch that `worktree` is on, now that its HEAD has been written.
    fn note_arrival(&self, worktree: &Bytes, journal: &mut RunJournal) {
        let owner = &self.owner;
        let own_branch = owner.arrive_on_branch(worktree);

        // The launch branch is in the journal's header already.
        let is_new_branch = own_branch.is_some() && own_branch != owner.launch_branch;
        if *worktree != owner.id.name || is_new_branch {
            // Without this line, a kill can only leave less owned.
            journal
                .record_branch(worktree, own_branch)
                .ignore("writing to the journal");
        }
    }

    /// Which worktree's branch `call` may change, of the jail's own and those that it made.
    fn head_written_by(&self, call: &Call) -> Option<(Bytes, HeadFile)> {
        let subject = call.destination.as_ref().unwrap_or(&call.target);
        let (worktree, file) = HeadFile::parse(self.relative(&subject.path)?)?;

        let owner = &self.owner;
        let repo = &owner.checkout.repo;
        let is_the_jails = worktree == owner.id.name
            || (!worktree.is_empty() && owner.made_worktree(&repo.git_dir_named(&worktree)));
        is_the_jails.then_some((worktree, file))
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        relative_to(&self.owner.checkout.repo.common, path)
    }
}

/// What the launcher and the guards may ask of the rules.
impl GitRules {
    /// For each entry of the stash, newest first, whether the jail may drop it.
    pub fn owned_stash_entries(&self) -> Result<Vec<bool>> {
        let owner = &self.owner;
        let owns_all = owner.standing(STASH) == Standing::Open;
        let log = owner.checkout.repo.refs.log(STASH)?;
        let newest_first = log.iter().rev();
        Ok(newest_first
            .map(|entry| owns_all || owner.owns_stash(entry.id))
            .collect())
    }

    /// The refusal that writing a file at `path` by hand would meet, if any.
    pub fn check(&self, path: &Path) -> Option<Box<GitRefusal>> {
        let checkout = &self.owner.checkout;
        let target = GitPath::parse(self.relative(path)?, checkout.repo.refs.storage());
        let change = if path.exists() {
            FileChange::Rewrite
        } else {
            FileChange::Create
        };
        let facts = LiveGitFacts {
            owner: &self.owner,
            locks: &Locks::default(),
            holds_target: false,
            git: &|| None,
        };

        let reason = match judge(change, target, &facts) {
            GitVerdict::Refuse(reason) => reason,
            // Of the files that are written without a rename, only the stash's log is inspected.
            GitVerdict::Inspect => Reason::Stash,
            _ => return None,
        };
        Some(GitRefusal::new(reason, path, checkout))
    }

    /// Assumes that the jail switches branches, for when there is no broker to see it.
    pub fn assume_switching(&self) -> Result<()> {
        let journal = &mut lock(&self.state).locks.journal;
        journal
            .record_switch()
            .context(|| "cannot write to the run's journal")
    }

    /// Judges the writes that could not be judged as they were made. Call it when the jail's
    /// command has ended.
    pub fn review(&self) -> Vec<(Box<GitRefusal>, Culprit)> {
        let mut state = lock(&self.state);
        let hooks = state.stand_ins.review();
        let refs = state.direct_writes.review(&self.owner);

        let mut refusals = Vec::new();
        for late in hooks.into_iter().chain(refs) {
            let refusal = GitRefusal::new(late.reason, &late.path, &self.owner.checkout);
            refusals.push((refusal, late.culprit));
        }
        refusals
    }

    /// Puts back any link to the repository that was changed, and returns the report's notes.
    pub fn verify(&self) -> Vec<String> {
        let mut notes = lock(&self.state).notes.clone();
        notes.extend(self.owner.ledger.note(&self.owner.id));

        match self.links.moved(&self.owner.checkout) {
            Some(moved) => notes.push(moved.note),
            None => notes.extend(self.links.put_back()),
        }
        notes
    }

    pub fn checkout(&self) -> &Checkout {
        &self.owner.checkout
    }

    /// Who owns what. Code outside the git rules can ask it, but cannot change it.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// Whether the linked worktree with this admin dir is the jail's own, or one that it made.
    pub fn owns_admin(&self, admin: &Path) -> bool {
        self.owner.owns_admin(admin)
    }
}
