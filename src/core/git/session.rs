//! The start and the end of a jail's dealings with git, and the same end for a jail that was
//! killed.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::held::remove_leftovers;
use super::launch_branch;
use super::owner::Owner;
use super::path::STASH;
use super::rules::{GitRules, State};
use super::settings::Settings;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::{is_absent, read_if_present, remove_tree, write_atomically};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result, debug, lock};
use crate::core::ledger::journal::{JournalHeader, JournalState};
use crate::core::ledger::runs::{Journals, LaunchLock};
use crate::core::ledger::{ClaimKind, Ledger, MailboxAddress};
use crate::core::repo::{Checkout, CheckoutKind, Repo, WorktreeId};
use crate::core::store::StateDir;
use crate::core::sys::fs::FileId;

/// What a launch tells the repository's other launches about itself.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Announcement {
    /// The launcher's.
    pub pid: u32,
    pub touches: Vec<String>,
    #[serde(default)]
    pub address: Option<MailboxAddress>,
}

/// What a spec says about refs.
pub struct RefTerms<'a> {
    /// The globs of `--allow-ref`.
    pub allowed: &'a [String],
    pub default_branch: Option<&'a str>,
}

impl GitRules {
    /// Clears up after jails that were killed, and joins those that are running. `outer` guards the
    /// jail around this one.
    pub fn enter(
        checkout: &Checkout,
        terms: &RefTerms<'_>,
        announced: &Announcement,
        tmpdir: Option<&Path>,
        outer: Option<&Self>,
        admit: &dyn Fn(&Journals) -> Result<()>,
    ) -> Result<Self> {
        let repo = &checkout.repo;
        if outer.is_some_and(|outer| outer.owner.checkout.repo.common != repo.common) {
            // That repository is the outer jail's to write, so the broker keeps no journal in it.
            if !announced.touches.is_empty() {
                return Err(Error::usage(format!(
                    "--touches: cannot record the run in {}: it is inside another jail",
                    show(&repo.common)
                )));
            }
            return Self::new(checkout, terms, &Journals::default(), outer);
        }
        let state = StateDir::of(&repo.common);
        let launch_lock = LaunchLock::wait(&state);
        let others = match &launch_lock {
            Ok(launch_lock) => launch_lock.sweep(|ended| recover(repo, ended))?,
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                let error = Error::repository(format!(
                    "cannot record the run in {}: {error}",
                    show(&repo.common)
                ));
                return Err(error.remedy("resume or end that wtjail, and try again"));
            }
            // This launch goes on only if it can write nothing that the others depend on.
            Err(_) => Journals::default(),
        };
        admit(&others)?;
        if let Some(admin) = checkout.admin() {
            // An overlay gives a directory a new birth time at its first change, and the worktree
            // is known by that time. This changes nothing else. Where it fails, the run's claims
            // can only be lost.
            std::os::unix::fs::chown(admin, None, None)
                .ignore("bringing the admin dir to an overlay's upper layer");
        }
        let mut guard = Self::new(checkout, terms, &others, outer)?;
        guard.occupant = others
            .running_in(&checkout.root)
            .map(|other| other.pid)
            .next();
        if guard.owner.launch_branch.is_none() {
            launch_branch::renew_mark(&guard.owner).ignore("renewing the mark of a switch");
        }
        let run = JournalHeader {
            pid: announced.pid,
            root: checkout.root.as_path().into(),
            worktree: checkout.id(),
            launch_branch: guard.owner.launch_branch.clone(),
            tmpdir: tmpdir.map(Bytes::from),
            touches: announced.touches.clone(),
            address: announced.address.clone(),
        };
        let is_writable = |dir: &Path| access(dir, AccessFlags::W_OK).is_ok();
        match launch_lock
            .and_then(|launch_lock| launch_lock.start(run))
            .context(|| format!("cannot record the run in {}", show(&repo.common)))
        {
            Ok(journal) => lock(&guard.state).held.journal = Some(journal),
            Err(error) if !announced.touches.is_empty() => return Err(error.at("--touches")),
            // Without a journal, a kill after `git switch` would hand the other branch to the next
            // run.
            Err(error)
                if is_writable(&repo.common) || checkout.git_dir().is_some_and(is_writable) =>
            {
                return Err(error.remedy(
                    "make room on that disk, or let this user write to its wtjail directory",
                ));
            }
            Err(error) => debug!(
                "going on without a journal, in a repository that cannot be written: {error}"
            ),
        }
        Ok(guard)
    }

    /// The rules as they stand, for answering questions. It writes nothing.
    pub fn consult(checkout: &Checkout, terms: &RefTerms<'_>) -> Result<Self> {
        Self::new(checkout, terms, &Journals::default(), None)
    }

    fn new(
        checkout: &Checkout,
        terms: &RefTerms<'_>,
        others: &Journals,
        outer: Option<&Self>,
    ) -> Result<Self> {
        let repo = &checkout.repo;
        let parent = outer
            .map(|outer| Arc::clone(&outer.owner))
            .filter(|outer| outer.checkout.repo.common == repo.common);
        let id = checkout.id();
        // Another repository inside a jail is that jail's to write, so the broker keeps nothing in
        // it.
        let is_stored = id.is_some() && (outer.is_none() || parent.is_some());
        let mut owner = Owner {
            checkout: checkout.clone(),
            id: id.unwrap_or_else(|| WorktreeId {
                name: checkout.root.as_path().into(),
                born: 0,
            }),
            ledger: match &parent {
                Some(parent) => Arc::clone(&parent.ledger),
                None => Arc::new(Ledger::new(is_stored.then(|| StateDir::of(&repo.common)))),
            },
            launch_branch: None,
            own_branches: Mutex::default(),
            default_branch: repo.default_branch(terms.default_branch)?,
            allowed: terms.allowed.to_vec().into(),
            parent,
        };
        let mut state = State::default();
        owner.launch_branch = launch_branch::find(&owner, others, &mut state.notes)?;
        lock(&owner.own_branches).extend(
            owner
                .launch_branch
                .clone()
                .map(|branch| (owner.id.name.clone(), branch)),
        );
        // Only the outermost jail's links are put back: the broker must not write where a jail
        // tells it to.
        let mut links = Vec::new();
        for link in checkout
            .links()
            .into_iter()
            .filter(|link| outer.is_none() && !link.is_dir())
        {
            let content = read_if_present(&link, 1 << 20)
                .context(|| format!("cannot read {}", show(&link)))?;
            links.extend(content.map(|content| (link, content)));
        }
        let root_inode = FileId::of(&checkout.root).ok().map(|id| id.inode);
        let settings = Settings::of(repo, owner.launch_branch.as_ref());
        Ok(Self {
            owner: Arc::new(owner),
            settings,
            state: Mutex::new(state),
            links,
            root_inode,
            occupant: None,
        })
    }

    /// Assumes that the jail switches branches, for when there is no broker to see it.
    pub fn assume_switching(&self) -> Result<()> {
        lock(&self.state)
            .held
            .record_switch()
            .context(|| "cannot write to the run's journal")
    }

    /// What a report should say, after putting back any link to the repository that was changed.
    pub fn verify(&self) -> Vec<String> {
        let mut notes = lock(&self.state).notes.clone();
        notes.extend(self.owner.ledger.note(&self.owner.id));
        if let Some((_, note)) = self.moved() {
            notes.push(note);
            return notes;
        }
        for (link, content) in &self.links {
            let is_intact = !link.is_symlink()
                && match read_if_present(link, 1 << 20) {
                    Ok(now) => now.as_ref() == Some(content),
                    // Running short says nothing about the file.
                    Err(error) => matches!(
                        error.raw_os_error(),
                        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)
                    ),
                };
            // A worktree that was moved or removed from outside stays that way.
            let is_in_place = || {
                self.links
                    .iter()
                    .filter_map(|(link, _)| link.parent())
                    .all(|dir| {
                        dir.canonicalize()
                            .map_or_else(|error| !is_absent(&error), |real| real == dir)
                    })
            };
            if !is_intact && is_in_place() {
                // Only a directory has to go first, so a failure never leaves the worktree without
                // the file.
                let cleared = if link.is_dir() {
                    remove_tree(link)
                } else {
                    Ok(())
                };
                let restored = cleared.and_then(|()| write_atomically(link, 0o644, content));
                let result = restored.map_or_else(
                    |error| format!("cannot be put back: {error}"),
                    |()| "was put back".into(),
                );
                notes.push(format!("{} was changed, and {result}", show(link)));
            }
        }
        notes
    }

    /// Clears up after the jail's last process, and runs `also` while the journal still says what
    /// is left.
    pub fn close(&self, tmpdir: Option<&Path>, also: impl FnOnce()) -> Result<()> {
        let state = &mut *lock(&self.state);
        if std::mem::replace(&mut state.closed, true) {
            return Ok(());
        }
        let (owner, repo) = (&self.owner, &self.owner.checkout.repo);
        for undone in state.in_place.review(owner) {
            debug!(
                "{} was put back after the report was made",
                show(&undone.path)
            );
        }
        state.held.clear(repo);
        if let Some(tmpdir) = tmpdir.filter(|_| owner.ledger.has_claims_of(&owner.id)) {
            drop_scratch_worktrees(owner, tmpdir);
        }
        let held = &state.held;
        let settled = if owner.ledger.is_stored() {
            settle(owner, held.may_have_switched(), held.recorded_worktrees())
        } else {
            Ok(())
        };
        also();
        let stash = std::cell::LazyCell::new(|| repo.refs.log(STASH).ignore("reading the stash"));
        // A claim is dropped only when its thing is known to be gone.
        owner.ledger.tidy(&repo.common, |key| match key.kind {
            ClaimKind::Ref => !matches!(repo.refs.get(&key.name), Ok(None)),
            ClaimKind::Worktree => !matches!(repo.git_dir_named(&key.name).try_exists(), Ok(false)),
            ClaimKind::Stash => stash.as_ref().is_none_or(|stash| {
                stash
                    .iter()
                    .any(|entry| entry.id.to_string().as_bytes() == &*key.name)
            }),
            ClaimKind::Remote | ClaimKind::Rerere | ClaimKind::Temporary => true,
        });
        // A switch that could not be recorded stays in the journal, for the next run to try again.
        if let Some(journal) = state.held.journal.take().filter(|_| settled.is_ok()) {
            journal.close();
        }
        settled
    }
}

