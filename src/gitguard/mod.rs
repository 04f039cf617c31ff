//! The git rules, applied to calls in the shared git directory. `judge` holds the rules; this carries them out.

pub mod config;
mod held;
mod inspect;
mod judge;
mod launch_branch;
mod owner;
pub mod packed;
pub mod path;
mod reason;
mod refs;
mod session;
mod settings;
pub mod shallow;

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, Mutex};

use gix::bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags, renameat2};
use nix::sys::stat::SFlag;
use nix::unistd::{UnlinkatFlags, unlinkat};

pub use launch_branch::forget as forget_worktree;
pub use session::{Terms, recover};
pub use settings::for_jailed_git;

use crate::call::{Call, Caller, Meta, Op, Outcome, Target};
use crate::model::bytes::{Bytes, as_path, of_path};
use crate::model::files::read_if_present;
use crate::model::lock;
use crate::policy::{Program, Refusal};
use crate::repo::{Kind as CheckoutKind, WorktreeId};
use crate::state::ledger::{Kind, Proof};
use crate::state::runs::Event;
use crate::sys::fs::FileId;
use held::Held;
use judge::{Change, Facts, Verdict, judge};
use owner::{Owner, Standing};
use path::GitPath;
use reason::Reason;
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

/// One call, while it is judged and made. It keeps the jail's other git calls waiting.
struct Request<'a> {
    guard: &'a GitGuard,
    owner: &'a Owner,
    call: &'a Call,
    caller: &'a Caller<'a>,
    held: &'a mut Held,
    superseded: &'a mut HashSet<Bytes>,
    switching: &'a mut bool,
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

