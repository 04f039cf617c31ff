//! Which calls can destroy something in a worktree. What they would take is saved before they go
//! on.
//!
//! It relies on the broker holding the call until `before` returns. Whatever goes wrong here, the
//! call then goes on.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::SFlag;
use nix::unistd::Pid;

use super::checkpoint::{CheckpointSaver, Harm, Pace, RunningCommand, Store};
use super::commands::command_of;
use crate::core::base::bytes::of_path;
use crate::core::base::{Ignore, lock};
use crate::core::broker::{Case, Observer};
use crate::core::call::{Call, Caller, Op, Target};
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::spec::Retention;

/// No thread's id is used again this soon.
const SAME_THREAD_WITHIN: Duration = Duration::from_millis(100);

/// The checkpoints of a jail and of those around it, innermost first. A call is saved by the first
/// whose worktree it touches.
pub struct LossObserver(pub Vec<Arc<Checkpoints>>);

impl Observer for LossObserver {
    fn before(&self, case: &Case<'_>) {
        let Some(call) = case.request.call() else {
            return;
        };
        let is_touched = |checkpoints: &&Arc<Checkpoints>| {
            checkpoints.relative(&call.target.path).is_some()
                || checkpoints.relative(&call.subject().path).is_some()
        };
        if let Some(checkpoints) = self.0.iter().find(is_touched) {
            checkpoints.before(call, case.caller);
        }
    }
}

/// The checkpoints that one jail makes in its worktree.
pub struct Checkpoints {
    pub checkout: Checkout,
    pub store: Store,
    saving: Mutex<InProgress>,
}

struct InProgress {
    saver: CheckpointSaver,
    /// One thread tends to make many calls in a row, so its command is looked up once.
    last: Option<LastCaller>,
}

struct LastCaller {
    thread: Pid,
    seen: Instant,
    command: RunningCommand,
}

impl LastCaller {
    /// A shell that has just edited a file may since have become another program, by `exec`.
    fn is_still(&self, caller: &Caller<'_>) -> bool {
        self.thread == caller.thread
            && self.seen.elapsed() < SAME_THREAD_WITHIN
            && self.command.pace != Pace::Editing
    }
}

impl Checkpoints {
    pub fn new(checkout: &Checkout, retention: Retention, run: &RunId) -> Self {
        let store = Store::of(&checkout.repo.common, retention);
        let saver = CheckpointSaver::new(checkout, store.clone(), Some(run.clone()));
        Self {
            checkout: checkout.clone(),
            store,
            saving: Mutex::new(InProgress { saver, last: None }),
        }
    }

    /// Ends the checkpoints that are still open, so that an undo finds them whole.
    pub fn end_all(&self) {
        lock(&self.saving).saver.end_all();
    }

    /// What git commands have discarded since this was last asked.
    pub fn take_news(&self) -> Vec<String> {
        lock(&self.saving).saver.take_news()
    }

    /// Returns what the report should say.
    pub fn close(&self) -> Vec<String> {
        lock(&self.saving).saver.close()
    }

