//! Which checkpoint a loss belongs to.
//!
//! Several commands can run in a worktree at once, and nothing says when one has ended. So each
//! has an open checkpoint, which is closed when it expires or has been unused the longest.

use std::path::PathBuf;

use super::command::{Pace, RunningCommand};
use super::group::Group;
use super::manifest::Purpose;
use super::prune;
use super::store::Store;
use super::writer::Writer;
use crate::core::base::Ignore;
use crate::core::terms::RunId;

const MAX_OPEN: usize = 16;

pub struct Groups {
    store: Store,
    root: PathBuf,
    run: Option<RunId>,
    /// The most recently used is the last.
    open: Vec<Group>,
    /// The latest of the closed groups whose command discards work.
    discarding: Vec<Group>,
}

impl Groups {
    pub fn new(store: Store, root: PathBuf, run: Option<RunId>) -> Self {
        Self {
            store,
            root,
            run,
            open: Vec::new(),
            discarding: Vec::new(),
        }
    }

    /// The group that losses go into now. There is one once `switch_to` has been called.
    pub fn current(&mut self) -> Option<&mut Group> {
        self.open.last_mut()
    }

    /// Whether the next loss of `command` belongs in the current group.
    pub fn is_current(&self, command: &RunningCommand) -> bool {
        let current = self.open.last();
        current.is_some_and(|group| group.command == *command && !group.has_expired())
    }

    /// Makes the group of `command` the current one, starting a new one if need be.
    pub fn switch_to(&mut self, command: &RunningCommand) {
        let is_its_own = |group: &Group| group.command == *command;
        match self.open.iter().rposition(is_its_own) {
            Some(position) if self.can_resume(position) => {
                self.open[position..].rotate_left(1);
                return;
            }
            Some(position) => self.close(position),
            None if self.open.len() == MAX_OPEN => self.close(0),
            None => {}
        }

        let run = self.run.clone();
        let cause = command.line.clone();
        let writer = Writer::new(&self.store, &self.root, run, cause, Purpose::Loss);
        self.open.push(Group::new(command.clone(), writer));
    }

    fn can_resume(&self, position: usize) -> bool {
        let group = &self.open[position];
        if group.has_expired() {
            return false;
        }

        // A plain `undo` takes the newest checkpoint, and would miss edits added to an older one.
        let mut later_groups = self.open[position + 1..].iter();
        group.command.pace != Pace::Editing || !later_groups.any(|later| later.writer.is_written())
    }

    pub fn close_current(&mut self) {
        if let Some(position) = self.open.len().checked_sub(1) {
            self.close(position);
        }
    }

    pub fn close_all(&mut self) {
        while !self.open.is_empty() {
            self.close(0);
        }
    }

    fn close(&mut self, position: usize) {
        let group = self.open.remove(position);
        if !group.writer.is_written() {
            return;
        }

        if group.has_lost_nothing(&self.root) {
            let removed = group.writer.remove();
            removed.ignore("removing a checkpoint that lost nothing");
        }
        prune::after_adding(&self.store, group.writer.size()).ignore("pruning the checkpoints");

        if group.command.pace == Pace::Discarding {
            let surplus = self.discarding.len().saturating_sub(MAX_OPEN);
            self.discarding.drain(..surplus);
            self.discarding.push(group);
        }
    }

    /// A line for each git command that has taken uncommitted work since this was last asked.
    pub fn take_news(&mut self) -> Vec<String> {
        let mut news = Vec::new();
        for group in self.discarding.iter_mut().chain(&mut self.open) {
            if !group.is_told && group.has_discarded_work(&self.root) {
                group.is_told = true;
                news.push(group.describe(""));
            }
        }
        news
    }

    /// One line on the last of the closed groups that took uncommitted work, if any did.
    pub fn take_summary(&mut self) -> Option<String> {
        let mut discarded = std::mem::take(&mut self.discarding);
        discarded.retain(|group| group.has_discarded_work(&self.root));

        match discarded.as_slice() {
            [] => None,
            [only] => Some(only.describe("")),
            [.., last] => {
                Some(last.describe(", as earlier commands did (see `wtjail checkpoints`)"))
            }
        }
    }
}
