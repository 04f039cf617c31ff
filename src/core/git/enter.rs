//! The start of a run: clearing up after jails that were killed, finding what this one owns, and
//! starting its journal. All of that happens under the repository's launch lock.

use std::io::{self, ErrorKind};
use std::os::unix::fs::chown;
use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::unistd::{AccessFlags, access};
use serde::{Deserialize, Serialize};

use super::git_call::GitActivity;
use super::launch_branch;
use super::links::WorktreeLinks;
use super::owner::Owner;
use super::recover::recover;
use super::repo_settings::RepoSettings;
use super::rules::GitRules;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result, debug, lock};
use crate::core::ledger::journal::JournalHeader;
use crate::core::ledger::runs::{Journals, LaunchLock};
use crate::core::ledger::{Ledger, MailboxAddress};
use crate::core::repo::{Checkout, Repo, WorktreeId};
use crate::core::store::StateDir;

/// What a launch tells the repository's other launches about itself.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Announcement {
    /// The launcher's process id.
    pub pid: u32,
    /// The globs of `--touches`.
    pub touches: Vec<String>,
    #[serde(default)]
    pub address: Option<MailboxAddress>,
}

/// What a spec says about refs.
pub struct RefTerms {
    /// The globs of `--allow-ref`.
    pub allowed: Vec<String>,
    pub default_branch: Option<String>,
}

impl GitRules {
    /// Clears up after jails that were killed, and joins those that are running. `outer` has the
    /// rules of the jail around this one. `admit` sees the other runs, and may stop the launch.
    pub fn enter(
        checkout: &Checkout,
        terms: &RefTerms,
        announced: &Announcement,
        tmpdir: Option<&Path>,
        outer: Option<&Self>,
        admit: &dyn Fn(&Journals) -> Result<()>,
    ) -> Result<Self> {
        let repo = &checkout.repo;
        if outer.is_some_and(|outer| !outer.is_for(repo)) {
            // This repository is the outer jail's to write, so the broker keeps no journal in it.
            if !announced.touches.is_empty() {
                let cannot = cannot_record(repo);
                return Err(Error::usage(format!(
                    "--touches: {cannot}: it is inside another jail"
                )));
            }
            return Self::new(checkout, terms, &Journals::default(), outer);
        }

        let state_dir = StateDir::of(&repo.common);
        let launch_lock = LaunchLock::wait(&state_dir);
        let others = sweep(repo, &launch_lock)?;
        admit(&others)?;

        if let Some(admin) = checkout.admin() {
            // An overlay gives a directory a new birth time at its first change, and the worktree
            // is known by that time. This changes nothing else. Where it fails, the run's claims
            // can only be lost.
            chown(admin, None, None).ignore("bringing the admin dir to an overlay's upper layer");
        }

        let mut rules = Self::new(checkout, terms, &others, outer)?;
        rules.occupant = others.running_in(&checkout.root).next().map(|run| run.pid);
        if rules.owner.launch_branch.is_none() {
            launch_branch::renew_mark(&rules.owner).ignore("renewing the mark of a switch");
        }

        rules.start_journal(launch_lock, announced, tmpdir)?;
        Ok(rules)
    }

    /// The rules as they stand, for answering questions. It writes nothing.
    pub fn consult(checkout: &Checkout, terms: &RefTerms) -> Result<Self> {
        Self::new(checkout, terms, &Journals::default(), None)
    }

    fn new(
        checkout: &Checkout,
        terms: &RefTerms,
        others: &Journals,
        outer: Option<&Self>,
    ) -> Result<Self> {
        let mut state = GitActivity::default();
        let mut owner = new_owner(checkout, terms, outer)?;
        owner.launch_branch = launch_branch::find(&owner, others, &mut state.notes)?;
        if let Some(branch) = &owner.launch_branch {
            lock(&owner.own_branches).insert(owner.id.name.clone(), branch.clone());
        }

        // Only the outermost jail's links are put back: the broker must not write where a jail
        // tells it to.
        let links = match outer {
            None => WorktreeLinks::read(checkout)?,
            Some(_) => WorktreeLinks::without_files(checkout),
        };
        let settings = RepoSettings::of(&checkout.repo);

        Ok(Self {
            owner: Arc::new(owner),
            settings,
            state: Mutex::new(state),
            links,
            occupant: None,
        })
    }

