//! The start and the end of a jail's dealings with git, and the same end for a jail that was killed.

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::held::remove_leftovers;
use super::owner::{Owner, STASH};
use super::settings::Settings;
use super::{GitGuard, State, launch_branch};
use crate::model::bytes::Bytes;
use crate::model::files::{read_if_present, remove_tree, write_atomically};
use crate::model::text::show;
use crate::model::{Context, Error, Result, lock};
use crate::policy::{Spec, touches};
use crate::repo::{Checkout, Kind as CheckoutKind, Repo, WorktreeId};
use crate::state::StateDir;
use crate::state::ledger::{Kind, Ledger};
use crate::state::runs::{Record, Run, Turn};

/// What a launch tells the repository's other launches about itself.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Announcement {
    /// The launcher's.
    pub pid: u32,
    pub touches: Vec<String>,
}

impl GitGuard {
    /// Clears up after jails that were killed, and joins those that are running. `outer` guards the jail around this one.
    pub fn enter(
        checkout: &Checkout,
        spec: &Spec,
        announced: &Announcement,
        tmpdir: Option<&Path>,
        outer: Option<&Self>,
    ) -> Result<Self> {
        let repo = &checkout.repo;
        let turn = match outer {
            Some(outer) if outer.owner.checkout.repo.common != repo.common => {
                Err(io::Error::other("it is inside another jail"))
            }
            _ => Turn::wait(&StateDir::of(&repo.common)),
        };
        let running = turn.as_ref().map(|turn| turn.sweep(|record| recover(repo, record))).unwrap_or_default();
        refuse_overlap(&announced.touches, &running)?;
        let guard = Self::new(checkout, spec, &running, outer)?;
        let run = Run {
            pid: announced.pid,
            root: checkout.root.as_path().into(),
            worktree: checkout.id(),
            launch_branch: guard.owner.launch_branch.clone(),
            tmpdir: tmpdir.map(Bytes::from),
            touches: announced.touches.clone(),
        };
        match turn
            .and_then(|turn| turn.start(run))
            .context(|| format!("cannot record the run in {}", show(&repo.common)))
        {
            Ok(journal) => lock(&guard.state).held.journal = Some(journal),
            Err(error) if !announced.touches.is_empty() => return Err(error.at("--touches")),
            // Without a journal, a kill after `git switch` would hand the other branch to the next run.
            Err(error) if outer.is_none() && access(&repo.common, AccessFlags::W_OK).is_ok() => {
                return Err(error.remedy("make room on that disk, or let this user write to its wtjail directory"));
            }
            Err(_) => {}
        }
        Ok(guard)
    }

    /// The rules as they stand, for answering questions. It writes nothing.
    pub fn consult(checkout: &Checkout, spec: &Spec) -> Result<Self> {
        Self::new(checkout, spec, &[], None)
    }

    fn new(checkout: &Checkout, spec: &Spec, running: &[Record], outer: Option<&Self>) -> Result<Self> {
        let repo = &checkout.repo;
        let parent =
            outer.map(|outer| Arc::clone(&outer.owner)).filter(|outer| outer.checkout.repo.common == repo.common);
        let id = checkout.id();
        // Another repository inside a jail is that jail's to write, so the broker keeps nothing in it.
        let is_stored = id.is_some() && (outer.is_none() || parent.is_some());
        let mut owner = Owner {
            checkout: checkout.clone(),
            id: id.unwrap_or_else(|| WorktreeId { name: checkout.root.as_path().into(), born: 0 }),
            ledger: match &parent {
                Some(parent) => Arc::clone(&parent.ledger),
                None => Arc::new(Ledger::new(is_stored.then(|| StateDir::of(&repo.common)))),
            },
            launch_branch: None,
            default_branch: repo.default_branch(spec.default_branch.as_deref())?,
            allowed: spec.allowed_refs.clone(),
            parent,
        };
        let mut state = State::default();
        owner.launch_branch = launch_branch::find(&owner, running, &mut state.notes)?;
        let content = |link: std::path::PathBuf| Some((read_if_present(&link, 1 << 20).ok()??, link));
        // Only the outermost jail's links are put back: the broker must not write where a jail tells it to.
        let links = checkout.links().into_iter().filter(|_| outer.is_none()).filter_map(content);
        let links = links.map(|(content, link)| (link, content)).collect();
        Ok(Self { owner: Arc::new(owner), settings: Settings::of(repo), state: Mutex::new(state), links })
    }

    /// Assumes that the jail switches branches, for when there is no broker to see it.
    pub fn assume_switching(&self) {
        let State { held, switching, .. } = &mut *lock(&self.state);
        super::note_switching(held, switching);
    }

