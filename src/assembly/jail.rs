//! One jail as the broker knows it, and how jails inside each other combine.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, OnceLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::checkpoints::Checkpoints;
use super::made::Made;
use super::saves::Saves;
use super::secrets::{self, Secrets};
use super::shared::{SharedEntries, Standing};
use crate::channel::protocol::{Attempt, Inherited, Update};
use crate::core::base::Result;
use crate::core::base::bytes::of_path;
use crate::core::base::text::show;
use crate::core::call::Program;
use crate::core::git::GitGuard;
use crate::core::plan::{Access, Denial, Plan};
use crate::core::repo::Checkout;
use crate::core::terms::{Quiet, RunId};
use crate::env;
use crate::explain::{Naming, Refusal};
use crate::report::Violation;
use crate::spec::host::HostRule;
use crate::spec::{Spec, Widening};

pub struct Jail {
    plan: RwLock<Plan>,
    specs: Specs,
    pub tmpdir: Option<PathBuf>,
    pub guard: Arc<GitGuard>,
    pub inherited: Vec<Inherited>,
    /// The served directories that were there at the launch, in which Landlock lets sockets be bound.
    pub bindable: Vec<PathBuf>,
    pub shared: SharedEntries,
    pub secrets: Option<Secrets>,
    /// `None` leaves the network open.
    hosts: RwLock<Option<Vec<HostRule>>>,
    pub checkpoints: Option<Checkpoints>,
    /// Only a jail whose command is an agent has these.
    pub saves: Option<Saves>,
    pub nesting: Option<Nesting>,
    /// Only the outermost jail's is used, so that it lasts from one of a subagent's commands to the next.
    made: Made,
}

/// The spec at the launch, and then each wider one. None is dropped, so a call can go on reading the one that it has.
struct Specs {
    spec: Spec,
    wider: OnceLock<Box<Specs>>,
}

impl Specs {
    fn new(spec: Spec) -> Self {
        Self {
            spec,
            wider: OnceLock::new(),
        }
    }

    fn latest(&self) -> &Self {
        std::iter::successors(Some(self), |specs| specs.wider.get().map(Box::as_ref))
            .last()
            .unwrap_or(self)
    }
}

pub struct Nesting {
    pub outer: Arc<Jail>,
    pub launcher: SyncSender<Update>,
    /// Violations that the launcher was too slow to take.
    pub lost: AtomicU64,
}

impl Jail {
    pub fn new(
        checkout: &Checkout,
        spec: Spec,
        tmpdir: Option<PathBuf>,
        guard: Arc<GitGuard>,
    ) -> Result<Self> {
        let plan = plan_for(checkout, &spec, tmpdir.as_deref(), &guard)?;
        let bindable = plan
            .served()
            .filter(|path| path.is_dir())
            .map(Path::to_owned)
            .collect();
        Ok(Self {
            plan: RwLock::new(plan),
            bindable,
            // What earlier runs left would be more than a `read` list lets this one read.
            shared: if spec.policy.read.is_some() {
                SharedEntries::for_one_run()
            } else {
                SharedEntries::lasting(checkout)
            },
            secrets: Secrets::of(checkout, &spec.policy),
            hosts: RwLock::new(spec.policy.host_rules(|| guard.remote_hosts())?),
            specs: Specs::new(spec),
            tmpdir,
            guard,
            inherited: Vec::new(),
            saves: None,
            checkpoints: None,
            nesting: None,
            made: Made::default(),
        })
    }

    /// A jail that only answers questions. Nothing is written for it.
    pub fn consult(checkout: &Checkout, spec: Spec, tmpdir: Option<PathBuf>) -> Result<Self> {
        let guard = Arc::new(GitGuard::consult(checkout, &spec)?);
        Self::new(checkout, spec, tmpdir, guard)
    }

    pub fn spec(&self) -> &Spec {
        &self.specs.latest().spec
    }

