//! `wtjail list`: the state of every worktree of a repository.
//!
//! One damaged worktree must not hide the others, so what cannot be read is left unknown.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::branch::short_name;
use super::changes::work;
use super::position::{Outlook, Position, try_merging};
use super::running_check::RunningCheck;
use super::workspaces::Workspaces;
use super::worktrees::{linked_roots, valid_checkout};
use crate::core::base::text::show;
use crate::core::base::{Error, Ignore, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::{Worktree, WorktreeId, name_of};
use crate::core::store::StateDir;
use crate::core::sys::seccomp::is_confined;
use crate::core::terms::RunId;
use crate::guards::sockets::tcp_sockets;
use crate::observers::log::LogDir;
use crate::report::{Changes, Exit, History, RunState};
use crate::state::ports::{self, KnownPorts};
use crate::state::servers::{Server, ServerPlaces};
use crate::status::Commits;

const MAX_THREADS: usize = 8;
const OBJECT_CACHE_SIZE: usize = 16 << 20;

/// One worktree's row. A field that cannot be read, or does not apply, is `None`.
#[derive(Default, Serialize)]
pub struct ListedWorktree {
    pub name: String,
    pub path: String,
    pub branch: Option<String>,
    /// Whether it is a valid working tree.
    pub exists: bool,
    pub running: bool,
    /// Whether `land` is checking its work.
    pub checking: bool,
    pub changes: Option<Changes>,
    pub dirty: Option<usize>,
    /// The branch against which `ahead`, `behind`, `merged` and `conflicts` are measured.
    pub lands_on: Option<String>,
    pub ahead: Option<usize>,
    pub behind: Option<usize>,
    pub merged: bool,
    pub conflicts: Option<bool>,
    pub port: Option<u16>,
    /// Those that are listening under `own-ports`.
    pub servers: Vec<Server>,
    pub last_run: Option<LastRun>,
    /// How long it has been running, or idle.
    #[serde(skip)]
    pub age: Option<Duration>,
}

#[derive(Serialize)]
pub struct LastRun {
    pub id: RunId,
    pub state: RunState,
    pub exit: Exit,
    pub violations: u64,
}

impl ListedWorktree {
    fn set_position(&mut self, position: &Position) {
        self.lands_on = Some(short_name(&position.target));
        self.ahead = self.changes.as_ref().map(|changes| changes.commits);
        self.behind = Some(position.behind.len());
        self.merged = position.is_merged();
        self.conflicts = match position.outlook {
            _ if self.merged => Some(false),
            Outlook::Unknown => None,
            Outlook::Conflicts => Some(true),
            Outlook::Untouched | Outlook::Merged | Outlook::Clean => Some(false),
        };
    }

    fn set_last_run(&mut self, history: &History) {
        self.last_run = Some(LastRun {
            id: history.run.id.clone(),
            state: history.run.state,
            exit: history.report().exit,
            violations: history.refusals(),
        });
    }
}

pub fn list(workspaces: &Workspaces) -> Result<Vec<ListedWorktree>> {
    let repo = &workspaces.repo;
    let jails = Journals::read(&StateDir::of(&repo.common))?;
    if let Some(doubt) = jails.doubt() {
        workspaces.notes.print(format!(
            "{}, so a jail may be running in a workspace that is listed as idle",
            doubt.message
        ));
    }

    let mut roots = linked_roots(repo)?;
    let checks_dir = workspaces.checks_dir();
    roots.retain(|root| !root.starts_with(&checks_dir));

    let lister = Lister {
        workspaces,
        jails,
        checked: RunningCheck::find(repo)?.map(|check| check.landed.as_path().to_owned()),
        worktrees: repo.worktrees()?,
        objects: repo.open()?.into_sync(),
    };
    let mut examined = lister.examine_all(&roots)?;

    // One git tries the merges of all worktrees.
    let positions = examined.iter_mut().filter_map(|one| one.position.as_mut());
    if let Err(error) = try_merging(repo, &lister.commits(), positions) {
        workspaces
            .notes
            .print(format!("conflicts are unknown: {}", error.message));
    }

    let known_ports = KnownPorts::read(&repo.common);
    let state = StateDir::of(&repo.common);
    let listeners = LazyCell::new(|| tcp_sockets("self"));
    let mut rows = Vec::new();
    for ExaminedWorktree {
        root,
        mut row,
        position,
    } in examined
    {
        row.port = known_ports.of(root);
        if row.port.is_none() && row.exists && !is_confined() {
            row.port = Some(ports::assign(&repo.common, root));
        }
        let places = ServerPlaces::of(&repo.common, &state, root);
        let given = places.all()?;
        let is_up = |server: &Server| {
            listeners.iter().any(|socket| socket.listens_at(server.at)) && places.owns(server.at)
        };
        row.servers = given.into_iter().filter(is_up).collect();
        if let Some(position) = position {
            row.set_position(&position);
        }
        rows.push(row);
    }
    Ok(rows)
}

/// What is known of a worktree before any merge has been tried.
struct ExaminedWorktree<'a> {
    root: &'a Path,
    row: ListedWorktree,
    position: Option<Position>,
}

