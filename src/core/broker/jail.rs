//! One jail as the broker knows it, with the two traits through which code outside the core takes
//! part in its calls.
//!
//! Neither trait can open the boundary. A guard returns a `Ruling`, and an observer returns
//! nothing. Everything that makes a call or answers one is private to the core.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use serde::{Deserialize, Serialize};

use super::made::Made;
use super::refusal::{Level, Refusal, Warning, Why};
use super::ruling::Ruling;
use super::settings::SettingsSaver;
use super::shared::{Ownership, SharedEntries};
use crate::core::base::bytes::of_path;
use crate::core::base::debug;
use crate::core::call::{Call, Caller, CallerPath, Claim, Meta, Op, Request, Target};
use crate::core::git::JoinedRepos;
use crate::core::plan::{Access, Denial, Plan};
use crate::core::terms::{Answer, Network, Quiet};

/// One trapped call, as guards and observers see it.
pub struct Case<'a> {
    /// The innermost jail of the caller.
    pub jail: &'a Jail,
    pub request: &'a Request,
    pub caller: &'a Caller<'a>,
}

/// A limit beyond the write boundary, such as hidden files. If a guard panics, the call fails.
pub trait Guard: Send + Sync {
    /// Judges a call made in `own`, the jail that this guard belongs to, or in a jail inside it.
    ///
    /// The caller may be gone, so it records nothing that would matter then.
    fn check(&self, own: &Jail, case: &Case<'_>) -> Option<Ruling>;

    /// Whether it is sure not to object to reading the file at the resolved `path`, whatever other
    /// names that has. A guard that can refuse a read must say so here, or `check` is not asked. It
    /// is not asked about opening a directory.
    fn lets_read(&self, _own: &Jail, _path: &Path) -> bool {
        true
    }

    /// Hears of a call that changes something and is about to go on, so that it can remember what
    /// the jail made.
    fn note_allowed(&self, _own: &Jail, _case: &Case<'_>) {}
}

/// Something that looks at a jail's calls, such as the log. If an observer panics, the call goes
/// on.
pub trait Observer: Send + Sync {
    /// Hears of a call that is about to go on, while its files are still unchanged.
    fn before(&self, _case: &Case<'_>) {}

    fn refused(&self, _refused: &Refused<'_>) {}

    fn warning(&self, _warning: &Warning) {}
}

/// A refusal, with the attempt that met it.
pub struct Refused<'a> {
    /// The innermost jail of the caller.
    pub jail: &'a Jail,
    pub refusal: &'a Refusal,
    /// The call's name in a violation, such as `open` or `connect`.
    pub operation: &'a str,
    /// A client of the proxy may have no known caller, and has no request.
    pub caller: Option<&'a Caller<'a>>,
    pub request: Option<&'a Request>,
    /// Whether a `[[quiet]]` table keeps it out of the report.
    pub is_quiet: bool,
}

/// A file that the command was given open for writing, such as a log on stdout. It may open that
/// file again.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Inherited {
    pub device: u64,
    pub inode: u64,
}

/// Its public fields are filled in before the broker gets it, and are fixed from then on.
pub struct Jail {
    plan: RwLock<Plan>,
    pub git: JoinedRepos,
    pub shared: SharedEntries,
    pub tmpdir: Option<PathBuf>,
    /// The served directories that were there at the launch. Landlock lets sockets be bound in
    /// them.
    pub bindable: Vec<PathBuf>,
    pub inherited: Vec<Inherited>,
    pub quiet: Vec<Quiet>,
    /// Whether Landlock limits what it reads.
    pub limits_reads: bool,
    /// What the kernel lets it reach.
    pub network: Network,
    /// They judge the calls of this jail and of every jail inside it.
    pub guards: Vec<Box<dyn Guard>>,
    /// They hear of this jail's own calls. A jail inside it has its own observers.
    pub observers: Vec<Arc<dyn Observer>>,
    /// Only a jail whose command is an agent has one.
    pub settings_saver: Option<SettingsSaver>,
    /// The jail around this one, and the tag by which this one's processes are known.
    pub(super) nesting: Option<(Arc<Jail>, u64)>,
    /// Only the outermost jail's is used, so that it lasts from one of a subagent's commands to the
    /// next.
    made: Made,
}

impl Jail {
    pub fn new(plan: Plan, git: JoinedRepos, shared: SharedEntries) -> Self {
        let served_directories = plan.served().filter(|path| path.is_dir());
        Self {
            bindable: served_directories.map(Path::to_owned).collect(),
            plan: RwLock::new(plan),
            git,
            shared,
            tmpdir: None,
            inherited: Vec::new(),
            quiet: Vec::new(),
            limits_reads: false,
            network: Network::Open,
            guards: Vec::new(),
            observers: Vec::new(),
            settings_saver: None,
            nesting: None,
            made: Made::default(),
        }
    }

    pub fn plan(&self) -> RwLockReadGuard<'_, Plan> {
        self.plan.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn plan_mut(&self) -> RwLockWriteGuard<'_, Plan> {
        self.plan.write().unwrap_or_else(PoisonError::into_inner)
    }

    /// The tag of an inner jail. The outermost has none.
    pub fn tag(&self) -> Option<u64> {
        self.nesting.as_ref().map(|(_, tag)| *tag)
    }

    /// This jail, and then each one around it.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |jail| {
            jail.nesting.as_ref().map(|(outer, _)| &**outer)
        })
    }

    pub fn at(&self, level: Level) -> &Self {
        self.chain().nth(level).unwrap_or(self)
    }

    pub fn outermost(&self) -> &Self {
        self.chain().last().unwrap_or(self)
    }

    /// What a write to `path` meets in this jail. In a shared directory, that depends on who made
    /// the entry.
    pub fn access(&self, path: &Path) -> Access {
        let access = self.plan().classify(path);
        if access == Access::Served && self.is_new_sibling_in_folder(path) {
            return Access::Denied(Denial::Sibling);
        }
        if access != Access::Denied(Denial::Outside) {
            return access;
        }

        let Some(entry) = self.plan().shared_entry(path) else {
            return access;
        };
        match self.shared.ownership(entry) {
            Ownership::Own | Ownership::Free => Access::Served,
            Ownership::Anothers => access,
        }
    }

    /// Whether somebody else has made a worktree around `path`, in the jail's folder, since the
    /// launch.
    fn is_new_sibling_in_folder(&self, path: &Path) -> bool {
        let Some(entry) = self.plan().folder_entry(path) else {
            return false;
        };
        self.git.all().any(|git| {
            let admin = git.checkout().repo.admin_of_worktree_at(entry);
            admin.is_some_and(|admin| !git.owns_admin(&admin))
        })
    }

    /// The entry of a shared directory whose owner decides about `path`, if the plan says nothing
    /// else of it.
    pub fn shared_entry<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let plan = self.plan();
        let entry = plan.shared_entry(path)?;
        (plan.classify(path) == Access::Denied(Denial::Outside)).then_some(entry)
    }

    /// The jails of the chain for which `path` is itself an entry of a shared directory.
    pub(super) fn sharing(&self, path: &Path) -> impl Iterator<Item = &Self> {
        self.chain()
            .filter(move |jail| jail.shared_entry(path) == Some(path))
    }

    /// The refusal for a path that the plan at `level` closes, after a look at what has changed
    /// since the launch.
    pub fn denial(&self, level: Level, path: &Path, mut denial: Denial) -> Refusal {
        let jail = self.at(level);
        if let Some(text) = jail.git.all().find_map(|git| git.move_that_closes(path)) {
            return Refusal::new(path, Why::WorktreeMoved(text));
        }

        if matches!(
            denial,
            Denial::MainCheckout | Denial::Outside | Denial::Sibling
        ) && let Some((root, index)) = jail.new_worktree_around(path)
        {
            jail.plan_mut().add_sibling(root, index);
            denial = Denial::Sibling;
        }
        Refusal::new(path, Why::Denied(level, denial))
    }

    /// The worktree's root, and the index of the jail's own worktree of that repository.
    fn new_worktree_around<'a>(&self, path: &'a Path) -> Option<(&'a Path, usize)> {
        let plan = self.plan();
        let mut unplanned = path.ancestors().take_while(|dir| !plan.is_root(dir));
        unplanned.find_map(|dir| {
            let index = plan
                .checkouts()
                .position(|own| own.repo.has_worktree_at(dir))?;
            Some((dir, index))
        })
    }

    /// What a `[[quiet]]` table of the chain says that such an attempt is told, if one covers it.
    pub(super) fn quiet_answer(
        &self,
        path: &Path,
        operation: &str,
        claim: &Claim,
    ) -> Option<Answer> {
        let mut tables = self.chain().flat_map(|jail| &jail.quiet);
        let quiet = tables.find(|quiet| claim.is_covered_by(quiet, of_path(path), operation))?;

        debug!("a [[quiet]] table of {} covers the call", quiet.origin);
        Some(quiet.answer)
    }

    /// Tells the observers of a refusal, and returns what the caller is to be told.
    pub fn report(
        &self,
        refusal: &Refusal,
        operation: &str,
        caller: Option<&Caller<'_>>,
        request: Option<&Request>,
    ) -> Answer {
        let unknown = Claim::default();
        let claim = caller.map_or(&unknown, |caller| &caller.identity().claim);
        let quiet = self.quiet_answer(&refusal.path, operation, claim);

        let refused = Refused {
            jail: self,
            refusal,
            operation,
            caller,
            request,
            is_quiet: quiet.is_some(),
        };
        self.tell_observers(|observer| observer.refused(&refused));
        quiet.unwrap_or(Answer::Denied)
    }

    pub fn warn(&self, warning: &Warning) {
        self.tell_observers(|observer| observer.warning(warning));
    }

    pub(super) fn tell_observers(&self, tell: impl Fn(&dyn Observer)) {
        for observer in &self.observers {
            if catch_unwind(AssertUnwindSafe(|| tell(&**observer))).is_err() {
                debug!("an observer panicked, and the call goes on");
            }
        }
    }

    /// Whether the command was given `file` open for writing.
    pub(super) fn was_given(&self, file: &Target) -> bool {
        file.stat().is_ok_and(|stat| {
            self.inherited.contains(&Inherited {
                device: stat.st_dev,
                inode: stat.st_ino,
            })
        })
    }

    /// The file of a call that changes a mode, an owner or times through a descriptor that the jail
    /// opened for writing.
    ///
    /// Landlock let the jail open that file, so it is the jail's to change and its path need not be
    /// looked up. That does not hold for a file that the command was given, or that the git rules
    /// served.
    pub(super) fn file_opened_for_writing(
        &self,
        call: &Call<CallerPath>,
        caller: &Caller<'_>,
    ) -> Option<Target> {
        let is_plain_metadata = matches!(
            call.op,
            Op::Meta(Meta::Chmod(_) | Meta::Chown(..) | Meta::Times(_))
        );
        let names_a_descriptor = call.target.path.is_none() && call.target.from >= 0;
        if !is_plain_metadata || !names_a_descriptor {
            return None;
        }

        let file = caller.file_being_written(call.target.from)?;
        if self.chain().any(|jail| jail.was_given(&file)) || self.made().may_be_served_by_git(&file)
        {
            return None;
        }
        Some(file)
    }

    pub(super) fn made(&self) -> &Made {
        &self.outermost().made
    }

    /// Notes that `file` is about to get the second name `new`.
    pub(super) fn note_link(&self, file: &Target, new: &Path) {
        let plan = self.plan();
        let root = plan.checkout.root.as_path();
        let is_own = |path: &Path| {
            plan.is_in_worktree(path)
                || self
                    .tmpdir
                    .as_ref()
                    .is_some_and(|dir| path.starts_with(dir))
        };
        let stays_within = (is_own(&file.path) && is_own(new))
            || plan.region_of(&file.path) == plan.region_of(new);

        self.made().note_link(file, stays_within.then_some(root));
    }

    /// Whether this worktree's jails made all of its names, so that a write reaches them all.
    pub fn made_every_name_of(&self, file: &Target) -> bool {
        self.made()
            .has_every_name_of(file, &self.plan().checkout.root)
    }
}
