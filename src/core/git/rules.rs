//! One jail's git rules, as the broker uses them while the jail runs.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::facts::LiveFacts;
use super::git_call::GitCall;
use super::head::{self, Part};
use super::held::Held;
use super::in_place::InPlace;
use super::judge::{Change, Verdict, judge};
use super::owner::Owner;
use super::path::{GitPath, is_checkouts_lock, relative_to};
use super::reason::{Culprit, GitRefusal, LateRefusal, Reason};
use super::settings::Settings;
use super::stand_in::StandIns;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Ignore, lock};
use crate::core::call::{Call, Caller, Op, Outcome};
use crate::core::sys::fs::FileId;

pub struct GitRules {
    pub(super) owner: Arc<Owner>,
    pub(super) settings: Settings,
    pub(super) state: Mutex<State>,
    /// The files that tie the worktree to its repository, as they were at launch.
    pub(super) links: Vec<(PathBuf, Vec<u8>)>,
    /// The inode of the worktree's root, by which it is known after a move.
    pub(super) root_inode: Option<u64>,
    /// The launcher of a jail that was already running in the worktree.
    pub occupant: Option<u32>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) held: Held,
    /// Tables that this jail's compactions took off the list, and that it may therefore remove.
    pub(super) superseded: HashSet<Bytes>,
    pub(super) stand_ins: StandIns,
    pub(super) in_place: InPlace,
    pub(super) notes: Vec<String>,
    pub(super) closed: bool,
}

impl GitRules {
    /// Judges a call that has an end in the shared git directory. Any other end is known to be
    /// writable.
    pub(in crate::core) fn handle(
        &self,
        call: &Call,
        caller: &Caller<'_>,
        is_writable: &dyn Fn(&Path) -> bool,
    ) -> Result<Outcome, Box<GitRefusal>> {
        self.with_git_call(call, caller, is_writable, |git_call| git_call.decide())
    }

    /// Whether a call that the jail may make anyway is on one of git's locks in the worktree's
    /// admin dir.
    pub(in crate::core) fn tracks(&self, call: &Call) -> bool {
        self.relative(&call.target.path)
            .is_some_and(is_checkouts_lock)
            && matches!(call.op, Op::Open { .. } | Op::Unlink | Op::Rename { .. })
    }

    /// Follows such a call, so that the lock can be removed after a kill.
    pub(in crate::core) fn track(&self, call: &Call, caller: &Caller<'_>) -> Outcome {
        self.with_git_call(call, caller, &|_| true, |git_call| {
            Ok(match call.op {
                // Handing over a descriptor is the slowest way to end a call, and a commit takes
                // four of these locks.
                Op::Open { flags, .. } if !call.op.truncates_unopened() => {
                    if flags.contains(OFlag::O_CREAT) && !call.target.exists() {
                        git_call
                            .held
                            .expect(self.relative(&call.target.path).unwrap_or_default());
                    }
                    Outcome::Pass
                }
                _ => git_call.serve(),
            })
        })
        .unwrap_or(Outcome::Failed(Errno::EACCES))
    }

    /// Takes note if `call` may change which branch a worktree is on. If that fails, the call must
    /// fail too.
    pub(in crate::core) fn watch_head(&self, call: &Call) -> io::Result<()> {
        let Some((worktree, part)) = self.head_written_by(call) else {
            return Ok(());
        };
        let State {
            held,
            notes,
            in_place,
            ..
        } = &mut *lock(&self.state);
        in_place.claim(&self.owner, |name| name.starts_with(b"refs/heads/"));
        if part != Part::Detour {
            self.owner.leave_branch(&worktree);
        }
        let recorded = match part {
            // Only the new tables tell whether HEAD is among what changes.
            Part::SharedTables => Ok(()),
            _ if worktree == self.owner.id.name => held.record_switch(),
            _ => held.record_switch_in(&worktree),
        };
        recorded.inspect_err(|error| {
            let note = format!(
                "git could not change HEAD, because the run's journal cannot be written: {error}"
            );
            if !notes.contains(&note) {
                notes.push(note);
            }
        })
    }

