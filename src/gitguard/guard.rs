//! One jail's git rules, as the broker uses them while the jail runs.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::facts::LiveFacts;
use super::git_call::GitCall;
use super::held::Held;
use super::judge::{Change, Verdict, judge};
use super::owner::Owner;
use super::path::{GitPath, is_checkouts_lock, relative_to};
use super::reason::Reason;
use super::settings::Settings;
use crate::call::{Call, Caller, Op, Outcome};
use crate::model::bytes::{Bytes, of_path};
use crate::model::{Program, lock};
use crate::policy::Refusal;

pub struct GitGuard {
    pub(super) owner: Arc<Owner>,
    pub(super) settings: Settings,
    pub(super) state: Mutex<State>,
    /// The files that tie the worktree to its repository, as they were at launch.
    pub(super) links: Vec<(PathBuf, Vec<u8>)>,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) held: Held,
    /// Tables that this jail's compactions took off the list, and that it may therefore remove.
    pub(super) superseded: HashSet<Bytes>,
    pub(super) notes: Vec<String>,
    pub(super) closed: bool,
}

impl GitGuard {
    /// Judges a call that has an end in the shared git directory. Any other end is known to be writable.
    pub fn handle(&self, call: &Call, caller: &Caller<'_>) -> Outcome {
        self.with_git_call(call, caller, |git_call| git_call.decide())
    }

    /// Whether a call that the jail may make anyway is on one of git's locks in the worktree's admin dir.
    pub fn tracks(&self, call: &Call) -> bool {
        self.relative(&call.target.path).is_some_and(is_checkouts_lock)
            && matches!(call.op, Op::Open { .. } | Op::Unlink | Op::Rename { .. })
    }

    /// Follows such a call, so that the lock can be removed after a kill.
    pub fn track(&self, call: &Call, caller: &Caller<'_>) -> Outcome {
        self.with_git_call(call, caller, |git_call| match call.op {
            // Handing over a descriptor is the slowest way to end a call, and a commit takes four of these locks.
            Op::Open { flags, .. } if !call.op.truncates_unopened() => {
                if flags.contains(OFlag::O_CREAT) && !call.target.exists() {
                    git_call.held.expect(self.relative(&call.target.path).unwrap_or_default());
                }
                Outcome::Pass
            }
            _ => git_call.serve(),
        })
    }

    /// Takes note if `call` may change which branch the worktree is on. If that fails, the call must fail too.
    pub fn watch_head(&self, call: &Call) -> io::Result<()> {
        let path = &call.destination.as_ref().unwrap_or(&call.target).path;
        let own = self.owner.checkout.git_dir().and_then(|git_dir| of_path(path).strip_prefix(of_path(git_dir)));
        let names_branch = |own: &[u8]| {
            matches!(own, b"/HEAD" | b"/BISECT_START" | b"/rebase-merge" | b"/rebase-apply")
                || own.ends_with(b"/head-name")
                || (own == b"/reftable/tables.list" && self.owner.checkout.admin().is_some())
        };
        if !own.is_some_and(names_branch) {
            return Ok(());
        }
        let State { held, notes, .. } = &mut *lock(&self.state);
        held.record_switch().inspect_err(|error| {
            let note = format!("git could not change HEAD, because the run's journal cannot be written: {error}");
            if !notes.contains(&note) {
                notes.push(note);
            }
        })
    }

    /// What writing a file at `path` by hand would meet.
    pub fn check(&self, path: &Path) -> Option<Refusal> {
        let held = Held::default();
        let relative = self.relative(path)?;
        let (target, program) = (GitPath::parse(relative, self.owner.checkout.repo.refs.storage()), Program::default());
        let facts = LiveFacts { owner: &self.owner, held: &held, holds_target: false, program: &|| &program };
        match judge(if path.exists() { Change::Rewrite } else { Change::Create }, target, &facts) {
            Verdict::Refuse(reason) => Some(reason),
            Verdict::Inspect => Some(Reason::Stash),
            _ => None,
        }
        .map(|reason| reason.refusal(path, target.reference(), &program, &self.owner.checkout.root))
    }

    /// Whether the linked worktree with this admin dir is the jail's own, or one that it made.
    pub fn owns_admin(&self, admin: &Path) -> bool {
        self.owner.owns_admin(admin)
    }

    fn with_git_call(
        &self,
        call: &Call,
        caller: &Caller<'_>,
        action: impl FnOnce(&mut GitCall<'_>) -> Outcome,
    ) -> Outcome {
        let State { held, superseded, closed, .. } = &mut *lock(&self.state);
        if *closed {
            return Outcome::Failed(Errno::EACCES);
        }
        action(&mut GitCall { settings: &self.settings, owner: &self.owner, call, caller, held, superseded })
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        relative_to(&self.owner.checkout.repo.common, path)
    }
}
