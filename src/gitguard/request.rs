//! One call in the shared git directory: what kind of change it is, and carrying out its verdict.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags, renameat2};
use nix::sys::stat::SFlag;
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::facts::{Owned, resolution_proof};
use super::held::Held;
use super::judge::{Change, Verdict, judge};
use super::owner::{Owner, Standing};
use super::path::GitPath;
use super::reason::Reason;
use super::{GitGuard, is_checkouts_lock, note_switching};
use crate::call::{Call, Caller, Meta, Op, Outcome, Target};
use crate::model::bytes::Bytes;
use crate::repo::WorktreeId;
use crate::state::ledger::{Kind, Proof};
use crate::sys::fs::FileId;

/// One call, while it is judged and made. It keeps the jail's other git calls waiting.
pub struct Request<'a> {
    pub guard: &'a GitGuard,
    pub owner: &'a Owner,
    pub call: &'a Call,
    pub caller: &'a Caller<'a>,
    pub held: &'a mut Held,
    pub superseded: &'a mut HashSet<Bytes>,
    pub switching: &'a mut bool,
}

impl<'a> Request<'a> {
    /// The file that ends up changed: a rename's destination, and otherwise the target.
    pub fn subject(&self) -> &'a Target {
        self.call.destination.as_ref().unwrap_or(&self.call.target)
    }

    pub fn decide(&mut self) -> Outcome {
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

    pub fn standing_of(&self, name: &[u8]) -> Standing {
        self.held.standing(self.owner, name)
    }

    pub fn note_switching(&mut self) {
        note_switching(self.held, self.switching);
    }

    fn refuse(&self, reason: Reason, target: &Target) -> Outcome {
        let reference = self.guard.relative(&target.path).and_then(|relative| self.guard.parse(relative).reference());
        reason.refusal(&target.path, reference, self.caller.program(), &self.owner.checkout.root).into()
    }

    pub fn serve(&mut self) -> Outcome {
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

    pub fn release_source(&mut self) {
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