    /// `path` from the worktree's root, if it is below that.
    fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        of_path(path)
            .strip_prefix(of_path(&self.checkout.root))?
            .strip_prefix(b"/")
    }

    /// `path` from the worktree's root, if what is there would be saved.
    fn watched<'a>(&self, saver: &mut CheckpointSaver, path: &'a Path) -> Option<&'a [u8]> {
        self.relative(path).filter(|path| !saver.leaves_out(path))
    }

    fn before(&self, call: &Call, caller: &Caller<'_>) {
        let changes_ignores = changes_ignore_rules(call);
        if !changes_ignores && !may_destroy(call) {
            return;
        }

        let saving = &mut *lock(&self.saving);
        let is_watched = self.watched(&mut saving.saver, &call.target.path).is_some();
        if !is_watched && call.destination.is_none() {
            return;
        }

        // Programs try to remove a directory before they empty it, and a call that fails takes
        // nothing.
        let will_fail = is_watched && call.natural_error().is_some();
        if !will_fail {
            match (&call.op, &call.destination) {
                (Op::Rename { flags }, Some(to)) => {
                    self.before_rename(saving, &call.target, to, *flags, caller)
                }
                (op, _) if let Some(harm) = harm_of(op) => {
                    self.save(saving, &call.target, harm, caller)
                }
                _ => {}
            }
        }
        if changes_ignores {
            saving.saver.forget_ignores();
        }
    }

    fn before_rename(
        &self,
        saving: &mut InProgress,
        from: &Target,
        to: &Target,
        flags: RenameFlags,
        caller: &Caller<'_>,
    ) {
        // What is moved to where nothing is saved, such as $TMPDIR, is as good as deleted.
        if self.watched(&mut saving.saver, &to.path).is_none() {
            self.save(saving, from, Harm::Removes, caller);
        }

        // A swap within the worktree loses nothing, and a plain rename replaces a directory only if
        // it is empty.
        let keeps_destination = if flags.contains(RenameFlags::RENAME_EXCHANGE) {
            self.watched(&mut saving.saver, &from.path).is_some()
        } else {
            to.is(SFlag::S_IFDIR)
        };
        if !keeps_destination && !flags.contains(RenameFlags::RENAME_NOREPLACE) {
            self.save(saving, to, Harm::Replaces, caller);
        }
    }

    fn save(&self, saving: &mut InProgress, target: &Target, harm: Harm, caller: &Caller<'_>) {
        let Some(path) = self.watched(&mut saving.saver, &target.path) else {
            return;
        };
        if !target.exists() || target.is_nameless() {
            return;
        }

        // The saver works on a name in a directory, which a descriptor does not give.
        let entry = if target.is_entry() {
            None
        } else {
            target.look_again().ignore("finding a descriptor's name")
        };
        let (dir, name) = entry.as_ref().unwrap_or(target).at();

        saving.last.take_if(|last| !last.is_still(caller));
        let last = saving.last.get_or_insert_with(|| LastCaller {
            thread: caller.thread,
            seen: Instant::now(),
            command: command_of(caller),
        });
        saving.saver.save(&last.command, dir, name, path, harm);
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

/// Removing a `.gitignore` does not count. Its rules are still needed, since `rm -r` may come to
/// `node_modules` later.
fn changes_ignore_rules(call: &Call) -> bool {
    let writes = match &call.op {
        Op::Open { .. } | Op::Truncate { .. } => true,
        Op::Unlink => false,
        op => op.changes_a_name(),
    };
    writes && call.subject().path.ends_with(".gitignore")
}

/// What a call with one name does to the file that has that name.
fn harm_of(op: &Op) -> Option<Harm> {
    match op {
        Op::Open { flags, .. } => {
            let makes_a_new_file =
                flags.contains(OFlag::O_CREAT | OFlag::O_EXCL) || flags.contains(OFlag::O_TMPFILE);
            let writes_anywhere =
                flags.intersects(OFlag::O_ACCMODE) && !flags.contains(OFlag::O_APPEND);
            if makes_a_new_file {
                None
            } else if flags.contains(OFlag::O_TRUNC) {
                Some(Harm::Replaces)
            } else {
                writes_anywhere.then_some(Harm::MayOverwrite)
            }
        }
        Op::Truncate { .. } => Some(Harm::Replaces),
        Op::Unlink | Op::Rmdir => Some(Harm::Removes),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_does_harm_unless_it_appends_or_makes_a_new_file() {
        let harm = |flags| harm_of(&Op::Open { flags, mode: 0o644 });

        assert!(harm(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC) == Some(Harm::Replaces));
        assert!(harm(OFlag::O_RDWR) == Some(Harm::MayOverwrite));
        assert!(harm(OFlag::O_WRONLY | OFlag::O_APPEND).is_none());
        assert!(harm(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL).is_none());
        assert!(harm(OFlag::O_RDONLY | OFlag::O_CREAT).is_none());
    }
}
