//! The running jails of one run, each with its equipment. The core's `Jails` says which of them a
//! process is in.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::equipment::{Equipment, Inside, RunWide, equip};
use super::jail::Assembly;
use crate::core::base::{Result, lock};
use crate::core::broker::{Jail, Jails};
use crate::observers::Checkpoints;
use crate::observers::launchers::LauncherQueue;

pub struct RunningJail {
    pub jail: Arc<Jail>,
    pub equipment: Equipment,
}

impl RunningJail {
    /// Ends its checkpoints, and returns what the report should say about them.
    pub fn close_checkpoints(&self) -> Vec<String> {
        match &self.equipment.checkpoints {
            Some(checkpoints) => checkpoints.close(),
            None => Vec::new(),
        }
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
        if let Some(checkpoints) = &self.equipment.checkpoints {
            checkpoints.settle();
        }
        self.equipment.push_rule.close(&self.jail.git);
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
        let checkpoints = checkpoints_for(&outermost, &run);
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
        let checkpoints = if self.is_of_runs_repository(&assembly) {
            checkpoints_for(&assembly, &self.run)
        } else {
            None
        };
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

    pub fn is_of_runs_repository(&self, assembly: &Assembly) -> bool {
        assembly.plan().checkout.repo.common == self.outermost.jail.plan().checkout.repo.common
    }
}

fn checkpoints_for(assembly: &Assembly, run: &RunWide) -> Option<Checkpoints> {
    let retention = assembly.spec().checkpoints?;
    Some(Checkpoints::new(
        &assembly.plan().checkout,
        retention,
        Arc::clone(&run.recorder),
        Arc::clone(&run.origins),
    ))
}