    fn is_for(&self, repo: &Repo) -> bool {
        self.owner.checkout.repo.common == repo.common
    }

    fn start_journal(
        &self,
        launch_lock: io::Result<LaunchLock>,
        announced: &Announcement,
        tmpdir: Option<&Path>,
    ) -> Result<()> {
        let checkout = &self.owner.checkout;
        let header = JournalHeader {
            pid: announced.pid,
            root: checkout.root.as_path().into(),
            worktree: checkout.id(),
            launch_branch: self.owner.launch_branch.clone(),
            tmpdir: tmpdir.map(Bytes::from),
            touches: announced.touches.clone(),
            address: announced.address.clone(),
        };

        let started = launch_lock.and_then(|launch_lock| launch_lock.start(header));
        match started.context(|| cannot_record(&checkout.repo)) {
            Ok(journal) => lock(&self.state).locks.journal.file = Some(journal),
            Err(error) if !announced.touches.is_empty() => return Err(error.at("--touches")),
            // Without a journal, a kill after `git switch` would hand the other branch to the next
            // run.
            Err(error) if can_write_git_state(checkout) => {
                let remedy = "make room on that disk, or let this user write to its wtjail \
                              directory";
                return Err(error.remedy(remedy));
            }
            Err(error) => debug!(
                "going on without a journal, in a repository that cannot be written: {error}"
            ),
        }
        Ok(())
    }
}

/// Recovers the runs that were killed, and returns the journals that remain.
fn sweep(repo: &Repo, launch_lock: &io::Result<LaunchLock>) -> Result<Journals> {
    match launch_lock {
        Ok(launch_lock) => launch_lock.sweep(|ended| recover(repo, ended)),
        Err(error) if error.kind() == ErrorKind::TimedOut => {
            let error = Error::repository(format!("{}: {error}", cannot_record(repo)));
            Err(error.remedy("resume or end that wtjail, and try again"))
        }
        // `start_journal` then stops the launch, unless it can write nothing that others depend on.
        Err(_) => Ok(Journals::default()),
    }
}

/// An owner that has no launch branch yet.
fn new_owner(checkout: &Checkout, terms: &RefTerms, outer: Option<&GitRules>) -> Result<Owner> {
    let repo = &checkout.repo;
    let id = checkout.id();
    let parent = match outer {
        Some(outer) if outer.is_for(repo) => Some(Arc::clone(&outer.owner)),
        _ => None,
    };

    let ledger = if let Some(parent) = &parent {
        Arc::clone(&parent.ledger)
    } else if id.is_some() && outer.is_none() {
        Arc::new(Ledger::new(Some(StateDir::of(&repo.common))))
    } else {
        // The claims stay in memory. Either the checkout has no lasting identity, or it is another
        // repository inside a jail, which that jail can write.
        Arc::new(Ledger::new(None))
    };
    let id = id.unwrap_or_else(|| WorktreeId {
        name: checkout.root.as_path().into(),
        born: 0,
    });

    Ok(Owner {
        checkout: checkout.clone(),
        id,
        ledger,
        launch_branch: None,
        own_branches: Mutex::default(),
        default_branch: repo.default_branch(terms.default_branch.as_deref())?,
        allowed: Mutex::new(terms.allowed.clone()),
        parent,
    })
}

fn can_write_git_state(checkout: &Checkout) -> bool {
    is_writable(&checkout.repo.common) || checkout.git_dir().is_some_and(is_writable)
}

fn is_writable(dir: &Path) -> bool {
    access(dir, AccessFlags::W_OK).is_ok()
}

fn cannot_record(repo: &Repo) -> String {
    format!("cannot record the run in {}", show(&repo.common))
}
