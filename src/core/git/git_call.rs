//! One call in the shared git directory, and the ways to carry it out once it is allowed.
//!
//! Git outside the jail keeps running meanwhile. So where a verdict rests on a name being free, the
//! file is made exclusively.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, RenameFlags, renameat2};
use nix::unistd::{UnlinkatFlags, linkat, unlinkat};

use super::direct_writes::DirectWrites;
use super::live_facts::{TOOL_FILE, birth_proof};
use super::locks::Locks;
use super::owner::Owner;
use super::path::{GitPath, is_checkouts_lock, relative_to};
use super::reason::Culprit;
use super::repo_settings::RepoSettings;
use super::stand_in::StandIns;
use super::standing::Standing;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::Draft;
use crate::core::call::{Call, Caller, Op, Outcome, Target};
use crate::core::ledger::journal::JournalEntry;
use crate::core::ledger::{ClaimKind, Proof};
use crate::core::repo::{WorktreeId, modified_at};
use crate::core::sys::fs::FileId;

/// What the git rules remember of a jail from one call to the next.
#[derive(Default)]
pub struct GitActivity {
    pub locks: Locks,
    /// Tables that this jail's compactions took off the list, and that it may therefore remove.
    pub superseded_tables: HashSet<Bytes>,
    pub stand_ins: StandIns,
    pub direct_writes: DirectWrites,
    /// What the run's report should mention.
    pub notes: Vec<String>,
    /// Whether the run has been cleared up, after which every call fails.
    pub is_closed: bool,
}

/// One call, while it is judged and made. It keeps the jail's other git calls waiting.
pub struct GitCall<'a> {
    pub settings: &'a RepoSettings,
    pub owner: &'a Owner,
    pub call: &'a Call,
    pub caller: &'a Caller<'a>,
    /// Whether the jail may write a path outside the git directory.
    pub is_writable: &'a dyn Fn(&Path) -> bool,
    pub state: &'a mut GitActivity,
}

