//! The changes that depend on content.
//!
//! The new content is read once. What was checked is then installed in a file that the jail never
//! had open, so the jail cannot change it in between.

use std::io;

use gix::ObjectId;
use nix::fcntl::OFlag;

use super::direct_writes::DirectWrite;
use super::git_call::GitCall;
use super::packed::Packed;
use super::path::{GitPath, STASH, SharedFile};
use super::reason::Reason;
use super::standing::Standing;
use super::stash::Stash;
use super::submodule_dirs::SubmoduleDirs;
use super::{config, refs, shallow};
use crate::core::base::Context;
use crate::core::base::files::read_at_most;
use crate::core::call::{Op, Outcome};
use crate::core::repo::refs::{RefTarget, RefValue, parse_log};
use crate::core::repo::{MAX_GIT_FILE, read_git_file};

impl GitCall<'_> {
    pub fn inspect(&mut self, target: GitPath<'_>) -> Result<Outcome, Reason> {
        let owner = self.owner;
        let content = self
            .new_content()
            .context(|| "cannot read the new content")?;
        let is_removal = self.call.op == Op::Unlink;
        let is_replacement = self.call.destination.is_some();

        // `judge` sends a ref's removal, or any change to a log, here only for the stash.
        match target {
            GitPath::Ref(_) if is_removal => self.check_stash_removal()?,
            GitPath::Ref(name) => return self.set_ref(name, &content),
            GitPath::Log(_) if is_removal || is_replacement => {
                Stash::current(owner)?.admit_log(owner, &parse_log(&content))?
            }
            GitPath::Log(_) => return self.open_stash_log(),
            GitPath::File(SharedFile::Config) => return self.set_config(content),
            GitPath::File(SharedFile::Shallow) => {
                let before = read_git_file(&self.subject().path)?;
                shallow::check(&owner.checkout.repo, &before, &content)?;
            }
            GitPath::File(SharedFile::PackedRefs) => self.check_packed_refs(&content)?,
            GitPath::File(SharedFile::Tables) => return self.set_tables(&content),
            GitPath::Table(name) => return self.remove_table(name),
            _ => return Err(Reason::SharedState),
        }

        if is_replacement {
            Ok(self.install(&content))
        } else {
            Ok(self.serve())
        }
    }

    /// Hands over one of the jail's own refs, which go-git writes without a lock file.
    pub fn write_directly(
        &mut self,
        target: GitPath<'_>,
        standing: Standing,
    ) -> Result<Outcome, Reason> {
        let name = target.reference().ok_or(Reason::ByHand)?;

        // The name can be judged now, with any id for a value.
        let any_value = RefTarget::Id(self.owner.checkout.repo.refs.hash.empty_tree());
        refs::check(self.owner, name, &standing, Some(&any_value))?;

        let (outcome, write) = self.keeping_old_content(Self::serve_exclusively)?;
        if let Some(write) = write {
            self.state.direct_writes.add_ref(name, write, standing);
        }
        Ok(outcome)
    }

    /// What a rename or a link brings. Any other call brings nothing.
    fn new_content(&self) -> io::Result<Vec<u8>> {
        if self.call.destination.is_none() {
            return Ok(Vec::new());
        }
        read_at_most(self.call.target.open_for_reading()?, MAX_GIT_FILE)
    }

    fn set_config(&mut self, mut content: Vec<u8>) -> Result<Outcome, Reason> {
        let checkout = &self.owner.checkout;
        let before = read_git_file(&self.subject().path)?;
        if before == content && self.subject().exists() {
            return Ok(self.discard_source());
        }

        let submodule_dirs = SubmoduleDirs::take(checkout, &before, &mut content)?;
        config::admit(self.owner, &before, &content)?;
        submodule_dirs.keep(checkout, &mut content)?;
        Ok(self.install(&content))
    }

    fn set_ref(&mut self, name: &[u8], content: &[u8]) -> Result<Outcome, Reason> {
        let owner = self.owner;
        let store = &owner.checkout.repo.refs;
        let standing = self.standing_of(name);
        let Some(target) = RefTarget::parse(content, store.hash) else {
            return Err(Reason::BadTarget(name.into()));
        };

        // Somebody else's ref may be set to the value that it has. The file stays untouched.
        if matches!(standing, Standing::Foreign(_))
            && store.get(name)?.is_some_and(|now| now.target == target)
        {
            return Ok(self.discard_source());
        }
        refs::check(owner, name, &standing, Some(&target))?;

        if standing == Standing::Stash {
            let stash = Stash::current(owner)?;
            if stash.check_top(owner, target.id(), &stash.log).is_err() {
                return self.point_stash_at_head(&stash, target.id(), content);
            }
            if let Some(id) = target.id() {
                stash.claim(owner, id);
            }
        }

        let claim = |stamp| refs::claim(owner, name, &standing, &RefValue { target, stamp });
        Ok(self.install_with_claim(content, claim))
    }

    /// dulwich points the stash at HEAD for a moment, to give its entry that parent. That is let
    /// through as a direct write, which is undone if it stays. Any other `top` is refused.
    fn point_stash_at_head(
        &mut self,
        stash: &Stash,
        top: Option<ObjectId>,
        content: &[u8],
    ) -> Result<Outcome, Reason> {
        let checkout = &self.owner.checkout;
        let head = match checkout.git_dir() {
            Some(git_dir) => checkout.repo.refs.head_id(git_dir)?,
            None => None,
        };
        if top != head || stash.log.is_empty() {
            return Err(Reason::Stash);
        }
        stash.check_top(self.owner, stash.top, &stash.log)?;

        let (outcome, write) = self.keeping_old_content(|call| call.install(content))?;
        if let Some(write) = write {
            self.state
                .direct_writes
                .add_ref(STASH, write, Standing::Stash);
        }
        Ok(outcome)
    }

    /// Git appends to the stash's log under the ref's lock. libgit2 first opens the log without the
    /// lock, and dulwich drops an entry by rewriting the file.
    fn open_stash_log(&mut self) -> Result<Outcome, Reason> {
        let Op::Open { flags, .. } = self.call.op else {
            return Err(Reason::Stash);
        };
        if flags.contains(OFlag::O_TRUNC) {
            return Err(Reason::Stash);
        }
        if flags.contains(OFlag::O_APPEND) {
            if self.state.locks.locked(STASH).is_none() {
                return Err(Reason::Stash);
            }
            self.claim_entry_in_stash_lock()?;
        }

        let (outcome, write) = self.keeping_old_content(Self::serve)?;
        self.state.direct_writes.stash_log = write;
        Ok(outcome)
    }

    /// Git writes a new entry's id to the lock before it opens the log. A library does not, and its
    /// entry is claimed once it is in the log.
    fn claim_entry_in_stash_lock(&self) -> Result<(), Reason> {
        let repo = &self.owner.checkout.repo;
        let lock = read_git_file(&repo.common.join("refs/stash.lock"))?;
        if let Some(RefTarget::Id(id)) = RefTarget::parse(&lock, repo.refs.hash) {
            Stash::current(self.owner)?.claim(self.owner, id);
        }
        Ok(())
    }

    /// Runs `write`. If that succeeds, also returns what is needed to undo it.
    fn keeping_old_content(
        &mut self,
        write: impl FnOnce(&mut Self) -> Outcome,
    ) -> Result<(Outcome, Option<DirectWrite>), Reason> {
        let subject = self.subject();
        let before = if subject.exists() {
            Some(read_git_file(&subject.path)?)
        } else {
            None
        };

        let outcome = write(self);
        let written = match (&outcome, subject.id()) {
            (Outcome::Done | Outcome::Opened(_), Ok(id)) => Some(DirectWrite {
                path: subject.path.clone(),
                id,
                before,
                culprit: self.culprit(),
            }),
            _ => None,
        };
        Ok((outcome, written))
    }

    fn check_stash_removal(&self) -> Result<(), Reason> {
        let stash = Stash::current(self.owner)?;
        stash.check_top(self.owner, None, &stash.log)
    }

    fn check_packed_refs(&self, content: &[u8]) -> Result<(), Reason> {
        let store = &self.owner.checkout.repo.refs;
        let old_content = read_git_file(&self.subject().path)?;
        let before = Packed::parse(&old_content, store.hash)?;
        let after = Packed::parse(content, store.hash)?;

        for (name, id) in before.changes(&after) {
            match self.standing_of(name) {
                Standing::Stash if id.is_none() => self.check_stash_removal()?,
                Standing::Stash if id != store.id_of(name)? => return Err(Reason::Stash),
                standing => {
                    let target = id.map(RefTarget::Id);
                    refs::check(self.owner, name, &standing, target.as_ref())?;
                }
            }
        }
        Ok(())
    }
}
