//! Which calls can destroy something in a worktree, and which command they are part of.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::SFlag;
use nix::unistd::Pid;

use crate::core::base::bytes::of_path;
use crate::core::base::{Ignore, Result, lock};
use crate::core::call::{Call, Caller, Op, Program, Target};
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::observers::checkpoint::{Harm, Pace, RunningCommand, Saver, Store};
use crate::spec::Retention;
use crate::undo::{Undo, Undone};
use crate::wording::shortened;

/// These start other programs to do their work, which is then one command.
const LEADERS: [&str; 3] = ["git", "find", "xargs"];
const DELETERS: [&str; 3] = ["rm", "rmdir", "shred"];
const DISCARDING: [&str; 10] = [
    "reset",
    "checkout",
    "restore",
    "switch",
    "clean",
    "rm",
    "read-tree",
    "checkout-index",
    "worktree",
    "submodule",
];
/// The ways in which git deletes a whole nested repository.
const UPROOTING: [&str; 4] = ["clean", "rm", "worktree", "submodule"];
/// No thread's id is used again this soon.
const SAME_THREAD: Duration = Duration::from_millis(100);

pub struct Checkpoints {
    checkout: Checkout,
    store: Store,
    run: RunId,
    state: Mutex<State>,
}

struct State {
    saver: Saver,
    /// The last caller, since one tends to make many calls in a row.
    last: Option<(Pid, Instant, RunningCommand)>,
}

impl Checkpoints {
    pub fn new(checkout: &Checkout, retention: Retention, run: &RunId) -> Self {
        let store = Store::of(&checkout.repo.common, retention);
        let saver = Saver::new(checkout, store.clone(), Some(run.clone()));
        Self {
            checkout: checkout.clone(),
            store,
            run: run.clone(),
            state: Mutex::new(State { saver, last: None }),
        }
    }

    /// `path` from the worktree's root, if it is below that.
    pub fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        of_path(path)
            .strip_prefix(of_path(&self.checkout.root))?
            .strip_prefix(b"/")
    }

    /// Saves what `call` is about to destroy. Whatever goes wrong here, the call goes on.
    pub fn before(&self, call: &Call, caller: &Caller<'_>) {
        let Call {
            target,
            op,
            destination,
        } = call;
        // One that is being removed is still needed: `rm -r` may come to `node_modules` later.
        let writes = matches!(op, Op::Open { .. } | Op::Truncate { .. })
            || (op.changes_a_name() && *op != Op::Unlink);
        let changes_ignores = writes
            && destination
                .as_ref()
                .unwrap_or(target)
                .path
                .ends_with(".gitignore");
        let save = || {
            let state = &mut *lock(&self.state);
            let is_at_stake = self
                .relative(&target.path)
                .is_some_and(|path| !state.saver.leaves_out(path));
            match (op, destination) {
                (_, None) if !is_at_stake => return,
                // Programs try to remove a directory before they empty it, and that takes nothing.
                _ if is_at_stake && call.natural_error().is_some() => {}
                (Op::Open { flags, .. }, _)
                    if flags.contains(OFlag::O_CREAT | OFlag::O_EXCL)
                        || flags.contains(OFlag::O_TMPFILE) => {}
                (Op::Open { flags, .. }, _) if flags.contains(OFlag::O_TRUNC) => {
                    self.save(state, target, Harm::Replaces, caller)
                }
                (Op::Open { flags, .. }, _)
                    if flags.intersects(OFlag::O_ACCMODE) && !flags.contains(OFlag::O_APPEND) =>
                {
                    self.save(state, target, Harm::MayOverwrite, caller);
                }
                (Op::Truncate { .. }, _) => self.save(state, target, Harm::Replaces, caller),
                (Op::Unlink | Op::Rmdir, _) => self.save(state, target, Harm::Removes, caller),
                (Op::Rename { flags }, Some(to)) => {
                    // What is moved to where nothing is saved, such as $TMPDIR, is as good as deleted.
                    if self
                        .relative(&to.path)
                        .is_none_or(|path| state.saver.leaves_out(path))
                    {
                        self.save(state, target, Harm::Removes, caller);
                    }
                    // A swap within the worktree loses nothing, and a plain rename replaces only an empty directory.
                    let is_swap = flags.contains(RenameFlags::RENAME_EXCHANGE);
                    let is_harmless = if is_swap {
                        is_at_stake
                    } else {
                        to.is(SFlag::S_IFDIR)
                    };
                    if !is_harmless && !flags.contains(RenameFlags::RENAME_NOREPLACE) {
                        self.save(state, to, Harm::Replaces, caller);
                    }
                }
                _ => {}
            }
            if changes_ignores {
                state.saver.forget_ignores();
            }
        };
        if changes_ignores || may_destroy(call) {
            catch_unwind(AssertUnwindSafe(save))
                .map_err(|_| "it panicked")
                .ignore("saving for undo");
        }
    }

    fn save(&self, state: &mut State, target: &Target, harm: Harm, caller: &Caller<'_>) {
        let Some(path) = self
            .relative(&target.path)
            .filter(|path| !state.saver.leaves_out(path))
        else {
            return;
        };
        if !target.exists() || target.is_nameless() {
            return;
        }
        let named = if target.is_entry() {
            None
        } else {
            target.look_again().ignore("finding a descriptor's name")
        };
        let (dir, name) = named.as_ref().unwrap_or(target).at();
        let is_same = |(thread, at, _): &(Pid, Instant, RunningCommand)| {
            *thread == caller.thread && at.elapsed() < SAME_THREAD
        };
        // A shell that has just made a call may since have become another program, by `exec`.
        let known = state
            .last
            .take()
            .filter(is_same)
            .filter(|(_, _, command)| command.pace != Pace::Editing);
        let (_, _, command) = state
            .last
            .insert(known.unwrap_or_else(|| (caller.thread, Instant::now(), command_of(caller))));
        state.saver.save(command, dir, name, path, harm);
    }

    pub fn undo(&self, undo: &Undo, may_write: &dyn Fn(&Path) -> bool) -> Result<Undone> {
        lock(&self.state).saver.end_all();
        undo.run(
            &self.store,
            &self.checkout,
            Some(self.run.clone()),
            may_write,
        )
    }

    pub fn take_news(&self) -> Vec<String> {
        lock(&self.state).saver.take_news()
    }

    /// What the report should say.
    pub fn close(&self) -> Vec<String> {
        lock(&self.state).saver.close()
    }
}