impl<'a> Request<'a> {
    /// The file that ends up changed: a rename's destination, and otherwise the target.
    fn subject(&self) -> &'a Target {
        self.call.destination.as_ref().unwrap_or(&self.call.target)
    }

    fn decide(&mut self) -> Outcome {
        let call = self.call;
        if let Some(errno) = call.natural_error() {
            return Outcome::Failed(errno);
        }
        let (source, subject) = (&call.target, self.subject());
        let mut change = self.change();
        if call.destination.is_some() && change != Change::Exotic {
            let from = self.guard.relative(&source.path).map(|relative| self.guard.parse(relative));
            let removal = if source.is(SFlag::S_IFDIR) { Change::Alter } else { Change::Remove };
            match (from.map(|_| self.judge(removal, source)), self.guard.relative(&subject.path)) {
                // Callers take EXDEV as a reason to copy, and the copy is judged like any other write.
                (Some(Verdict::Serve), None) => return Outcome::Failed(Errno::EXDEV),
                (Some(Verdict::Serve), Some(_)) => change = from.map_or(change, Change::From),
                (Some(_), _) if call.op == Op::Link => return Outcome::Failed(Errno::EXDEV),
                (Some(Verdict::Refuse(reason)), _) => return self.refuse(reason, source),
                (Some(_), _) => return self.refuse(Reason::ByHand, source),
                (None, _) => {
                    return match self.judge(if subject.exists() { Change::Rewrite } else { Change::Create }, subject) {
                        Verdict::Refuse(reason) => self.refuse(reason, subject),
                        _ => Outcome::Failed(Errno::EXDEV),
                    };
                }
            }
        }
        let subject = if self.guard.relative(&subject.path).is_some() { subject } else { source };
        let target = self.guard.parse(self.guard.relative(&subject.path).unwrap_or_default());
        match self.judge(change, subject) {
            Verdict::Serve => self.serve(),
            Verdict::Take => self.take(None),
            Verdict::Lock(standing) => self.take(Some(standing)),
            Verdict::Claim => self.claim(target),
            Verdict::Publish => self.publish(),
            Verdict::Inspect => self.inspect(target).unwrap_or_else(|reason| self.refuse(reason, subject)),
            Verdict::Refuse(_) if call.changes_nothing() => Outcome::Done,
            Verdict::Refuse(reason) => self.refuse(reason, subject),
        }
    }

    fn change(&self) -> Change<'static> {
        let target = &self.call.target;
        let is_plain = !target.exists() || target.is(SFlag::S_IFREG) || target.is(SFlag::S_IFDIR);
        match &self.call.op {
            Op::Unlink => Change::Remove,
            _ if !is_plain => Change::Exotic,
            Op::Open { flags, .. } if flags.contains(OFlag::O_TMPFILE) => Change::Exotic,
            Op::Open { .. } if !target.exists() => Change::Create,
            Op::Open { flags, .. } if flags.contains(OFlag::O_APPEND) && !flags.contains(OFlag::O_TRUNC) => {
                Change::Append
            }
            Op::Rename { flags } if !(*flags - RenameFlags::RENAME_NOREPLACE).is_empty() => Change::Exotic,
            Op::Open { .. } | Op::Truncate { .. } | Op::Rename { .. } | Op::Link => Change::Rewrite,
            Op::Mkdir { .. } => Change::MakeDir,
            Op::Rmdir => Change::RemoveDir,
            Op::Meta(Meta::Times(times)) if is_about_now(times[1]) => Change::Touch,
            Op::Meta(Meta::Chmod(mode))
                if target.stat().is_ok_and(|now| self.guard.settings.is_shared_mode(now.st_mode, *mode)) =>
            {
                Change::Share
            }
            Op::Meta(_) => Change::Alter,
            Op::Mknod { .. } | Op::Bind | Op::Symlink { .. } => Change::Exotic,
        }
    }

    fn judge(&self, change: Change<'_>, target: &Target) -> Verdict {
        let relative = self.guard.relative(&target.path).unwrap_or_default();
        let holds = self.held.has(relative, || target.id());
        judge(
            change,
            self.guard.parse(relative),
            &Owned { owner: self.owner, held: self.held, holds, program: &|| self.caller.program() },
        )
    }

    fn standing_of(&self, name: &[u8]) -> Standing {
        self.held.locked(name).cloned().unwrap_or_else(|| self.owner.standing(name))
    }

    fn note_switching(&mut self) {
        note_switching(self.held, self.switching);
    }

    fn refuse(&self, reason: Reason, target: &Target) -> Outcome {
        let reference = self.guard.relative(&target.path).and_then(|relative| self.guard.parse(relative).reference());
        reason.refusal(&target.path, reference, self.caller.program(), &self.owner.checkout.root).into()
    }

    fn serve(&mut self) -> Outcome {
        let call = self.call;
        let relative = self.guard.relative(&call.target.path).unwrap_or_default();
        if matches!(call.op, Op::Open { .. }) && is_checkouts_lock(relative) && !call.target.exists() {
            return self.take(None);
        }
        let result = call.perform(self.caller);
        if result.is_ok() && matches!(call.op, Op::Unlink | Op::Rmdir | Op::Rename { .. }) {
            self.release_source();
        }
        result.into()
    }

    fn release_source(&mut self) {
        self.held.release(self.guard.relative(&self.call.target.path).unwrap_or_default());
    }

    fn take(&mut self, standing: Option<Standing>) -> Outcome {
        let (call, subject, caller) = (self.call, self.subject(), self.caller);
        let relative = self.guard.relative(&subject.path).unwrap_or_default();
        let may_replace =
            self.guard.parse(relative) == GitPath::LogInTransit || self.held.has(relative, || subject.id());
        let result = self.held.take(relative, standing, || match &call.op {
            // The name was free when it was judged. Only an exclusive create proves that it still is.
            Op::Open { flags, mode } => {
                let file = call.target.create(*flags | OFlag::O_EXCL, *mode, caller)?;
                FileId::at(file.as_fd(), Path::new("")).map(|id| (Some(file), id))
            }
            Op::Rename { .. } if !may_replace => {
                rename_new(&call.target, subject).and_then(|()| Ok((None, subject.id()?)))
            }
            _ => call.perform(caller).and_then(|done| Ok((done, subject.id()?))),
        });
        if result.is_ok() && matches!(call.op, Op::Rename { .. }) {
            self.release_source();
        }
        result.into()
    }

    fn claim(&mut self, target: GitPath<'_>) -> Outcome {
        let (outcome, path) = (self.serve(), &self.call.target.path);
        match (&outcome, target) {
            (Outcome::Done, GitPath::Admin(name)) => {
                self.owner.record(Kind::Worktree, name, WorktreeId::of_admin(path).map(|id| Proof::made_at(id.born)));
            }
            (Outcome::Opened(_), GitPath::Rerere(hash, _, variant)) => {
                self.owner.record(Kind::Rerere, &[hash, variant].concat(), resolution_proof(path));
            }
            _ => {}
        }
        outcome
    }

    /// An object's name stands for its content, so one that is already there is as good as the new one.
    fn publish(&mut self) -> Outcome {
        if self.call.op == Op::Link {
            return self.serve();
        }
        match rename_new(&self.call.target, self.subject()) {
            Ok(()) => {
                self.release_source();
                Outcome::Done
            }
            Err(Errno::EEXIST) => self.discard_source(),
            Err(errno) => Outcome::Failed(errno),
        }
    }
}

