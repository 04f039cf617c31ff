//! From a call in the shared git directory to its outcome: what kind of change it is, its verdict,
//! and that effect.

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::SFlag;

use super::facts::LiveFacts;
use super::git_call::GitCall;
use super::judge::{Change, Verdict, judge};
use super::path::{GitPath, STASH};
use super::reason::{GitRefusal, Reason};
use crate::core::call::{Claim, Meta, Op, Outcome, Target};

impl GitCall<'_> {
    pub fn decide(&mut self) -> Result<Outcome, Box<GitRefusal>> {
        let call = self.call;
        if let Some(refused) = self.catch_up() {
            return refused;
        }
        if let Some(outcome) = self.divert() {
            return Ok(outcome);
        }
        if let Some(errno) = call.natural_error() {
            return Ok(Outcome::Failed(errno));
        }
        let (source, subject) = (&call.target, self.subject());
        let mut change = self.change();
        if call.destination.is_some() && change != Change::NotRegular {
            let from = self
                .relative(&source.path)
                .map(|relative| self.parse(relative));
            let removal = if source.is(SFlag::S_IFDIR) {
                Change::Alter
            } else {
                Change::Remove
            };
            match (
                from.map(|_| self.judge(removal, source)),
                self.relative(&subject.path),
            ) {
                // Callers take EXDEV as a reason to copy, and the copy is judged like any other
                // write.
                (Some(Verdict::Serve), None) => return Ok(Outcome::Failed(Errno::EXDEV)),
                (Some(Verdict::Serve), Some(_)) => change = from.map_or(change, Change::From),
                (Some(_), _) if call.op == Op::Link => return Ok(Outcome::Failed(Errno::EXDEV)),
                (Some(Verdict::Refuse(Reason::Hooks)), Some(to))
                    if self.parse(to) == GitPath::Hooks =>
                {
                    return self.refuse(Reason::Hooks, subject);
                }
                (Some(Verdict::Refuse(reason)), _) => return self.refuse(reason, source),
                (Some(_), _) => return self.refuse(Reason::ByHand, source),
                (None, _) => {
                    return match self.judge(
                        if subject.exists() {
                            Change::Rewrite
                        } else {
                            Change::Create
                        },
                        subject,
                    ) {
                        Verdict::Refuse(reason) => self.refuse(reason, subject),
                        _ => Ok(Outcome::Failed(Errno::EXDEV)),
                    };
                }
            }
        }
        let subject = if self.relative(&subject.path).is_some() {
            subject
        } else {
            source
        };
        let target = self.parse(self.relative(&subject.path).unwrap_or_default());
        match self.judge(change, subject) {
            Verdict::Serve => Ok(self.serve()),
            Verdict::Take => Ok(self.take(None)),
            Verdict::Lock(standing) => Ok(self.take(Some(standing))),
            Verdict::Claim => Ok(self.claim(target)),
            Verdict::Publish => Ok(self.publish()),
            Verdict::WriteInPlace(standing) => self
                .write_in_place(target, standing)
                .or_else(|reason| self.refuse(reason, subject)),
            Verdict::Inspect => self
                .inspect(target)
                .or_else(|reason| self.refuse(reason, subject)),
            Verdict::Refuse(_) if call.changes_nothing() => Ok(Outcome::Done),
            Verdict::Refuse(reason) => self.refuse(reason, subject),
        }
    }

    /// Takes in what was written in place to the ref that the call is about. If that had to be
    /// undone, the call fails.
    fn catch_up(&mut self) -> Option<Result<Outcome, Box<GitRefusal>>> {
        let name = self
            .parse(self.relative(&self.subject().path)?)
            .reference()?;
        self.in_place.claim(self.owner, |written| written == name);
        if name != STASH {
            return None;
        }
        let undone = self
            .in_place
            .review_stash_log(self.owner, self.held.locked(STASH).is_some())?;
        Some(self.refuse(undone.reason, self.subject()))
    }

    fn change(&self) -> Change<'static> {
        let target = &self.call.target;
        let is_plain = !target.exists() || target.is(SFlag::S_IFREG) || target.is(SFlag::S_IFDIR);
        match &self.call.op {
            Op::Unlink => Change::Remove,
            _ if !is_plain => Change::NotRegular,
            Op::Open { flags, .. } if flags.contains(OFlag::O_TMPFILE) => Change::NotRegular,
            Op::Open { .. } if !target.exists() => Change::Create,
            Op::Open { flags, .. }
                if flags.contains(OFlag::O_APPEND) && !flags.contains(OFlag::O_TRUNC) =>
            {
                Change::Append
            }
            Op::Rename { flags } if !(*flags - RenameFlags::RENAME_NOREPLACE).is_empty() => {
                Change::NotRegular
            }
            Op::Open { .. } | Op::Truncate { .. } | Op::Rename { .. } | Op::Link => Change::Rewrite,
            Op::Mkdir { .. } => Change::MakeDir,
            Op::Rmdir => Change::RemoveDir,
            Op::Meta(Meta::Times(times)) if is_about_now(times[1]) => Change::Touch,
            Op::Meta(Meta::Chmod(mode))
                if target
                    .stat()
                    .is_ok_and(|now| self.settings.is_shared_mode(now.st_mode, *mode)) =>
            {
                Change::Share
            }
            Op::Meta(_) | Op::Control | Op::Read { .. } | Op::Connect => Change::Alter,
            Op::Mknod { .. } | Op::Bind | Op::Symlink { .. } => Change::NotRegular,
        }
    }

    fn judge(&self, change: Change<'_>, target: &Target) -> Verdict {
        let relative = self.relative(&target.path).unwrap_or_default();
        let holds_target = self.held.has(relative, || target.id());
        judge(
            change,
            self.parse(relative),
            &LiveFacts {
                owner: self.owner,
                held: self.held,
                holds_target,
                git: &|| self.git(),
            },
        )
    }

    fn git(&self) -> Option<&Claim> {
        self.caller
            .identity()
            .verified_git(|file| (self.is_writable)(file) || self.relative(file).is_some())
    }

    fn refuse(&self, reason: Reason, target: &Target) -> Result<Outcome, Box<GitRefusal>> {
        Err(GitRefusal::new(reason, &target.path, &self.owner.checkout))
    }
}

/// Ageing an object would get it pruned, so only the present counts as a touch.
fn is_about_now((seconds, nanoseconds): (i64, i64)) -> bool {
    let now = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    nanoseconds == libc::UTIME_NOW || seconds.abs_diff(now as i64) < 60
}
