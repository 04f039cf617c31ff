//! The git rules, applied to calls in the shared git directory. `judge` has the rules, and `request` carries them out.

pub mod config;
mod facts;
mod held;
mod inspect;
mod judge;
mod launch_branch;
mod owner;
pub mod packed;
pub mod path;
mod reason;
mod refs;
mod request;
mod session;
mod settings;
pub mod shallow;

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use gix::bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::OFlag;

pub use launch_branch::forget as forget_worktree;
pub use session::{Announcement, recover};
pub use settings::for_jailed_git;

use crate::call::{Call, Caller, Op, Outcome};
use crate::model::bytes::{Bytes, of_path};
use crate::model::{Program, lock};
use crate::policy::Refusal;
use crate::state::runs::Event;
use facts::Owned;
use held::Held;
use judge::{Change, Verdict, judge};
use owner::Owner;
use path::GitPath;
use reason::Reason;
use request::Request;
use settings::Settings;

pub struct GitGuard {
    owner: Arc<Owner>,
    settings: Settings,
    state: Mutex<State>,
    /// The files that tie the worktree to its repository, as they were at launch.
    links: Vec<(std::path::PathBuf, Vec<u8>)>,
}

#[derive(Default)]
struct State {
    held: Held,
    /// Tables that this jail's compactions took off the list, and that it may therefore remove.
    superseded: HashSet<Bytes>,
    switching: bool,
    notes: Vec<String>,
    closed: bool,
}

impl GitGuard {
    /// Judges a call that has an end in the shared git directory. Any other end is known to be writable.
    pub fn handle(&self, call: &Call, caller: &Caller<'_>) -> Outcome {
        self.with_request(call, caller, |request| request.decide())
    }

    /// Whether a call that the jail may make anyway is on one of git's locks in the worktree's admin dir.
    pub fn tracks(&self, call: &Call) -> bool {
        self.relative(&call.target.path).is_some_and(is_checkouts_lock)
            && matches!(call.op, Op::Open { .. } | Op::Unlink | Op::Rename { .. })
    }

    /// Follows such a call, so that the lock can be removed after a kill.
    pub fn track(&self, call: &Call, caller: &Caller<'_>) -> Outcome {
        self.with_request(call, caller, |request| match call.op {
            // Handing over a descriptor is the slowest way to end a call, and a commit takes four of these locks.
            Op::Open { flags, .. } if !call.op.truncates_unopened() => {
                if flags.contains(OFlag::O_CREAT) && !call.target.exists() {
                    request.held.expect(self.relative(&call.target.path).unwrap_or_default());
                }
                Outcome::Pass
            }
            _ => request.serve(),
        })
    }

    /// Takes note if `call` may change which branch the worktree is on.
    pub fn watch_head(&self, call: &Call) {
        let path = &call.destination.as_ref().unwrap_or(&call.target).path;
        let own = self.owner.checkout.git_dir().and_then(|git_dir| of_path(path).strip_prefix(of_path(git_dir)));
        let names_branch = |own: &[u8]| {
            matches!(own, b"/HEAD" | b"/BISECT_START" | b"/rebase-merge" | b"/rebase-apply")
                || own.ends_with(b"/head-name")
                || (own == b"/reftable/tables.list" && self.owner.checkout.admin().is_some())
        };
        if own.is_some_and(names_branch) {
            let State { held, switching, .. } = &mut *lock(&self.state);
            note_switching(held, switching);
        }
    }

    /// What writing a file at `path` by hand would meet.
    pub fn check(&self, path: &Path) -> Option<Refusal> {
        let held = Held::default();
        let relative = self.relative(path)?;
        let (target, program) = (self.parse(relative), Program::default());
        let facts = Owned { owner: &self.owner, held: &held, holds: false, program: &|| &program };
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

    fn with_request(
        &self,
        call: &Call,
        caller: &Caller<'_>,
        action: impl FnOnce(&mut Request<'_>) -> Outcome,
    ) -> Outcome {
        let State { held, superseded, switching, closed, .. } = &mut *lock(&self.state);
        if *closed {
            return Outcome::Failed(Errno::EACCES);
        }
        action(&mut Request { guard: self, owner: &self.owner, call, caller, held, superseded, switching })
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        match of_path(path).strip_prefix(of_path(&self.owner.checkout.repo.common))? {
            [] => Some(b""),
            rest => rest.strip_prefix(b"/"),
        }
    }

    fn parse<'a>(&self, relative: &'a [u8]) -> GitPath<'a> {
        GitPath::parse(relative, self.owner.checkout.repo.refs.tables.is_some())
    }
}

fn note_switching(held: &mut Held, switching: &mut bool) {
    if !std::mem::replace(switching, true) {
        held.log(&Event::Switching);
    }
}

/// Whether it is a lock on one checkout's own state, such as its index.
fn is_checkouts_lock(relative: &[u8]) -> bool {
    let own =
        relative.strip_prefix(b"worktrees/").and_then(|rest| rest.split_once_str("/")).map_or(relative, |(_, own)| own);
    own.ends_with(b".lock") && (!own.contains(&b'/') || own.starts_with(b"reftable/"))
}