/// Marks each worktree that the jail left on another's branch: its own if it `may_have_switched`,
/// and those it made.
fn settle<'a>(
    owner: &'a Owner,
    may_have_switched: bool,
    recorded: impl Iterator<Item = &'a Bytes>,
) -> Result<()> {
    let made = recorded.filter(|name| **name != owner.id.name);
    let names = may_have_switched
        .then_some(&owner.id.name)
        .into_iter()
        .chain(made);
    // One that fails must not keep the others from being marked.
    let results: Vec<_> = names
        .map(|name| launch_branch::settle(owner, name))
        .collect();
    results.into_iter().collect()
}

/// Removes the entries of worktrees that go with the private TMPDIR. Their branches stay.
fn drop_scratch_worktrees(owner: &Owner, tmpdir: &Path) {
    for worktree in owner
        .checkout
        .repo
        .worktrees()
        .ignore("listing scratch worktrees")
        .unwrap_or_default()
    {
        if worktree.root.starts_with(tmpdir) && owner.made_worktree(&worktree.admin) {
            remove_tree(&worktree.admin).ignore("removing a scratch worktree's entry");
        }
    }
}

/// Does for a killed jail what it would have done at its end. After an error, its journal must
/// stay.
pub fn recover(repo: &Repo, ended: &JournalState) -> Result<()> {
    let run = &ended.run;
    remove_leftovers(repo, ended.held.clone());
    let tmpdir = run.tmpdir.as_ref().map(Bytes::as_path);
    let tmpdir = tmpdir.filter(|tmpdir| {
        tmpdir
            .file_name()
            .is_some_and(crate::core::store::is_tmpdir_name)
    });
    let mut settled = Ok(());
    // A worktree of that name with another birth time may be a copy, so its switch is marked all
    // the same.
    if let Some(id) = run.worktree.clone() {
        let kind = if id.name.is_empty() {
            CheckoutKind::Main
        } else {
            CheckoutKind::Linked {
                admin: repo.git_dir_named(&id.name),
            }
        };
        let recorded = ended
            .own_branches
            .iter()
            .filter_map(|(name, branch)| Some((name.clone(), branch.clone()?)));
        let own_branches = run
            .launch_branch
            .clone()
            .map(|branch| (id.name.clone(), branch))
            .into_iter()
            .chain(recorded);
        let mut owner = Owner {
            own_branches: Mutex::new(own_branches.collect()),
            checkout: Checkout {
                repo: repo.clone(),
                root: run.root.as_path().to_owned(),
                kind,
            },
            id,
            ledger: Arc::new(Ledger::new(Some(StateDir::of(&repo.common)))),
            launch_branch: run.launch_branch.clone(),
            default_branch: None,
            allowed: Mutex::default(),
            parent: None,
        };
        tmpdir
            .into_iter()
            .for_each(|tmpdir| drop_scratch_worktrees(&owner, tmpdir));
        if ended.may_have_switched || !ended.own_branches.is_empty() {
            settled = repo.default_branch(None).and_then(|default_branch| {
                owner.default_branch = default_branch;
                settle(&owner, ended.may_have_switched, ended.own_branches.keys())
            });
        }
    }
    if let Some(tmpdir) = tmpdir {
        remove_tree(tmpdir).ignore("removing a killed jail's TMPDIR");
    }
    settled
}
