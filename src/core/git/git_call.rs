//! One call in the shared git directory, and the ways to carry it out.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{OFlag, RenameFlags, renameat2};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::facts::{FILE_KIND, birth_proof};
use super::held::Held;
use super::in_place::InPlace;
use super::owner::Owner;
use super::path::{GitPath, is_checkouts_lock, relative_to};
use super::reason::Culprit;
use super::settings::Settings;
use super::stand_in::StandIns;
use super::standing::Standing;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::call::{Call, Caller, Op, Outcome, Target};
use crate::core::ledger::{ClaimKind, Proof};
use crate::core::repo::WorktreeId;
use crate::core::sys::fs::FileId;

/// One call, while it is judged and made. It keeps the jail's other git calls waiting.
pub struct GitCall<'a> {
    pub settings: &'a Settings,
    pub owner: &'a Owner,
    pub call: &'a Call,
    pub caller: &'a Caller<'a>,
    /// Whether the jail may write a path outside the git directory.
    pub is_writable: &'a dyn Fn(&Path) -> bool,
    pub held: &'a mut Held,
    pub superseded: &'a mut HashSet<Bytes>,
    pub stand_ins: &'a mut StandIns,
    pub in_place: &'a mut InPlace,
}

impl<'a> GitCall<'a> {
    /// The file that ends up changed: a rename's destination, and otherwise the target.
    pub fn subject(&self) -> &'a Target {
        self.call.destination.as_ref().unwrap_or(&self.call.target)
    }

    pub fn relative<'p>(&self, path: &'p Path) -> Option<&'p [u8]> {
        relative_to(&self.owner.checkout.repo.common, path)
    }

    pub fn parse<'p>(&self, relative: &'p [u8]) -> GitPath<'p> {
        GitPath::parse(relative, self.owner.checkout.repo.refs.storage())
    }

    pub fn standing_of(&self, name: &[u8]) -> Standing {
        self.held.standing(self.owner, name)
    }

    pub fn culprit(&self) -> Culprit {
        Culprit {
            operation: self.call.op.name(),
            claim: self.caller.identity().claim.clone(),
        }
    }

    /// Like `serve`, except that a name which was free when it was judged must still be.
    pub fn serve_exclusively(&mut self) -> Outcome {
        let (call, subject) = (self.call, self.subject());
        match call.op {
            _ if subject.exists() => self.serve(),
            Op::Open { flags, mode } => subject
                .create(flags | OFlag::O_EXCL, mode, self.caller)
                .map(Some)
                .into(),
            Op::Rename { .. } => rename_new(&call.target, subject).map(|()| None).into(),
            _ => self.serve(),
        }
    }

    pub fn serve(&mut self) -> Outcome {
        let call = self.call;
        let relative = self.relative(&call.target.path).unwrap_or_default();
        if matches!(call.op, Op::Open { .. })
            && is_checkouts_lock(relative)
            && !call.target.exists()
        {
            return self.take(None);
        }
        let result = call.perform(self.caller);
        if result.is_ok() && matches!(call.op, Op::Unlink | Op::Rmdir | Op::Rename { .. }) {
            self.release_source();
        }
        result.into()
    }

    /// Ends a rename whose destination already has the right content.
    pub fn discard_source(&mut self) -> Outcome {
        if matches!(self.call.op, Op::Rename { .. }) {
            let (dir, name) = self.call.target.at();
            unlinkat(dir, name, UnlinkatFlags::NoRemoveDir)
                .ignore("removing the source of a rename");
            self.release_source();
        }
        Outcome::Done
    }

    fn release_source(&mut self) {
        self.held
            .release(self.relative(&self.call.target.path).unwrap_or_default());
    }

    pub fn take(&mut self, standing: Option<Standing>) -> Outcome {
        let (call, subject, caller) = (self.call, self.subject(), self.caller);
        let relative = self.relative(&subject.path).unwrap_or_default();
        let may_replace = self.parse(relative) == GitPath::LogInTransit
            || self.held.has(relative, || subject.id());
        let result = self.held.take(relative, standing, || match &call.op {
            // The name was free when it was judged. Only an exclusive create proves that it still
            // is.
            Op::Open { flags, mode } => {
                let file = call.target.create(*flags | OFlag::O_EXCL, *mode, caller)?;
                FileId::at(file.as_fd(), Path::new("")).map(|id| (Some(file), id))
            }
            Op::Rename { .. } if !may_replace => {
                rename_new(&call.target, subject).and_then(|()| Ok((None, subject.id()?)))
            }
            _ => call
                .perform(caller)
                .and_then(|done| Ok((done, subject.id()?))),
        });
        if result.is_ok() && matches!(call.op, Op::Rename { .. }) {
            self.release_source();
        }
        result.into()
    }

    pub fn claim(&mut self, target: GitPath<'_>) -> Outcome {
        let outcome = if matches!(target, GitPath::ToolFile(_)) {
            self.serve_exclusively()
        } else {
            self.serve()
        };
        let path = &self.subject().path;
        match (&outcome, target) {
            (Outcome::Done | Outcome::Opened(_), GitPath::ToolFile(name)) => {
                self.owner.record(FILE_KIND, name, birth_proof(path));
            }
            (Outcome::Done, GitPath::Admin(name)) => {
                self.owner.record(
                    ClaimKind::Worktree,
                    name,
                    WorktreeId::of_admin(path).map(|id| Proof::made_at(id.born)),
                );
            }
            (Outcome::Opened(_), GitPath::Rerere(hash, _, variant)) => {
                self.owner.record(
                    ClaimKind::Rerere,
                    &[hash, variant].concat(),
                    birth_proof(path),
                );
            }
            _ => {}
        }
        outcome
    }

    /// An object's name stands for its content, so one that is already there is as good as the new
    /// one.
    pub fn publish(&mut self) -> Outcome {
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
        Err(Errno::EINVAL) => {
            nix::unistd::linkat(dir, name, to_dir, to_name, nix::fcntl::AtFlags::empty())
                .and_then(|()| unlinkat(dir, name, UnlinkatFlags::NoRemoveDir))
        }
        result => result,
    }
}
