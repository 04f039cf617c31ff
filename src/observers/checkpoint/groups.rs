//! Which checkpoint a loss belongs to.
//!
//! Several commands can run in a worktree at once, and nothing says when one has ended. So each
//! has an open checkpoint, which is closed when it expires or has been unused the longest.

use std::io;
use std::path::PathBuf;

use nix::sys::stat::FileStat;

use super::command::{Harm, Pace, RunningCommand};
use super::group::{Alarm, Group};
use super::manifest::{Purpose, SavedEntry};
use super::news::News;
use super::place::WorktreePlace;
use super::prune;
use super::store::Store;
use super::writer::Writer;
use crate::core::base::Ignore;
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::report::Time;

const MAX_OPEN: usize = 16;
/// Beyond this many, the oldest tentative checkpoint is kept for good.
const MAX_UNSETTLED: usize = 128;

pub struct Groups {
    store: Store,
    root: PathBuf,
    run: Option<RunId>,
    /// The most recently used is the last.
    open: Vec<Group>,
    /// The closed groups that are tentative. A descriptor may still be open on their files.
    unsettled: Vec<Group>,
    pub news: News,
}

impl Groups {
    pub fn new(store: Store, checkout: &Checkout, run: Option<RunId>) -> Self {
        Self {
            store,
            root: checkout.root.clone(),
            run,
            open: Vec::new(),
            unsettled: Vec::new(),
            news: News::new(checkout),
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

        if command.is_hard_reset() {
            self.news.note_hard_reset();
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

    /// Saves the file or the symlink at `place` in the current group, which is that of `command`.
    pub fn save(
        &mut self,
        command: &RunningCommand,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        harm: Harm,
        alarm: Option<Alarm>,
    ) -> io::Result<()> {
        let mut known = None;
        if let Some(group) = self.open.last()
            && group.writer.has(place.path)
        {
            known = group.present_version(place);
            // A checkpoint has one version of a file, so a second version starts the next one.
            if known.is_none() {
                self.close(self.open.len() - 1);
                self.switch_to(command);
            }
        }

        let Some(group) = self.open.last_mut() else {
            return Ok(());
        };
        let version = match known {
            Some(version) => version,
            None => group.save(place, stat, harm)?,
        };
        let entry = version.entry.clone();
        if let Some(alarm) = alarm {
            group.raise(version, alarm);
        }
        self.supersede(&entry);
        Ok(())
    }

    /// Drops the tentative checkpoints that only stayed for `entry`, which the current group has.
    fn supersede(&mut self, entry: &SavedEntry) {
        let earlier = self.open.iter_mut().rev().skip(1);
        for group in earlier.chain(&mut self.unsettled) {
            group.leave_to_later(entry);
        }
        for group in self.unsettled.extract_if(.., |group| group.is_superseded()) {
            remove(&group);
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

        // The checkpoint is still locked, so this cannot take it.
        prune::after_adding(&self.store, group.writer.growth()).ignore("pruning the checkpoints");

        if group.is_superseded() {
            remove(&group);
        } else if group.is_tentative {
            let surplus = self.unsettled.len().saturating_sub(MAX_UNSETTLED);
            self.unsettled.drain(..surplus);
            self.unsettled.push(group);
        } else if group.has_alarms() {
            self.news.add(group);
        }
    }

    /// Drops the checkpoints whose files were opened and never changed.
    pub fn settle(&mut self) {
        self.close_all();
        for group in std::mem::take(&mut self.unsettled) {
            if group.has_lost_nothing(&self.root) {
                remove(&group);
            }
        }
    }

    pub fn mark_all_offered(&mut self, time: Time) {
        for group in &mut self.open {
            let marked = group.writer.mark_offered(time);
            marked.ignore("keeping a checkpoint from being pruned");
        }
    }

    /// A line for each command that has taken uncommitted work since this was last asked.
    pub fn take_news(&mut self) -> Vec<String> {
        self.news.take_for_agent(&mut self.open)
    }
}

fn remove(group: &Group) {
    let removed = group.writer.remove();
    removed.ignore("removing a checkpoint that lost nothing");
}
