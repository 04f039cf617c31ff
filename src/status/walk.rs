//! Walking a whole working tree, with its directories shared out among several threads.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use super::content::Untracked;
use super::files::{PendingDir, TreeWalk, Unstaged, Walker, WorktreeRoots};
use super::queue::JobQueue;
use crate::core::base::{Error, Result};

/// Below this many files, starting a thread costs more than it saves.
const FILES_PER_THREAD: usize = 500;
const MAX_THREADS: usize = 8;

/// Every path whose file is not what the index has for it.
pub fn find_unstaged(
    walk: TreeWalk<'_>,
    repo: &gix::ThreadSafeRepository,
) -> Result<Vec<Unstaged>> {
    let queue = JobQueue::starting_with(PendingDir::root(walk.index));
    let worktrees = WorktreeRoots::new();
    let work = || {
        let repo = repo.to_thread_local();
        work_through(&queue, Walker::new(walk, &repo, &worktrees)?)
    };

    thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let helpers: Vec<_> = (1..thread_count(walk))
            .filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();

        let mut found = work()?;
        for helper in helpers {
            found.extend(helper.join().unwrap_or_else(|_| Err(damaged()))?);
        }
        Ok(found)
    })
}

fn thread_count(walk: TreeWalk<'_>) -> usize {
    let mut file_count = walk.index.entries().len();
    if let Untracked::Cached(hashes) = walk.untracked {
        file_count += hashes.len();
    }

    let wanted = (file_count / FILES_PER_THREAD).min(MAX_THREADS);
    if wanted <= 1 {
        return 1;
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    cores.min(wanted)
}

/// One thread's part. It goes on after an error, so that no other thread is left waiting.
fn work_through<'a>(
    queue: &JobQueue<PendingDir<'a>>,
    mut walker: Walker<'a, '_>,
) -> Result<Vec<Unstaged>> {
    let mut outcome = Ok(());
    while let Some(pending) = queue.take() {
        // gix may panic on a damaged repository.
        let read = catch_unwind(AssertUnwindSafe(|| walker.read(&pending)));
        if outcome.is_ok() {
            outcome = read.unwrap_or_else(|_| Err(damaged()));
        }
        queue.finish(walker.take_subdirs());
    }
    outcome?;

    // Sorting on each thread leaves the caller only sorted runs to merge.
    let mut found = walker.into_found();
    found.sort_unstable_by(|one, other| one.path.cmp(&other.path));
    Ok(found)
}

fn damaged() -> Error {
    Error::repository("the repository is damaged")
}
