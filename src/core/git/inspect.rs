//! The changes that depend on content. What was checked is what gets installed, in a file that the jail never had open.

use std::fs::File;
use std::io;
use std::sync::Arc;

use gix::bstr::ByteSlice;
use nix::fcntl::OFlag;

use super::git_call::GitCall;
use super::in_place::Unchecked;
use super::packed::Packed;
use super::path::{GitPath, STASH, Shared};
use super::reason::Reason;
use super::refs::{self, Stash};
use super::standing::Standing;
use super::submodule_dirs::SubmoduleDirs;
use super::{config, shallow};
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::{Draft, read_at_most};
use crate::core::base::text::show;
use crate::core::base::{Context, Error};
use crate::core::call::{Op, Outcome};
use crate::core::ledger::journal::JournalEntry;
use crate::core::repo::refs::{RefTarget, RefValue, parse_log};
use crate::core::repo::reftable::Stack;
use crate::core::repo::reftable::table::Table;
use crate::core::repo::{MAX_GIT_FILE, modified_at, read_git_file};
use crate::core::sys::fs::FileId;

impl GitCall<'_> {
    pub(super) fn inspect(&mut self, target: GitPath<'_>) -> Result<Outcome, Reason> {
        let owner = self.owner;
        let repo = &owner.checkout.repo;
        let content = match self.call.destination {
            Some(_) => self
                .call
                .target
                .open_for_reading()
                .map_err(io::Error::from)
                .and_then(|file| read_at_most(file, MAX_GIT_FILE)),
            None => Ok(Vec::new()),
        };
        let mut content = content.context(|| "cannot read the new content")?;
        let is_removal = self.call.op == Op::Unlink;
        match target {
            GitPath::Ref(name) if !is_removal => return self.set_ref(name, &content),
            GitPath::Ref(_) => self.admit_stash_removal()?,
            GitPath::Log(_) if !is_removal && self.call.destination.is_none() => {
                return self.open_stash_log();
            }
            GitPath::Log(_) => Stash::current(owner)?.admit_log(owner, &parse_log(&content))?,
            GitPath::File(Shared::Config) => {
                let before = read_git_file(&self.subject().path)?;
                if before == content && self.subject().exists() {
                    return Ok(self.discard_source());
                }
                let dirs = SubmoduleDirs::take(&owner.checkout, &before, &mut content)?;
                config::admit(owner, &before, &content)?;
                dirs.keep(&owner.checkout, &mut content)?;
            }
            GitPath::File(Shared::Shallow) => {
                shallow::admit(repo, &read_git_file(&self.subject().path)?, &content)?
            }
            GitPath::File(Shared::PackedRefs) => self.admit_packed(&content)?,
            GitPath::File(Shared::Tables) => return self.set_tables(&content),
            GitPath::Table(name) => return self.remove_table(name),
            _ => return Err(Reason::SharedState),
        }
        Ok(if self.call.destination.is_some() {
            self.install(&content, |_| ())
        } else {
            self.serve()
        })
    }

    /// Hands over one of the jail's own refs, which go-git writes without a lock file.
    pub(super) fn write_in_place(
        &mut self,
        target: GitPath<'_>,
        standing: Standing,
    ) -> Result<Outcome, Reason> {
        let name = target.reference().ok_or(Reason::ByHand)?;
        // The name can be judged now, with any id for a value.
        let any = RefTarget::Id(self.owner.checkout.repo.refs.hash.empty_tree());
        refs::admit(self.owner, name, &standing, Some(&any))?;
        let (outcome, file) = self.unchecked(Self::serve_exclusively)?;
        file.into_iter()
            .for_each(|file| self.in_place.add_ref(name, file, standing.clone()));
        Ok(outcome)
    }

    /// Git appends to it under the ref's lock. libgit2 first opens it without, and dulwich drops an entry in place.
    fn open_stash_log(&mut self) -> Result<Outcome, Reason> {
        let (owner, repo) = (self.owner, &self.owner.checkout.repo);
        let Op::Open { flags, .. } = self.call.op else {
            return Err(Reason::Stash);
        };
        if flags.contains(OFlag::O_TRUNC) {
            return Err(Reason::Stash);
        }
        if flags.contains(OFlag::O_APPEND) {
            self.held.locked(STASH).ok_or(Reason::Stash)?;
            // Git has the entry's id in the lock by now. A library's entry is claimed once it is in the log.
            let pushed = RefTarget::parse(
                &read_git_file(&repo.common.join("refs/stash.lock"))?,
                repo.refs.hash,
            );
            if let Some(id) = pushed.and_then(|target| target.id()) {
                Stash::current(owner)?.claim(owner, id);
            }
        }
        let (outcome, file) = self.unchecked(Self::serve)?;
        self.in_place.stash_log = file;
        Ok(outcome)
    }

    /// Does `write`, and keeps what is needed to undo it.
    fn unchecked(
        &mut self,
        write: impl FnOnce(&mut Self) -> Outcome,
    ) -> Result<(Outcome, Option<Unchecked>), Reason> {
        let subject = self.subject();
        let before = subject
            .exists()
            .then(|| read_git_file(&subject.path))
            .transpose()?;
        let outcome = write(self);
        let id = subject
            .id()
            .ok()
            .filter(|_| matches!(outcome, Outcome::Done | Outcome::Opened(_)));
        Ok((
            outcome,
            id.map(|id| Unchecked {
                path: subject.path.clone(),
                id,
                before,
                culprit: self.culprit(),
            }),
        ))
    }

    fn set_ref(&mut self, name: &[u8], content: &[u8]) -> Result<Outcome, Reason> {
        let (owner, standing) = (self.owner, self.standing_of(name));
        let store = &owner.checkout.repo.refs;
        let target =
            RefTarget::parse(content, store.hash).ok_or_else(|| Reason::BadTarget(name.into()))?;
        if matches!(standing, Standing::Foreign(_))
            && store.get(name)?.is_some_and(|now| now.target == target)
        {
            return Ok(self.discard_source());
        }
        refs::admit(owner, name, &standing, Some(&target))?;
        if standing == Standing::Stash {
            let stash = Stash::current(owner)?;
            if let Err(reason) = stash.admit_top(owner, target.id(), &stash.log) {
                // dulwich points the ref at HEAD for a moment, to give its entry that parent.
                let head = owner
                    .checkout
                    .git_dir()
                    .map(|git_dir| store.head_id(git_dir))
                    .transpose()?
                    .flatten();
                if target.id() != head || stash.log.is_empty() {
                    return Err(reason);
                }
                stash.admit_top(owner, stash.top, &stash.log)?;
                let (outcome, file) = self.unchecked(|call| call.install(content, |_| ()))?;
                file.into_iter()
                    .for_each(|file| self.in_place.add_ref(name, file, Standing::Stash));
                return Ok(outcome);
            }
            target
                .id()
                .into_iter()
                .for_each(|id| stash.claim(owner, id));
        }
        Ok(self.install(content, |stamp| {
            refs::claim(owner, name, &standing, &RefValue { target, stamp })
        }))
    }

    fn admit_stash_removal(&self) -> Result<(), Reason> {
        let stash = Stash::current(self.owner)?;
        stash.admit_top(self.owner, None, &stash.log)
    }

    fn admit_packed(&self, content: &[u8]) -> Result<(), Reason> {
        let store = &self.owner.checkout.repo.refs;
        let before = read_git_file(&self.subject().path)?;
        for (name, id) in
            Packed::parse(&before, store.hash)?.changes(&Packed::parse(content, store.hash)?)
        {
            match self.standing_of(name) {
                Standing::Stash if id.is_none() => self.admit_stash_removal()?,
                Standing::Stash if id != store.id_of(name)? => return Err(Reason::Stash),
                standing => {
                    refs::admit(self.owner, name, &standing, id.map(RefTarget::Id).as_ref())?
                }
            }
        }
        Ok(())
    }

    fn stack(&self) -> Result<Stack, Reason> {
        let repo = &self.owner.checkout.repo;
        Ok(repo
            .refs
            .tables
            .as_ref()
            .ok_or(Reason::SharedState)?
            .current(&repo.common.join("reftable"))?)
    }

    /// There are no paths for single refs here, so the rules apply to how the new stack differs from the old.
    fn set_tables(&mut self, list: &[u8]) -> Result<Outcome, Reason> {
        let (owner, before) = (self.owner, self.stack()?);
        let repo = &owner.checkout.repo;
        let (mut after, mut added) = (Stack::default(), Vec::new());
        for name in list.split_inclusive(|&byte| byte == b'\n') {
            let name = name.strip_suffix(b"\n").ok_or(Reason::ByHand)?;
            let relative = [b"reftable/", name].concat();
            let path = repo.common.join(as_path(&relative));
            let table = match before.table(name) {
                Some(table) => table,
                None if name.ends_with(b".ref")
                    && self.held.has(&relative, || FileId::of(&path)) =>
                {
                    added.push(relative);
                    Arc::new(Table::parse(read_git_file(&path)?, repo.refs.hash)?)
                }
                None => {
                    return Err(Error::data(format!(
                        "{} is not a table that this jail wrote",
                        show(path)
                    ))
                    .into());
                }
            };
            after.tables.push((name.into(), table));
        }
        let changed: Vec<_> = before
            .differences(&after)?
            .into_iter()
            .map(|name| (owner.standing(&name), name))
            .collect();
        for (standing, name) in &changed {
            let (new, old) = (after.get(name)?, before.get(name)?);
            let new = new.as_ref().map(|value| &value.target);
            let is_unmoved = new.is_some() && new == old.as_ref().map(|value| &value.target);
            // Two fetches of one new tag: the slower one finds the other's work done.
            if !(is_unmoved && before.log(name)? == after.log(name)?) {
                refs::admit(owner, name, standing, new)?;
            }
            if *standing == Standing::Stash {
                let (stash, log) = (Stash::current(owner)?, after.log(STASH)?);
                stash.admit_log(owner, &log)?;
                if !(is_unmoved && log.is_empty()) {
                    stash.admit_top(owner, new.and_then(RefTarget::id), &log)?;
                }
            }
        }
        if changed.iter().any(|(_, name)| name.as_bstr() == "HEAD")
            && let Err(error) = self.held.record_switch()
        {
            return Ok(error.into());
        }
        for (standing, name) in &changed {
            after
                .get(name)?
                .iter()
                .for_each(|value| refs::claim(owner, name, standing, value));
        }
        let outcome = self.install(list, |_| ());
        if matches!(outcome, Outcome::Done) {
            added.iter().for_each(|table| self.held.release(table));
            self.superseded.extend(
                before
                    .tables
                    .into_iter()
                    .map(|(name, _)| name)
                    .filter(|name| after.table(name).is_none()),
            );
        }
        Ok(outcome)
    }

    fn remove_table(&mut self, name: &[u8]) -> Result<Outcome, Reason> {
        if self.stack()?.table(name).is_some() {
            return Err(Reason::ByHand);
        }
        // Git also removes tables that another process has merged away. That one may be about to be listed instead,
        // so it is left to its maker.
        Ok(if self.superseded.remove(name) {
            self.serve()
        } else {
            Outcome::Done
        })
    }

    /// Puts `content` at the call's destination, and removes its source. `before` gets the new file's stamp.
    fn install(&mut self, content: &[u8], before: impl FnOnce(Option<i64>)) -> Outcome {
        let (call, subject) = (self.call, self.subject());
        let (dir, name) = subject.at();
        let draft_name = Draft::<File>::fresh_name();
        let journalled = of_path(&subject.path.with_file_name(&draft_name)).to_vec();
        let journalled = self.relative(as_path(&journalled)).unwrap_or_default();
        self.held.log(&JournalEntry::taking(journalled.into()));
        let mode = call
            .target
            .stat()
            .map_or(0o644, |stat| stat.st_mode & 0o666);
        let placed = Draft::new(dir, draft_name, mode, content).and_then(|draft| {
            if self.settings.syncs || name == "packed-refs" {
                draft.file.sync_all()?;
            }
            before(Some(modified_at(&draft.file.metadata()?)));
            draft.place(name)
        });
        self.held.log(&JournalEntry::Released(journalled.into()));
        match placed {
            Ok(()) => self.discard_source(),
            Err(error) => error.into(),
        }
    }
}
