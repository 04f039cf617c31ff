//! Handing each call that may change a worktree to its checkpoints, with who made it.
//!
//! It relies on the broker holding the call until `before` returns. Whatever goes wrong here, the
//! call then goes on.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

use super::checkpoint::{
    CallMaker, CallWatcher, CheckpointSaver, Origins, Pace, RunningCommand, Store, harm_of,
};
use super::commands::command_of;
use super::log::{Recorder, Redactor};
use crate::core::base::lock;
use crate::core::broker::{Case, Observer};
use crate::core::call::{Call, Caller, Op};
use crate::core::repo::Checkout;
use crate::processes::ProcessKey;

/// No thread's id is used again this soon.
const SAME_THREAD_WITHIN: Duration = Duration::from_millis(100);

/// The checkpoints of a jail and of those around it, innermost first. In each repository, a call is
/// saved by the first whose worktree it touches.
pub struct LossObserver(pub Vec<Arc<Checkpoints>>);

impl Observer for LossObserver {
    fn before(&self, case: &Case<'_>) {
        let Some(call) = case.request.call() else {
            return;
        };
        if call.op.only_looks() || matches!(call.op, Op::Meta(_) | Op::Control) {
            return;
        }

        let is_its_git_dir = |checkpoints: &&Arc<Checkpoints>| {
            checkpoints.checkout.git_dir() == call.subject().path.parent()
        };
        if call.subject().path.ends_with("ORIG_HEAD")
            && let Some(own) = self.0.iter().find(is_its_git_dir).or(self.0.first())
        {
            let command = command_of(case.caller, &own.recorder.redactor);
            lock(&own.saving).watcher.before_moving_head(&command);
        }

        let is_written_through = harm_of(&call.op).is_some()
            && call.target.has_other_names()
            && case.jail.made_every_name_of(&call.target);
        let is_touched = |checkpoints: &&Arc<Checkpoints>| {
            let root = &checkpoints.checkout.root;
            call.target.path.starts_with(root) || call.subject().path.starts_with(root)
        };

        // A rename from one repository's worktree to another's is a loss to both.
        let mut told: Vec<&Path> = Vec::new();
        for checkpoints in self.0.iter().filter(is_touched) {
            let common = checkpoints.checkout.repo.common.as_path();
            if !told.contains(&common) {
                told.push(common);
                checkpoints.before(call, case.caller, is_written_through);
            }
        }
        if let Some(own) = self
            .0
            .first()
            .filter(|_| is_written_through && told.is_empty())
        {
            own.before(call, case.caller, is_written_through);
        }
    }
}

/// The checkpoints that one jail makes in its worktree.
pub struct Checkpoints {
    pub checkout: Checkout,
    pub store: Store,
    recorder: Arc<Recorder>,
    saving: Mutex<InProgress>,
}

struct InProgress {
    watcher: CallWatcher,
    callers: RecentCallers,
}

/// One thread tends to make many calls in a row, so `/proc` is not read for each.
struct RecentCallers {
    since: Instant,
    processes: HashMap<Pid, ProcessKey>,
    commands: HashMap<Pid, RunningCommand>,
}

impl RecentCallers {
    fn new() -> Self {
        Self {
            since: Instant::now(),
            processes: HashMap::new(),
            commands: HashMap::new(),
        }
    }

    fn process_of(&mut self, caller: &Caller<'_>) -> ProcessKey {
        if self.since.elapsed() > SAME_THREAD_WITHIN {
            *self = Self::new();
        }
        let known = self.processes.entry(caller.thread);
        *known.or_insert_with(|| ProcessKey::of(caller))
    }

    fn command_of(&mut self, caller: &Caller<'_>, redactor: &Redactor) -> RunningCommand {
        if let Some(known) = self.commands.get(&caller.thread) {
            return known.clone();
        }

        let command = command_of(caller, redactor);
        // A shell that has just edited a file may soon become another program, by `exec`.
        if command.pace != Pace::Editing {
            self.commands.insert(caller.thread, command.clone());
        }
        command
    }
}

impl Checkpoints {
    pub fn new(
        checkout: &Checkout,
        store: Store,
        recorder: Arc<Recorder>,
        origins: Arc<Mutex<Origins>>,
    ) -> Self {
        let run = Some(recorder.run.clone());
        let saving = InProgress {
            watcher: CallWatcher::new(CheckpointSaver::new(checkout, store.clone(), run, origins)),
            callers: RecentCallers::new(),
        };
        Self {
            checkout: checkout.clone(),
            store,
            recorder,
            saving: Mutex::new(saving),
        }
    }

    /// Ends the checkpoints that are still open, so that an undo finds them whole.
    pub fn end_all(&self) {
        lock(&self.saving).watcher.end_all();
    }

    /// What commands have discarded since this was last asked.
    pub fn take_news(&self) -> Vec<String> {
        lock(&self.saving).watcher.take_news()
    }

    /// Returns what the report should say.
    pub fn close(&self) -> Vec<String> {
        lock(&self.saving).watcher.saver.close()
    }

    /// Drops the checkpoints of files that were opened and never changed. Call it once no process
    /// of the jail is left.
    pub fn settle(&self) {
        lock(&self.saving).watcher.settle();
    }

    fn before(&self, call: &Call, caller: &Caller<'_>, is_written_through: bool) {
        let InProgress { watcher, callers } = &mut *lock(&self.saving);
        let mut maker = CallMaker {
            process: callers.process_of(caller),
            command: &mut || callers.command_of(caller, &self.recorder.redactor),
        };
        watcher.before(call, &mut maker, is_written_through);

        // The log has it before the file goes, in case the launcher is killed.
        for event in watcher.take_events() {
            self.recorder.emit(event);
        }
    }
}
