//! Where violations go: the report's list, the events file, and the agent that has yet to be told.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::Mutex;

use crate::model::text::json_line;
use crate::model::{Violation, ViolationLog, lock};

const MAX_UNSEEN: usize = 100;
const MAX_NOTES: usize = 20;

#[derive(Default)]
pub struct Recorder {
    kept: Mutex<Kept>,
    events: Option<Mutex<File>>,
}

#[derive(Default)]
struct Kept {
    log: ViolationLog,
    unseen: VecDeque<Violation>,
    notes: Vec<String>,
}

impl Recorder {
    pub fn new(events: Option<File>) -> Self {
        Self { kept: Mutex::default(), events: events.map(Mutex::new) }
    }

    /// `is_news` is false when the agent has already been told, as it has of the hook's own denials.
    pub fn record(&self, violation: &Violation, is_news: bool) {
        let mut kept = lock(&self.kept);
        let count = kept.log.record(violation);
        if is_news && !kept.unseen.contains(violation) {
            if kept.unseen.len() == MAX_UNSEEN {
                kept.unseen.pop_front();
            }
            kept.unseen.push_back(violation.clone());
        }
        drop(kept);
        let written = self
            .events
            .as_ref()
            .map(|events| lock(events).write_all(&json_line(&Violation { count, ..violation.clone() })));
        if let Some(Err(error)) = written {
            self.note(format!("the events file is incomplete: {error}"));
        }
    }

    pub fn count_lost(&self, lost: u64) {
        lock(&self.kept).log.dropped += lost;
    }

    pub fn note(&self, note: String) {
        let notes = &mut lock(&self.kept).notes;
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// The violations that are listed, and how many more there were.
    pub fn violations(&self) -> (Vec<Violation>, u64) {
        let log = &lock(&self.kept).log;
        (log.listed.clone(), log.dropped)
    }

    pub fn notes(&self) -> Vec<String> {
        lock(&self.kept).notes.clone()
    }

    /// What was refused in the jail of `worktree_root` since this was last asked.
    pub fn take_unseen(&self, worktree_root: &str) -> Vec<Violation> {
        let unseen = &mut lock(&self.kept).unseen;
        let (taken, left): (Vec<_>, Vec<_>) =
            unseen.drain(..).partition(|violation| violation.worktree_root == worktree_root);
        *unseen = left.into();
        taken
    }
}