/// What the threads that examine the worktrees share.
struct Lister<'a> {
    workspaces: &'a Workspaces,
    jails: Journals,
    /// The worktree whose landing is being checked.
    checked: Option<PathBuf>,
    worktrees: Vec<Worktree>,
    objects: gix::ThreadSafeRepository,
}

impl Lister<'_> {
    /// One thread's view of the history. It has a cache, since the worktrees share most commits.
    fn commits(&self) -> Commits {
        let mut objects = self.objects.to_thread_local();
        objects.object_cache_size(OBJECT_CACHE_SIZE);
        Commits(objects)
    }

    /// Examines the worktrees on several threads, and returns them sorted by their roots.
    fn examine_all<'r>(&self, roots: &'r [PathBuf]) -> Result<Vec<ExaminedWorktree<'r>>> {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let threads = cores.min(roots.len()).min(MAX_THREADS);
        let next = AtomicUsize::new(0);

        thread::scope(|scope| {
            let mut helpers = Vec::new();
            for _ in 1..threads {
                let helper =
                    thread::Builder::new().spawn_scoped(scope, || self.examine_rest(roots, &next));
                // The other threads do the share of one that cannot be started.
                helpers.extend(helper.ignore("starting a thread"));
            }

            let mut examined = self.examine_rest(roots, &next);
            for helper in helpers {
                let Ok(share) = helper.join() else {
                    return Err(Error::repository("the repository is damaged"));
                };
                examined.extend(share);
            }
            examined.sort_by_key(|one| one.root);
            Ok(examined)
        })
    }

    /// Takes one root after another until none is left. `next` is the index of the first free one.
    fn examine_rest<'r>(
        &self,
        roots: &'r [PathBuf],
        next: &AtomicUsize,
    ) -> Vec<ExaminedWorktree<'r>> {
        let commits = self.commits();
        let mut examined = Vec::new();
        while let Some(root) = roots.get(next.fetch_add(1, Ordering::Relaxed)) {
            examined.push(self.examine(root, &commits));
        }
        examined
    }

    fn examine<'r>(&self, root: &'r Path, commits: &Commits) -> ExaminedWorktree<'r> {
        let repo = &self.workspaces.repo;
        let mut row = ListedWorktree {
            name: show(name_of(root)),
            path: show(root),
            running: self.jails.running_in(root).next().is_some(),
            checking: self.checked.as_deref() == Some(root),
            ..ListedWorktree::default()
        };

        let mut position = None;
        if let Some(checkout) = valid_checkout(repo, root) {
            row.exists = true;
            let default_branch = self.workspaces.settings.default_branch.clone();
            if let Some(work) = work(&checkout, commits, default_branch).ignore("reading changes") {
                row.dirty = Some(work.dirty);
                row.changes = Some(work.changes);
            }
            let compared = Position::of(self.workspaces, &checkout, commits);
            position = compared.ignore("comparing branches").flatten();
        }

        let mut born = None;
        if let Some(worktree) = self.worktrees.iter().find(|worktree| worktree.root == root) {
            let branch = repo.short_branch_at(&worktree.admin);
            row.branch = branch.ignore("reading a branch").flatten();
            born = birth_time(worktree);
        }

        let mut since = born;
        if let Some(history) = self.last_run(root, born) {
            row.set_last_run(&history);
            since = Some(history.run.ended.unwrap_or(history.run.started).into());
        }
        // A time in the future gives no age.
        row.age = since.and_then(|since| since.elapsed().ok());

        ExaminedWorktree {
            root,
            row,
            position,
        }
    }

    /// A run that is going on at `root`, or else the newest one.
    ///
    /// A run from before `born` was in an earlier worktree of the same name, and does not count.
    fn last_run(&self, root: &Path, born: Option<SystemTime>) -> Option<History> {
        let log = LogDir::of(&self.workspaces.repo.common);
        let running = self
            .jails
            .running_in(root)
            .filter_map(|jail| jail.address.as_ref())
            .filter(|address| !address.is_inner)
            .map(|address| address.run.clone());

        for run in running.chain(log.newest_in(root)) {
            if let Some(Some(history)) = log.read(&run).ignore("reading a run")
                && born.is_none_or(|born| born <= history.run.started.next().into())
            {
                return Some(history);
            }
        }
        None
    }
}

/// When the worktree was added.
fn birth_time(worktree: &Worktree) -> Option<SystemTime> {
    let id = WorktreeId::of_admin(&worktree.admin)?;
    let nanoseconds = u64::try_from(id.born).ok()?;
    Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds))
}