    /// Adds to what the jail may do, with the checks of a launch. Only one thread may call it.
    pub fn widen(&self, widening: &Widening) -> Result<()> {
        let (spec, checkout) = (
            widening.applied_to(self.spec()),
            self.plan().checkout.clone(),
        );
        let plan = plan_for(&checkout, &spec, self.tmpdir.as_deref(), &self.guard)?;
        let hosts = spec.policy.host_rules(|| self.guard.remote_hosts())?;
        *self.hosts.write().unwrap_or_else(PoisonError::into_inner) = hosts;
        self.plan_mut().widen_to(plan);
        self.guard.allow_refs(&widening.refs);
        self.specs
            .latest()
            .wider
            .get_or_init(|| Box::new(Specs::new(spec)));
        Ok(())
    }

    /// Makes hints offer `wtjail allow`, for the running jail in the worktree at `root`.
    pub fn steer_through(&self, root: &Path) {
        self.plan_mut().steered_as = root.file_name().map(show);
    }

    pub fn plan(&self) -> RwLockReadGuard<'_, Plan> {
        self.plan.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn plan_mut(&self) -> RwLockWriteGuard<'_, Plan> {
        self.plan.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// What the plan says of `path`; or, in a shared directory, what its owner does.
    pub fn access(&self, path: &Path) -> Access {
        let access = self.plan().classify(path);
        let entry = if access == Access::Denied(Denial::Outside) {
            self.plan().shared_entry(path)
        } else {
            None
        };
        match entry.map(|entry| self.shared.standing(entry)) {
            Some(Standing::Own | Standing::Free) => Access::Served,
            _ => access,
        }
    }

