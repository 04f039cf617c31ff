//! The guards and observers that a jail is given when a broker takes it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::jail::Assembly;
use crate::core::base::lock;
use crate::core::base::text::show;
use crate::core::broker::{Guard, Jail};
use crate::core::repo::{Checkout, Repo};
use crate::guards::pushes::{PushGuard, PushRule, PushWatch, UntracedGits};
use crate::guards::{
    BoundSockets, DiskGuard, Disks, HostGuard, InForce, KnownServers, NewRecords, OlderCopyGuard,
    PortGuard, ReserveGuard, SecretGuard, Secrets, ServerGuard, StashGuard,
};
use crate::net::Proxy;
use crate::observers::checkpoint::Origins;
use crate::observers::launchers::LauncherQueue;
use crate::observers::log::Recorder;
use crate::observers::{Checkpoints, LossObserver, Reporter};
use crate::spec::{Policy, Ports, Pushes};

/// What all the jails of one run share. It lasts from one of a subagent's commands to the next.
pub struct RunWide {
    pub recorder: Arc<Recorder>,
    /// Only a run with a list of hosts has one.
    pub proxy: Option<Arc<Proxy>>,
    /// The name by which `wtjail allow` reaches the run.
    pub name: String,
    /// Only a run with a budget for them has these.
    pub disks: Option<Arc<Disks>>,
    /// The git directory of its first repository.
    common: PathBuf,
    known_servers: Arc<KnownServers>,
    /// By each repository's git directory.
    origins: Mutex<HashMap<PathBuf, Arc<Mutex<Origins>>>>,
    new_records: Arc<NewRecords>,
    bound_sockets: Arc<BoundSockets>,
    push_watch: Arc<PushWatch>,
    untraced_gits: Arc<UntracedGits>,
}

impl RunWide {
    pub fn new(
        recorder: Arc<Recorder>,
        proxy: Option<Proxy>,
        first: &Checkout,
        policy: &Policy,
    ) -> Self {
        Self {
            recorder,
            proxy: proxy.map(Arc::new),
            name: show(first.name()),
            disks: policy
                .limits
                .free_disk
                .map(|bytes| Arc::new(Disks::new(bytes))),
            common: first.repo.common.clone(),
            known_servers: Arc::default(),
            origins: Mutex::default(),
            new_records: Arc::default(),
            bound_sockets: Arc::default(),
            push_watch: Arc::default(),
            untraced_gits: Arc::new(UntracedGits::new(policy.sight().sends)),
        }
    }

    /// What is known of who made the files in the worktrees of `repo`.
    pub fn origins_in(&self, repo: &Repo) -> Arc<Mutex<Origins>> {
        Arc::clone(lock(&self.origins).entry(repo.common.clone()).or_default())
    }
}

/// Where an inner jail stands.
pub struct Inside<'a> {
    pub outer: &'a Equipment,
    pub launcher: Arc<LauncherQueue>,
}

/// The parts of one jail's guards and observers that the rest of wtjail speaks to.
pub struct Equipment {
    pub in_force: Arc<InForce>,
    pub reporter: Arc<Reporter>,
    /// One for each of its worktrees in which something is saved.
    pub checkpoints: Vec<Arc<Checkpoints>>,
    /// One for each of its repositories.
    pub push_rules: Vec<Arc<PushRule>>,
    /// Its own checkpoints, and then those of the jails around it.
    chain_of_checkpoints: Vec<Arc<Checkpoints>>,
    /// Whether it or a jail around it limits pushes.
    limits_pushes: bool,
    /// Whether it or a jail around it has ports of its own.
    pub has_own_ports: bool,
}

/// Gives a jail its guards and observers.
pub fn equip(
    assembly: Assembly,
    checkpoints: Vec<Checkpoints>,
    run: &RunWide,
    inside: Option<Inside<'_>>,
) -> (Jail, Equipment) {
    let Assembly {
        mut jail,
        rules,
        secrets,
        ..
    } = assembly;
    let checkpoints: Vec<_> = checkpoints.into_iter().map(Arc::new).collect();
    let push_rules = jail.git.all().map(|git| Arc::new(PushRule::new(git)));

    let mut chain_of_checkpoints = checkpoints.clone();
    let mut launchers = Vec::new();
    let mut limits_pushes = rules.spec.policy.push == Pushes::Own;
    let outer_has_own_ports = inside
        .as_ref()
        .is_some_and(|inside| inside.outer.has_own_ports);
    let has_own_ports = outer_has_own_ports || rules.spec.policy.ports == Ports::Own;
    let is_outermost = inside.is_none();
    if let Some(Inside { outer, launcher }) = inside {
        chain_of_checkpoints.extend_from_slice(&outer.chain_of_checkpoints);
        launchers.push(launcher);
        launchers.extend_from_slice(&outer.reporter.launchers);
        limits_pushes |= outer.limits_pushes;
    }

    let equipment = Equipment {
        in_force: Arc::new(InForce::new(rules)),
        reporter: Arc::new(Reporter::new(
            Arc::clone(&run.recorder),
            launchers,
            Some(run.name.clone()),
        )),
        checkpoints,
        push_rules: push_rules.collect(),
        chain_of_checkpoints,
        limits_pushes,
        has_own_ports,
    };
    jail.guards = guards(&equipment, secrets, run);

    // These two answer alike for every jail inside, so a chain has each once.
    if has_own_ports && !outer_has_own_ports {
        let known = Arc::clone(&run.known_servers);
        jail.guards
            .push(Box::new(PortGuard::new(known, &run.common)));
    }
    if let Some(disks) = run.disks.clone().filter(|_| is_outermost) {
        jail.guards.push(Box::new(DiskGuard(disks)));
    }
    jail.observers = vec![
        Arc::new(LossObserver(equipment.chain_of_checkpoints.clone())),
        equipment.reporter.clone(),
    ];
    (jail, equipment)
}

/// Of two guards that refuse the same call, the earlier gives the hint.
fn guards(
    equipment: &Equipment,
    secrets: Option<Arc<Secrets>>,
    run: &RunWide,
) -> Vec<Box<dyn Guard>> {
    let in_force = || Arc::clone(&equipment.in_force);
    let rules = equipment.in_force.get();
    let policy = &rules.spec.policy;
    let mut guards: Vec<Box<dyn Guard>> = Vec::new();

    if let Some(secrets) = secrets.clone() {
        guards.push(Box::new(SecretGuard(secrets)));
    }
    if let Some(guard) = OlderCopyGuard::of(policy) {
        guards.push(Box::new(guard));
    }
    // Every jail has this one, since an inner jail with `servers` needs to know what the outer one
    // has bound.
    guards.push(Box::new(ServerGuard {
        in_force: in_force(),
        secrets,
        bound: Arc::clone(&run.bound_sockets),
    }));
    if policy.hosts.is_some() {
        guards.push(Box::new(HostGuard {
            in_force: in_force(),
            proxy: run.proxy.clone(),
        }));
    }
    guards.push(Box::new(PushGuard {
        in_force: in_force(),
        pushes: policy.push,
        is_chain_limited: equipment.limits_pushes,
        rules: equipment.push_rules.clone(),
        watch: Arc::clone(&run.push_watch),
        untraced: Arc::clone(&run.untraced_gits),
    }));
    guards.push(Box::new(StashGuard::default()));
    if !policy.reserve.is_empty() {
        guards.push(Box::new(ReserveGuard {
            in_force: in_force(),
            new_records: Arc::clone(&run.new_records),
        }));
    }
    guards
}
