//! From a call in the shared git directory to its outcome: what kind of change it is, what `judge`
//! says of that, and the effect of the verdict.

use std::time::{Duration, UNIX_EPOCH};

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::SFlag;

use super::direct_writes::NewEntries;
use super::git_call::GitCall;
use super::judge::{FileChange, GitVerdict, judge};
use super::live_facts::LiveGitFacts;
use super::path::{GitPath, STASH};
use super::reason::{GitRefusal, Reason};
use crate::core::call::{Claim, Meta, Op, Outcome, Target};

/// What the rules make of the source of a rename or a link.
enum MoveSource<'a> {
    /// The jail may remove it, and both ends are in the git directory.
    Removable(GitPath<'a>),
    /// The call fails with EXDEV. Callers then copy the file, and that is judged like any write.
    MustBeCopied,
}

impl<'a> GitCall<'a> {
    pub fn decide(&mut self) -> Result<Outcome, Box<GitRefusal>> {
        let call = self.call;
        self.review_direct_writes()?;
        if let Some(outcome) = self.redirect_to_stand_in() {
            return Ok(outcome);
        }
        if let Some(errno) = call.natural_error() {
            return Ok(Outcome::Failed(errno));
        }

        let mut change = self.change();
        if let Some(destination) = &call.destination
            && change != FileChange::NotRegular
        {
            match self.judge_source(destination)? {
                MoveSource::Removable(source) => change = FileChange::From(source),
                MoveSource::MustBeCopied => return Ok(Outcome::Failed(Errno::EXDEV)),
            }
        }

        // If only the source is in the git directory, the verdict is about the source.
        let judged = match self.relative(&self.subject().path) {
            Some(_) => self.subject(),
            None => &call.target,
        };
        let target = self.parse(self.relative_or_empty(&judged.path));

        let result = match self.judge(change, judged) {
            GitVerdict::Serve => Ok(self.serve()),
            GitVerdict::Take => Ok(self.take(None)),
            GitVerdict::Lock(standing) => Ok(self.take(Some(standing))),
            GitVerdict::Claim => Ok(self.claim(target)),
            GitVerdict::Publish => Ok(self.publish()),
            GitVerdict::WriteDirectly(standing) => self.write_directly(target, standing),
            GitVerdict::Inspect => self.inspect(target),
            GitVerdict::Refuse(_) if call.changes_nothing() => Ok(Outcome::Done),
            GitVerdict::Refuse(reason) => Err(reason),
        };
        result.map_err(|reason| self.refusal(reason, judged))
    }

    /// Takes in what was written directly to the ref that the call is about. If that had to be
    /// undone, the call fails.
    fn review_direct_writes(&mut self) -> Result<(), Box<GitRefusal>> {
        let subject = self.subject();
        let target = self.relative(&subject.path).map(|path| self.parse(path));
        let Some(name) = target.and_then(|target| target.reference()) else {
            return Ok(());
        };

        let writes = &mut self.state.direct_writes;
        writes.claim(self.owner, |written| written == name);
        if name != STASH {
            return Ok(());
        }

        let new_entries = match self.state.locks.locked(STASH) {
            Some(_) => NewEntries::TheJails,
            None => NewEntries::Anyones,
        };
        match writes.review_stash_log(self.owner, new_entries) {
            Some(undone) => Err(self.refusal(undone.reason, subject)),
            None => Ok(()),
        }
    }

    fn judge_source(&self, destination: &Target) -> Result<MoveSource<'a>, Box<GitRefusal>> {
        let source = &self.call.target;
        let Some(from) = self.relative(&source.path) else {
            // The file comes from outside. If a copy would be refused too, say so now.
            let copy = if destination.exists() {
                FileChange::Rewrite
            } else {
                FileChange::Create
            };
            return match self.judge(copy, destination) {
                GitVerdict::Refuse(reason) => Err(self.refusal(reason, destination)),
                _ => Ok(MoveSource::MustBeCopied),
            };
        };