    /// What a report should say, after putting back any link to the repository that was changed.
    pub fn verify(&self) -> Vec<String> {
        let mut notes = lock(&self.state).notes.clone();
        notes.extend(self.owner.ledger.note());
        for (link, content) in &self.links {
            let is_intact =
                !link.is_symlink() && read_if_present(link, 1 << 20).is_ok_and(|now| now.as_ref() == Some(content));
            // A worktree that was moved or removed from outside stays that way.
            let is_in_place = || {
                self.links
                    .iter()
                    .all(|(link, _)| link.parent().is_some_and(|dir| dir.canonicalize().is_ok_and(|real| real == dir)))
            };
            if !is_intact && is_in_place() {
                let restored = remove_tree(link).and_then(|()| write_atomically(link, 0o644, content));
                let result =
                    restored.map_or_else(|error| format!("cannot be put back: {error}"), |()| "was put back".into());
                notes.push(format!("{} was changed, and {result}", show(link)));
            }
        }
        notes
    }

    /// Clears up after the jail's last process, and runs `also` while the journal still says what is left.
    pub fn close(&self, tmpdir: Option<&Path>, also: impl FnOnce()) -> Result<()> {
        let state = &mut *lock(&self.state);
        if std::mem::replace(&mut state.closed, true) {
            return Ok(());
        }
        let (owner, repo) = (&self.owner, &self.owner.checkout.repo);
        state.held.clear(repo);
        let is_stored = owner.ledger.is_stored() && owner.id.is_current(&repo.common);
        let settled = if state.switching && is_stored { launch_branch::settle(owner) } else { Ok(()) };
        if let Some(tmpdir) = tmpdir.filter(|_| owner.ledger.has_claims()) {
            drop_scratch_worktrees(owner, tmpdir);
        }
        also();
        let stash = std::cell::LazyCell::new(|| repo.refs.log(STASH).unwrap_or_default());
        owner.ledger.tidy(&repo.common, |key| match key.kind {
            Kind::Ref => !matches!(repo.refs.get(&key.name), Ok(None)),
            Kind::Worktree => owner.admin_dir(&key.name).exists(),
            Kind::Stash => stash.iter().any(|entry| entry.id.to_string().as_bytes() == &*key.name),
            Kind::Remote | Kind::Rerere => true,
        });
        // A switch that could not be recorded stays in the journal, for the next run to try again.
        if let Some(journal) = state.held.journal.take().filter(|_| settled.is_ok()) {
            journal.close();
        }
        settled
    }
}

fn refuse_overlap(globs: &[String], running: &[Record]) -> Result<()> {
    for Run { pid, root, touches: theirs, .. } in running.iter().map(|record| &record.run) {
        for (mine, theirs) in globs.iter().flat_map(|mine| theirs.iter().map(move |theirs| (mine, theirs))) {
            if let Some(example) = touches::overlap(mine, theirs) {
                let message = format!(
                    "--touches {mine} overlaps {theirs}, which the jail in {root} (process {pid}) declared: both match {example}"
                );
                return Err(
                    Error::repository(message).remedy("wait for that jail to end, or give this worker other files")
                );
            }
        }
    }
    Ok(())
}

/// Removes the entries of worktrees that go with the private TMPDIR. Their branches stay.
fn drop_scratch_worktrees(owner: &Owner, tmpdir: &Path) {
    for worktree in owner.checkout.repo.worktrees() {
        if worktree.root.starts_with(tmpdir) && owner.made_worktree(&worktree.admin) {
            let _ = remove_tree(&worktree.admin);
        }
    }
}

/// Does for a killed jail what it would have done at its end.
pub fn recover(repo: &Repo, record: Record) {
    remove_leftovers(repo, record.held);
    let tmpdir = record.run.tmpdir.as_ref().map(Bytes::as_path);
    let tmpdir = tmpdir.filter(|tmpdir| tmpdir.file_name().is_some_and(crate::state::is_tmpdir_name));
    if let Some(id) = record.run.worktree.filter(|id| id.is_current(&repo.common)) {
        let kind = match id.name.is_empty() {
            true => CheckoutKind::Main,
            false => CheckoutKind::Linked { admin: repo.common.join("worktrees").join(id.name.as_path()) },
        };
        let owner = Owner {
            checkout: Checkout { repo: repo.clone(), root: record.run.root.as_path().to_owned(), kind },
            id,
            ledger: Arc::new(Ledger::new(Some(StateDir::of(&repo.common)))),
            launch_branch: record.run.launch_branch,
            default_branch: repo.default_branch(None).ok().flatten(),
            allowed: Vec::new(),
            parent: None,
        };
        if record.switching {
            let _ = launch_branch::settle(&owner);
        }
        tmpdir.into_iter().for_each(|tmpdir| drop_scratch_worktrees(&owner, tmpdir));
    }
    tmpdir.into_iter().for_each(|tmpdir| drop(remove_tree(tmpdir)));
}