    /// Which worktree's branch `call` may change, of the jail's own and those that it made.
    fn head_written_by(&self, call: &Call) -> Option<(Bytes, Part)> {
        let path = &call.destination.as_ref().unwrap_or(&call.target).path;
        let (owner, (worktree, part)) = (&self.owner, head::written_at(self.relative(path)?)?);
        let is_made = || {
            !worktree.is_empty()
                && owner.made_worktree(&owner.checkout.repo.git_dir_named(&worktree))
        };
        (worktree == owner.id.name || is_made()).then_some((worktree, part))
    }

    /// Where `git worktree move` has put the worktree since the launch, and what to say about that.
    pub(super) fn moved(&self) -> Option<(PathBuf, String)> {
        let checkout = &self.owner.checkout;
        let root = checkout
            .moved_to()
            .filter(|root| FileId::of(root).is_ok_and(|id| Some(id.inode) == self.root_inode))?;
        let text = format!(
            "the worktree was moved from {} to {} during the run, and the jail cannot follow it; move it back, or start wtjail again there",
            show(&checkout.root),
            show(&root)
        );
        Some((root, text))
    }

    /// Says that the worktree was moved, if `path` lies where it was moved to.
    pub(in crate::core) fn move_that_closes(&self, path: &Path) -> Option<String> {
        let (root, text) = self.moved()?;
        path.starts_with(root).then_some(text)
    }

    /// What writing a file at `path` by hand would meet.
    pub fn check(&self, path: &Path) -> Option<Box<GitRefusal>> {
        let checkout = &self.owner.checkout;
        let target = GitPath::parse(self.relative(path)?, checkout.repo.refs.storage());
        let change = if path.exists() {
            Change::Rewrite
        } else {
            Change::Create
        };
        let facts = LiveFacts {
            owner: &self.owner,
            held: &Held::default(),
            holds_target: false,
            git: &|| None,
        };

        let reason = match judge(change, target, &facts) {
            Verdict::Refuse(reason) => reason,
            Verdict::Inspect => Reason::Stash,
            _ => return None,
        };
        Some(GitRefusal::new(reason, path, checkout))
    }

    /// Judges the writes that could not be judged as they were made. Call it when the jail's
    /// command has ended.
    pub fn review(&self) -> Vec<(Box<GitRefusal>, Culprit)> {
        let mut state = lock(&self.state);
        let mut late = state.stand_ins.review();
        late.extend(state.in_place.review(&self.owner));

        let refusal = |LateRefusal {
                           reason,
                           path,
                           culprit,
                       }| {
            (
                GitRefusal::new(reason, &path, &self.owner.checkout),
                culprit,
            )
        };
        late.into_iter().map(refusal).collect()
    }

    /// Who owns what. Outside the git rules it can only be asked.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// The name that the launch branch's upstream has on its remote.
    pub fn upstream(&self) -> Option<&Bytes> {
        self.settings.upstream.as_ref()
    }

    pub(in crate::core) fn allow_refs(&self, globs: &[String]) {
        lock(&self.owner.allowed).extend_from_slice(globs);
    }

    /// Whether the linked worktree with this admin dir is the jail's own, or one that it made.
    pub fn owns_admin(&self, admin: &Path) -> bool {
        self.owner.owns_admin(admin)
    }

    fn with_git_call(
        &self,
        call: &Call,
        caller: &Caller<'_>,
        is_writable: &dyn Fn(&Path) -> bool,
        action: impl FnOnce(&mut GitCall<'_>) -> Result<Outcome, Box<GitRefusal>>,
    ) -> Result<Outcome, Box<GitRefusal>> {
        let State {
            held,
            superseded,
            stand_ins,
            in_place,
            closed,
            ..
        } = &mut *lock(&self.state);
        if *closed {
            return Ok(Outcome::Failed(Errno::EACCES));
        }
        let owner = &self.owner;
        let outcome = action(&mut GitCall {
            settings: &self.settings,
            owner,
            call,
            caller,
            is_writable,
            held,
            superseded,
            stand_ins,
            in_place,
        });
        if let Some((worktree, _)) = self.head_written_by(call) {
            let branch = owner.arrive_on_branch(&worktree);
            // The journal's header has the launch branch. Without this line, a kill can only leave
            // less owned.
            if worktree != owner.id.name || (branch.is_some() && branch != owner.launch_branch) {
                held.record_branch(&worktree, branch)
                    .ignore("writing to the journal");
            }
        }
        outcome
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        relative_to(&self.owner.checkout.repo.common, path)
    }
}