        // A directory takes its contents along, so moving one is more than a removal.
        let removal = if source.is(SFlag::S_IFDIR) {
            FileChange::Alter
        } else {
            FileChange::Remove
        };
        match (
            self.judge(removal, source),
            self.relative(&destination.path),
        ) {
            (GitVerdict::Serve, Some(_)) => Ok(MoveSource::Removable(self.parse(from))),
            (GitVerdict::Serve, None) => Ok(MoveSource::MustBeCopied),
            _ if self.call.op == Op::Link => Ok(MoveSource::MustBeCopied),
            (GitVerdict::Refuse(Reason::Hooks), Some(to)) if self.parse(to) == GitPath::Hooks => {
                Err(self.refusal(Reason::Hooks, destination))
            }
            (GitVerdict::Refuse(reason), _) => Err(self.refusal(reason, source)),
            _ => Err(self.refusal(Reason::ByHand, source)),
        }
    }

    fn change(&self) -> FileChange<'static> {
        let target = &self.call.target;
        let is_plain = !target.exists() || target.is(SFlag::S_IFREG) || target.is(SFlag::S_IFDIR);

        match &self.call.op {
            Op::Unlink => FileChange::Remove,
            _ if !is_plain => FileChange::NotRegular,
            Op::Open { flags, .. } if flags.contains(OFlag::O_TMPFILE) => FileChange::NotRegular,
            Op::Open { .. } if !target.exists() => FileChange::Create,
            Op::Open { flags, .. }
                if flags.contains(OFlag::O_APPEND) && !flags.contains(OFlag::O_TRUNC) =>
            {
                FileChange::Append
            }
            Op::Rename { flags } if !RenameFlags::RENAME_NOREPLACE.contains(*flags) => {
                FileChange::NotRegular
            }
            Op::Open { .. } | Op::Truncate { .. } | Op::Rename { .. } | Op::Link => {
                FileChange::Rewrite
            }
            Op::Mkdir { .. } => FileChange::MakeDir,
            Op::Rmdir => FileChange::RemoveDir,
            Op::Meta(Meta::Times([_, modified])) if is_about_now(*modified) => FileChange::Touch,
            Op::Meta(Meta::Chmod(mode)) if self.is_shared_mode(*mode) => FileChange::Share,
            Op::Meta(_) | Op::Control | Op::Read { .. } | Op::Connect => FileChange::Alter,
            Op::Mknod { .. } | Op::Bind | Op::Symlink { .. } => FileChange::NotRegular,
        }
    }

    fn is_shared_mode(&self, wanted: u32) -> bool {
        match self.call.target.stat() {
            Ok(now) => self.settings.is_shared_mode(now.st_mode, wanted),
            Err(_) => false,
        }
    }

    fn judge(&self, change: FileChange<'_>, target: &Target) -> GitVerdict {
        let relative = self.relative_or_empty(&target.path);
        let facts = LiveGitFacts {
            owner: self.owner,
            locks: &self.state.locks,
            holds_target: self.state.locks.holds(relative, || target.id()),
            git: &|| self.caller_if_git(),
        };
        judge(change, self.parse(relative), &facts)
    }

    /// The caller, if its executable is a git that the jail cannot have written.
    fn caller_if_git(&self) -> Option<&Claim> {
        let identity = self.caller.identity();
        identity.verified_git(|file| (self.is_writable)(file) || self.relative(file).is_some())
    }

    fn refusal(&self, reason: Reason, target: &Target) -> Box<GitRefusal> {
        GitRefusal::new(reason, &target.path, &self.owner.checkout)
    }
}

/// Ageing an object would get it pruned, so only the present counts as a touch.
fn is_about_now((seconds, nanoseconds): (i64, i64)) -> bool {
    let now = UNIX_EPOCH.elapsed().unwrap_or(Duration::ZERO).as_secs();
    nanoseconds == libc::UTIME_NOW || seconds.abs_diff(now as i64) < 60
}