/// An install or a build mostly makes new files, and those need no look at the ignore rules.
fn may_destroy(call: &Call) -> bool {
    match call.op {
        Op::Open { .. } => call.target.exists(),
        Op::Truncate { .. } | Op::Unlink | Op::Rmdir | Op::Rename { .. } => true,
        _ => false,
    }
}

fn command_of(caller: &Caller<'_>) -> RunningCommand {
    let (mut pid, mut program) = (caller.process_id(), caller.program().clone());
    let mut origin = caller.origin();
    // Threads start at different times, and their process is one command.
    let mut started = origin
        .as_ref()
        .filter(|_| pid == caller.thread.as_raw().unsigned_abs())
        .map_or(0, |(started, _)| *started);
    while let Some((_, parent)) = origin
        .take()
        .filter(|(_, parent)| LEADERS.contains(&parent.program().name.as_str()))
    {
        // A hook that git runs is a program of its own.
        if parent.program().name == "git" && program.name != "git" {
            break;
        }
        origin = parent.origin();
        (pid, program) = (
            parent.thread.as_raw().unsigned_abs(),
            parent.program().clone(),
        );
        started = origin.as_ref().map_or(0, |(started, _)| *started);
    }
    RunningCommand {
        identity: (pid, started),
        pace: pace_of(&program),
        is_gits_own_work: caller.program().name == "git" && !program.is_git(&UPROOTING),
        line: shortened(&program.command, 200),
    }
}

fn pace_of(program: &Program) -> Pace {
    let abandons = program.name == "git"
        && program
            .command
            .split(' ')
            .any(|word| word == "--abort" || word == "--skip");
    if abandons || program.is_git(&DISCARDING) {
        Pace::Discarding
    } else if LEADERS
        .iter()
        .chain(&DELETERS)
        .any(|name| *name == program.name)
    {
        Pace::Deleting
    } else {
        Pace::Editing
    }
}