    /// The entry of a shared directory whose owner decides about `path`.
    pub fn shared_entry<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let plan = self.plan();
        plan.shared_entry(path)
            .filter(|_| plan.classify(path) == Access::Denied(Denial::Outside))
    }

    /// From now on, what is destroyed in the worktree is saved first, if the spec says so.
    pub fn start_checkpoints(&mut self, run: &RunId) {
        let checkout = self.plan().checkout.clone();
        self.checkpoints = self
            .spec()
            .checkpoints
            .map(|retention| Checkpoints::new(&checkout, retention, run));
    }

    /// Returns what the report should say about them.
    pub fn close_checkpoints(&self) -> Vec<String> {
        self.checkpoints
            .as_ref()
            .map(Checkpoints::close)
            .unwrap_or_default()
    }

    /// What the jail has made in shared directories and left there. Call it when the command has ended.
    pub fn left_in_shared_directories(&self) -> Vec<String> {
        self.shared.close(&self.plan().checkout.repo.common)
    }

    /// What writing the file at the resolved `path` would be refused with. `check` and the hook ask this.
    pub fn check(&self, path: &Path, operation: &str, program: &str) -> Option<Violation> {
        let policy = &self.spec().policy;
        let refusal = match self.access(path) {
            Access::Direct | Access::Device | Access::Served => Refusal::new(
                path,
                policy
                    .reserve
                    .iter()
                    .find(|reserve| policy.reserves(&reserve.writing, path))?
                    .hint(),
            ),
            Access::Git => self.guard.check(path)?,
            Access::Denied(denial) => {
                self.refusal(path, denial, &Program::default(), Naming::Fixed)
            }
        };
        Some(self.plan().violation(refusal, operation, program))
    }

    /// Explains a denial, after looking for a worktree that was made there since the launch.
    pub fn refusal(
        &self,
        path: &Path,
        mut denial: Denial,
        program: &Program,
        naming: Naming,
    ) -> Refusal {
        if let Some(refusal) = self.guard.refusal_after_move(path) {
            return refusal;
        }
        if matches!(denial, Denial::MainCheckout | Denial::Outside) {
            let newcomer = {
                let plan = self.plan();
                path.ancestors()
                    .take_while(|dir| !plan.is_root(dir))
                    .find(|dir| plan.checkout.repo.has_worktree_at(dir))
            };
            if let Some(root) = newcomer {
                self.plan_mut().add_sibling(root);
                denial = Denial::Sibling;
            }
        }
        let mut refusal = self.plan().refusal(path, denial, program, naming);
        // In a home directory that lies in /tmp, another name would not help.
        let home = env::directory("HOME").filter(|home| path.starts_with(home));
        if let Some(entry) = self
            .shared_entry(path)
            .filter(|entry| home.is_none_or(|home| !home.starts_with(entry)))
        {
            refusal.hint = format!(
                "{} {}; choose another name, {}",
                show(entry),
                self.shared.whose(entry),
                refusal.hint
            );
        }
        refusal
    }

    /// This jail, and then each one around it.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |jail| {
            jail.nesting.as_ref().map(|nesting| &*nesting.outer)
        })
    }

    pub fn outermost(&self) -> &Self {
        self.chain().last().unwrap_or(self)
    }

    pub fn made(&self) -> &Made {
        &self.outermost().made
    }

    pub fn quiet_for(&self, path: &Path, operation: &str, program: &Program) -> Option<&Quiet> {
        self.chain()
            .flat_map(|jail| &jail.spec().policy.quiet)
            .find(|quiet| quiet.covers(of_path(path), operation, program))
    }

    pub fn hosts(&self) -> Option<Vec<HostRule>> {
        self.hosts
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Whether a socket at `path` lies in a directory of the jail's own, or was bound by this run.
    pub fn has_own_socket(&self, path: &Path) -> bool {
        let checkout = self.plan().checkout.clone();
        let mut own = [
            Some(checkout.root.as_path()),
            checkout.admin(),
            self.tmpdir.as_deref(),
        ]
        .into_iter()
        .flatten();
        own.any(|dir| self.plan().region_of(path) == Some(dir))
            || self
                .shared_entry(path)
                .is_some_and(|entry| self.shared.standing(entry) == Standing::Own)
            || self.made().has_socket(path)
    }

    /// What an agent's own tool would be refused with if it read the resolved `path`. No program counts as its reader.
    pub fn check_read(&self, path: &Path, program: &str) -> Option<Violation> {
        let found = std::fs::metadata(path)
            .ok()
            .filter(|found| found.is_file())?;
        let linked = (found.nlink() > 1).then(|| (found.dev(), found.ino()));
        let table = *self
            .secrets
            .as_ref()?
            .hiding(path, linked, Some(&self.guard))
            .first()?;
        Some(
            self.plan()
                .violation(secrets::refusal(path, table), "read", program),
        )
    }

    pub fn tell_launchers(&self, attempt: &Attempt) {
        for nesting in self.chain().filter_map(|jail| jail.nesting.as_ref()) {
            if nesting
                .launcher
                .try_send(Update::Refused(Box::new(attempt.clone())))
                .is_err()
            {
                nesting.lost.fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}

fn plan_for(
    checkout: &Checkout,
    spec: &Spec,
    tmpdir: Option<&Path>,
    guard: &GitGuard,
) -> Result<Plan> {
    let repo = &checkout.repo;
    let others = repo.worktrees()?.into_iter().filter(|other| {
        let is_in_reach = || {
            other.root.starts_with(&checkout.root)
                || spec.policy.shared.iter().any(|dir| dir.holds(&other.root))
        };
        let is_scratch = || is_in_reach() && guard.owns_admin(&other.admin);
        other.root != checkout.root && !is_scratch()
    });
    let of_jj = repo
        .jj
        .as_deref()
        .map(crate::discover::jj::workspace_roots)
        .transpose()?
        .into_iter()
        .flatten();
    let of_jj = of_jj.filter(|root| *root != checkout.root && root != repo.main_checkout());
    let siblings: Vec<_> = others.map(|other| other.root).chain(of_jj).collect();
    let mut plan = Plan::new(checkout.clone(), &siblings, &spec.policy, tmpdir)?;
    plan.grant_subdirectories(|dir| {
        let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path())
            .collect()
    });
    Ok(plan)
}

/// Nearly every edit is in the worktree. That needs no policy, and of the other worktrees only those on the way.
pub fn is_plainly_inside(checkout: &Checkout, path: &Path) -> bool {
    let on_the_way = path.ancestors().take_while(|dir| *dir != checkout.root);
    let siblings: Vec<_> = on_the_way
        .filter(|dir| checkout.repo.has_worktree_at(dir))
        .map(Path::to_owned)
        .collect();
    Plan::new(
        checkout.clone(),
        &siblings,
        &crate::spec::Policy::default(),
        None,
    )
    .is_ok_and(|plan| plan.is_writable(path))
}
