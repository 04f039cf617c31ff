//! Every worktree of a repository, at a glance.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::branch::short_name;
use super::changes::work;
use super::position::{Outlook, Position, try_merging};
use super::workspaces::Workspaces;
use crate::core::base::text::show;
use crate::core::base::{Error, Ignore, Result};
use crate::core::ledger::runs::Journals;
use crate::core::repo::{Worktree, WorktreeId};
use crate::core::store::StateDir;
use crate::core::sys::seccomp::is_confined;
use crate::core::terms::RunId;
use crate::observers::log::LogDir;
use crate::report::{Changes, Exit, History, RunState};
use crate::state::ports;
use crate::status::Commits;

/// What cannot be read or does not apply is `None`.
#[derive(Default, Serialize)]
pub struct Listed {
    pub name: String,
    pub path: String,
    pub branch: Option<String>,
    /// Whether it is a valid working tree.
    pub exists: bool,
    pub running: bool,
    pub changes: Option<Changes>,
    pub dirty: Option<usize>,
    /// The branch that the next four are against.
    pub lands_on: Option<String>,
    pub ahead: Option<usize>,
    pub behind: Option<usize>,
    pub merged: bool,
    pub conflicts: Option<bool>,
    pub port: Option<u16>,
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

pub fn list(workspaces: &Workspaces) -> Result<Vec<Listed>> {
    let repo = &workspaces.repo;
    let jails = Journals::read(&StateDir::of(&repo.common))?;
    if let Some(doubt) = jails.doubt() {
        workspaces.note(format!(
            "{}, so a jail may be running in a workspace that is listed as idle",
            doubt.message
        ));
    }
    let (mut roots, checks) = (workspaces.roots()?, workspaces.checks_dir());
    roots.retain(|root| !root.starts_with(&checks));
    let survey = Survey {
        workspaces,
        jails,
        worktrees: repo.worktrees()?,
        objects: repo.open()?.into_sync(),
    };
    let (mut rows, mut positions): (Vec<_>, Vec<_>) = survey.of_each(&roots)?.into_iter().unzip();
    if let Err(error) = try_merging(repo, &survey.commits(), positions.iter_mut().flatten()) {
        workspaces.note(format!("conflicts are unknown: {}", error.message));
    }
    let known_ports = ports::KnownPorts::read(&repo.common);
    for ((row, position), root) in rows.iter_mut().zip(positions).zip(&roots) {
        row.port = known_ports
            .of(root)
            .or_else(|| (row.exists && !is_confined()).then(|| ports::assign(&repo.common, root)));
        if let Some(Position {
            target,
            ahead,
            behind,
            outlook,
            ..
        }) = position
        {
            (row.lands_on, row.ahead, row.behind) = (
                Some(short_name(&target)),
                Some(ahead.len()),
                Some(behind.len()),
            );
            row.merged = outlook == Outlook::Merged;
            row.conflicts = (outlook != Outlook::Unknown).then_some(outlook == Outlook::Conflicts);
        }
    }
    Ok(rows)
}

struct Survey<'a> {
    workspaces: &'a Workspaces,
    jails: Journals,
    worktrees: Vec<Worktree>,
    objects: gix::ThreadSafeRepository,
}

impl Survey<'_> {
    /// The worktrees share most of their history, so it is worth remembering.
    fn commits(&self) -> Commits {
        let mut objects = self.objects.to_thread_local();
        objects.object_cache_size(16 << 20);
        Commits(objects)
    }

    fn of_each(&self, roots: &[PathBuf]) -> Result<Vec<(Listed, Option<Position>)>> {
        const MOST_THREADS: usize = 8;
        let next = AtomicUsize::new(0);
        let take_some = || {
            let commits = self.commits();
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            taken
                .map_while(|index| Some((index, self.of(roots.get(index)?, &commits))))
                .collect::<Vec<_>>()
        };
        let threads = std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(roots.len())
            .min(MOST_THREADS);
        std::thread::scope(|scope| {
            let start = |_| {
                std::thread::Builder::new()
                    .spawn_scoped(scope, take_some)
                    .ignore("starting a thread")
            };
            let (helpers, mut found): (Vec<_>, _) =
                ((1..threads).filter_map(start).collect(), take_some());
            for helper in helpers {
                found.extend(
                    helper
                        .join()
                        .map_err(|_| Error::repository("the repository is damaged"))?,
                );
            }
            found.sort_by_key(|(index, _)| *index);
            Ok(found.into_iter().map(|(_, row)| row).collect())
        })
    }

    fn of(&self, root: &Path, commits: &Commits) -> (Listed, Option<Position>) {
        let (workspaces, repo) = (self.workspaces, &self.workspaces.repo);
        let checkout = workspaces.checkout_at(root);
        let admin = self
            .worktrees
            .iter()
            .find(|worktree| worktree.root == root)
            .map(|worktree| &worktree.admin);
        let default_branch = workspaces.settings.default_branch.clone();
        let work = checkout
            .as_ref()
            .and_then(|checkout| work(checkout, commits, default_branch).ignore("reading changes"));
        let position = checkout.as_ref().and_then(|checkout| {
            workspaces
                .position(checkout, commits)
                .ignore("comparing branches")?
        });
        let born = admin.and_then(|admin| WorktreeId::of_admin(admin)?.born.try_into().ok());
        let born = born.map(|born| SystemTime::UNIX_EPOCH + Duration::from_nanos(born));
        let last = self.last_run(root, born);
        let since = last
            .as_ref()
            .map(|last| last.run.ended.unwrap_or(last.run.started).into())
            .or(born);
        let row = Listed {
            name: show(root.file_name().unwrap_or_default()),
            path: show(root),
            branch: admin
                .and_then(|admin| repo.short_branch_at(admin).ignore("reading a branch")?),
            exists: checkout.is_some(),
            running: self.jails.running_in(root).next().is_some(),
            dirty: work.as_ref().map(|work| work.dirty),
            changes: work.map(|work| work.changes),
            age: since.and_then(|since| since.elapsed().ok()),
            last_run: last.map(|last| LastRun {
                id: last.run.id.clone(),
                state: last.run.state,
                exit: last.report().exit,
                violations: last.refusals(),
            }),
            ..Listed::default()
        };
        (row, position)
    }

    /// One that is going on, or else the newest. One of an earlier worktree of the same name does not count.
    fn last_run(&self, root: &Path, born: Option<SystemTime>) -> Option<History> {
        let log = LogDir::of(&self.workspaces.repo.common);
        let running = self
            .jails
            .running_in(root)
            .filter_map(|jail| jail.address.as_ref())
            .filter(|jail| !jail.is_inner);
        let runs = running
            .map(|jail| jail.run.clone())
            .chain(log.newest_in(root));
        let mut histories = runs.filter_map(|run| log.read(&run).ignore("reading a run")?);
        histories.find(|history| born.is_none_or(|born| born <= history.run.started.next().into()))
    }
}