/// Renames without replacing. NFS and some others have no flag for that.
fn rename_new(from: &Target, to: &Target) -> Result<(), Errno> {
    let ((dir, name), (to_dir, to_name)) = (from.at(), to.at());
    match renameat2(dir, name, to_dir, to_name, RenameFlags::RENAME_NOREPLACE) {
        Err(Errno::EINVAL) => nix::unistd::linkat(dir, name, to_dir, to_name, nix::fcntl::AtFlags::empty())
            .and_then(|()| unlinkat(dir, name, UnlinkatFlags::NoRemoveDir)),
        result => result,
    }
}

/// Ageing an object would get it pruned, so only the present counts as a touch.
fn is_about_now((seconds, nanoseconds): (i64, i64)) -> bool {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    nanoseconds == libc::UTIME_NOW || seconds.abs_diff(now as i64) < 60
}

fn resolution_proof(preimage: &Path) -> Option<Proof> {
    FileId::of(preimage).ok().map(|id| Proof::made_at(id.born.unwrap_or(id.inode as i64)))
}

/// The facts for `judge`, looked up as it asks.
struct Owned<'a> {
    owner: &'a Owner,
    held: &'a Held,
    holds: bool,
    program: &'a dyn Fn() -> &'a Program,
}

impl Facts for Owned<'_> {
    fn holds(&self) -> bool {
        self.holds
    }

    fn holds_path(&self, path: &[u8]) -> bool {
        self.held.has(path, || FileId::of(&self.owner.checkout.repo.common.join(as_path(path))))
    }

    fn standing(&self, name: &[u8]) -> Standing {
        self.held.locked(name).cloned().unwrap_or_else(|| self.owner.standing(name))
    }

    fn may_stand_by(&self, name: &[u8]) -> bool {
        let program = (self.program)();
        name.starts_with(b"refs/jj/keep/")
            || program.is_git(&["reset"])
            || (program.is_git(&["fetch"]) && name.starts_with(b"refs/tags/"))
    }

    fn owns_worktree(&self, name: &[u8]) -> bool {
        self.owner.made_worktree(&self.owner.admin_dir(name))
    }

    fn owns_resolution(&self, hash: &[u8], variant: &[u8]) -> bool {
        let checkout = &self.owner.checkout;
        let image = |stem: &str| {
            checkout.repo.common.join(as_path(&[b"rr-cache/", hash, b"/", stem.as_bytes(), variant].concat()))
        };
        let name = [hash, variant].concat();
        // A conflict that this worktree is in the middle of is its own, whoever started the merge.
        let is_open_here = || {
            let open =
                checkout.git_dir().and_then(|git_dir| read_if_present(&git_dir.join("MERGE_RR"), 1 << 24).ok()?);
            open.is_some_and(|open| open.contains_str([&name[..], b"\t"].concat())) && !image("postimage").exists()
        };
        resolution_proof(&image("preimage")).is_some_and(|proof| self.owner.proves(Kind::Rerere, &name, &proof))
            || is_open_here()
    }

    fn is_in_place(&self) -> bool {
        self.owner.checkout.kind == CheckoutKind::Main
    }
}