impl<'a> GitCall<'a> {
    /// The file that ends up changed: the destination of a rename or link, or else the target.
    pub fn subject(&self) -> &'a Target {
        self.call.destination.as_ref().unwrap_or(&self.call.target)
    }

    /// Returns `path` relative to the common dir, or `None` if it is outside.
    pub fn relative<'p>(&self, path: &'p Path) -> Option<&'p [u8]> {
        relative_to(&self.owner.checkout.repo.common, path)
    }

    /// A path outside the common dir becomes the empty path, which names no lock and which `judge`
    /// refuses.
    pub fn relative_or_empty<'p>(&self, path: &'p Path) -> &'p [u8] {
        self.relative(path).unwrap_or(b"")
    }

    pub fn parse<'p>(&self, relative: &'p [u8]) -> GitPath<'p> {
        GitPath::parse(relative, self.owner.checkout.repo.refs.storage())
    }

    pub fn standing_of(&self, name: &[u8]) -> Standing {
        self.state.locks.standing(self.owner, name)
    }

    pub fn culprit(&self) -> Culprit {
        Culprit {
            operation: self.call.op.name(),
            claim: self.caller.identity().claim.clone(),
        }
    }

    /// Makes the call as it is, and keeps the list of the jail's locks up to date.
    pub fn serve(&mut self) -> Outcome {
        let call = self.call;
        let relative = self.relative_or_empty(&call.target.path);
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

    /// Serves the call, but a name that was free when it was judged must still be free.
    pub fn serve_exclusively(&mut self) -> Outcome {
        let subject = self.subject();
        if subject.exists() {
            return self.serve();
        }

        match self.call.op {
            Op::Open { flags, mode } => {
                let created = subject.create(flags | OFlag::O_EXCL, mode, self.caller);
                created.map(Some).into()
            }
            Op::Rename { .. } => {
                let renamed = rename_without_replacing(&self.call.target, subject);
                renamed.map(|()| None).into()
            }
            _ => self.serve(),
        }
    }

    /// Makes a lock or a temporary, and holds it. A ref's lock comes with the ref's `standing`.
    pub fn take(&mut self, standing: Option<Standing>) -> Outcome {
        let call = self.call;
        let caller = self.caller;
        let subject = self.subject();
        let relative = self.relative_or_empty(&subject.path);
        let may_replace = self.parse(relative) == GitPath::LogInTransit
            || self.state.locks.holds(relative, || subject.id());

        let make = || match &call.op {
            Op::Open { flags, mode } => {
                let file = call.target.create(*flags | OFlag::O_EXCL, *mode, caller)?;
                let id = FileId::at(file.as_fd(), Path::new(""))?;
                Ok((Some(file), id))
            }
            Op::Rename { .. } if !may_replace => {
                rename_without_replacing(&call.target, subject)?;
                Ok((None, subject.id()?))
            }
            _ => {
                let opened = call.perform(caller)?;
                Ok((opened, subject.id()?))
            }
        };

        let result = self.state.locks.take(relative, standing, make);
        if result.is_ok() && matches!(call.op, Op::Rename { .. }) {
            self.release_source();
        }
        result.into()
    }

    /// Serves the call, and puts what it made in the ledger.
    pub fn claim(&mut self, target: GitPath<'_>) -> Outcome {
        let outcome = match target {
            GitPath::ToolFile(_) => self.serve_exclusively(),
            _ => self.serve(),
        };

        let path = &self.subject().path;
        match (&outcome, target) {
            (Outcome::Done | Outcome::Opened(_), GitPath::ToolFile(name)) => {
                self.owner.record(TOOL_FILE, name, birth_proof(path));
            }
            (Outcome::Done, GitPath::Admin(name)) => {
                let proof = WorktreeId::of_admin(path).map(|id| Proof::made_at(id.born));
                self.owner.record(ClaimKind::Worktree, name, proof);
            }
            (Outcome::Opened(_), GitPath::Rerere(hash, _, variant)) => {
                let name = [hash, variant].concat();
                self.owner
                    .record(ClaimKind::Rerere, &name, birth_proof(path));
            }
            _ => {}
        }
        outcome
    }

    /// Gives an object its name. The name stands for the content, so an object that is already
    /// there is as good as the new one, and is never replaced.
    pub fn publish(&mut self) -> Outcome {
        if self.call.op == Op::Link {
            return self.serve();
        }

        match rename_without_replacing(&self.call.target, self.subject()) {
            Ok(()) => {
                self.release_source();
                Outcome::Done
            }
            Err(Errno::EEXIST) => self.discard_source(),
            Err(errno) => Outcome::Failed(errno),
        }
    }

    /// Puts a new file with `content` at the call's destination, and removes the call's source.
    pub fn install(&mut self, content: &[u8]) -> Outcome {
        self.install_with_claim(content, |_| ())
    }

    /// Installs `content`. `claim` gets the new file's stamp before anybody else can see the file.
    pub fn install_with_claim(
        &mut self,
        content: &[u8],
        claim: impl FnOnce(Option<i64>),
    ) -> Outcome {
        let subject = self.subject();
        let (dir, name) = subject.at();
        let draft_name = Draft::<File>::fresh_name();
        let draft_path = subject.path.with_file_name(&draft_name);
        let relative = self.relative_or_empty(&draft_path);
        self.state
            .locks
            .journal
            .record_lock(&JournalEntry::taking(relative.into()));

        let mode = match self.call.target.stat() {
            Ok(source) => source.st_mode & 0o666,
            Err(_) => 0o644,
        };
        let placed = Draft::new(dir, draft_name, mode, content).and_then(|draft| {
            if self.settings.syncs || name == "packed-refs" {
                draft.file.sync_all()?;
            }
            claim(Some(modified_at(&draft.file.metadata()?)));
            draft.place(name)
        });

        self.state
            .locks
            .journal
            .record_lock(&JournalEntry::Released(relative.into()));
        match placed {
            Ok(()) => self.discard_source(),
            Err(error) => error.into(),
        }
    }

    /// Ends a rename or a link whose destination already has the right content.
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
        let relative = self.relative_or_empty(&self.call.target.path);
        self.state.locks.release(relative);
    }
}

fn rename_without_replacing(from: &Target, to: &Target) -> Result<(), Errno> {
    let (dir, name) = from.at();
    let (to_dir, to_name) = to.at();

    match renameat2(dir, name, to_dir, to_name, RenameFlags::RENAME_NOREPLACE) {
        // NFS and some other file systems do not have that flag.
        Err(Errno::EINVAL) => {
            linkat(dir, name, to_dir, to_name, AtFlags::empty())?;
            unlinkat(dir, name, UnlinkatFlags::NoRemoveDir)
        }
        result => result,
    }
}
