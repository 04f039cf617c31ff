//! The running jails of one run, each with its equipment. The core's `Jails` says which of them a
//! process is in.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::equipment::{Equipment, Inside, RunWide, equip};
use super::jail::Assembly;
use crate::core::base::{Result, lock};
use crate::core::broker::{Jail, Jails};
use crate::core::repo::{Checkout, Repo};
use crate::observers::Checkpoints;
use crate::observers::checkpoint::Store;
use crate::observers::launchers::LauncherQueue;

pub struct RunningJail {
    pub jail: Arc<Jail>,
    pub equipment: Equipment,
}

impl RunningJail {
    /// Ends its checkpoints, and returns what the report should say about them.
    pub fn close_checkpoints(&self) -> Vec<String> {
        let each = self.equipment.checkpoints.iter();
        each.flat_map(|checkpoints| checkpoints.close()).collect()
    }

    /// Records the violations that show only once its command has ended, and returns the notes on
    /// its refusals.
    pub fn review(&self) -> Vec<String> {
        let reporter = &self.equipment.reporter;
        reporter.review(&self.jail);
        reporter.take_notes()
    }

    /// Clears up after its checkpoints and its pushes, once its last process has gone.
    pub fn close(&self) {
        for checkpoints in &self.equipment.checkpoints {
            checkpoints.settle();
        }
        for (rule, git) in self.equipment.push_rules.iter().zip(self.jail.git.all()) {
            rule.close(git);
        }
    }

    /// Clears up after an inner jail. After an error its journal stays, for the next run.
    pub fn close_inner(&self) -> Result<()> {
        self.close();
        self.jail.git.close(None, || ())
    }
}

pub struct Registry {
    pub jails: Arc<Jails>,
    pub outermost: Arc<RunningJail>,
    pub run: RunWide,
    inner: Mutex<HashMap<u64, Arc<RunningJail>>>,
}

impl Registry {
    pub fn new(outermost: Assembly, run: RunWide) -> Self {
        let checkpoints = checkpoints_for(&outermost, &run, |_| true);
        let (jail, equipment) = equip(outermost, checkpoints, &run, None);
        let jails = Arc::new(Jails::new(jail));

        let outermost = Arc::new(RunningJail {
            jail: Arc::clone(&jails.outermost),
            equipment,
        });
        Self {
            jails,
            outermost,
            run,
            inner: Mutex::default(),
        }
    }

    /// Returns `None` if the jail has just ended.
    pub fn find(&self, jail: &Jail) -> Option<Arc<RunningJail>> {
        match jail.tag() {
            Some(tag) => lock(&self.inner).get(&tag).cloned(),
            None => Some(Arc::clone(&self.outermost)),
        }
    }

    pub fn inner(&self) -> Vec<Arc<RunningJail>> {
        lock(&self.inner).values().cloned().collect()
    }

    /// Registers a jail inside `outer`, and returns it with its tag.
    pub fn add(
        &self,
        assembly: Assembly,
        outer: &RunningJail,
        launcher: Arc<LauncherQueue>,
    ) -> (Arc<RunningJail>, u64) {
        // Another repository is the outer jail's to write, so the broker keeps no checkpoints in
        // it.
        let is_runs = |checkout: &Checkout| self.is_runs_repository(&checkout.repo);
        let checkpoints = checkpoints_for(&assembly, &self.run, is_runs);
        let inside = Inside {
            outer: &outer.equipment,
            launcher,
        };
        let (jail, equipment) = equip(assembly, checkpoints, &self.run, Some(inside));

        let (jail, tag) = self.jails.add(jail, Arc::clone(&outer.jail));
        let running = Arc::new(RunningJail { jail, equipment });
        lock(&self.inner).insert(tag, Arc::clone(&running));
        (running, tag)
    }

    pub fn remove(&self, tag: u64) {
        self.jails.remove(tag);
        lock(&self.inner).remove(&tag);
    }

    pub fn is_runs_repository(&self, repo: &Repo) -> bool {
        let mut checkouts = self.outermost.jail.git.checkouts();
        checkouts.any(|own| own.repo.common == repo.common)
    }
}

fn checkpoints_for(
    assembly: &Assembly,
    run: &RunWide,
    is_wanted: impl Fn(&Checkout) -> bool,
) -> Vec<Checkpoints> {
    let Some(retention) = assembly.spec().checkpoints else {
        return Vec::new();
    };
    let keep_free = run.disks.as_ref().map(|disks| disks.keep_free);
    let new = |checkout: &Checkout| {
        let recorder = Arc::clone(&run.recorder);
        Checkpoints::new(
            checkout,
            Store::of(&checkout.repo.common, retention).leaving_free(keep_free),
            recorder,
            run.origins_in(&checkout.repo),
        )
    };
    let checkouts = assembly.jail.git.checkouts();
    checkouts.filter(|own| is_wanted(own)).map(new).collect()
}
