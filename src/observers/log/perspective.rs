//! One run's events as the log of each of its repositories has them: with that repository first.

use std::borrow::Cow;
use std::mem::{replace, swap};

use super::write::LogWriter;
use crate::report::{Ending, Event, EventKind, Start};

/// The log of one of a run's repositories.
pub struct RepositoryLog {
    pub writer: LogWriter,
    /// The first repository has none.
    pub perspective: Option<Perspective>,
}

pub struct Perspective {
    /// Where the repository is in the run's `others`.
    pub index: usize,
    /// The name of its worktree.
    pub name: String,
}

impl RepositoryLog {
    /// `start` is that of the event's run.
    pub(super) fn view_of<'a>(&self, event: &'a Event, start: &Start) -> Cow<'a, Event> {
        let Some(Perspective { index, name }) = &self.perspective else {
            return Cow::Borrowed(event);
        };
        let mut event = event.clone();
        event.name.clone_from(name);

        match &mut event.kind {
            EventKind::Started(start) => put_first_at_start(start, *index),
            EventKind::Ended(ending) => put_first_at_end(ending, *index, start),
            _ => {}
        }
        Cow::Owned(event)
    }
}

fn put_first_at_start(start: &mut Start, index: usize) {
    if let Some(other) = start.others.get_mut(index) {
        swap(&mut other.worktree_root, &mut start.worktree_root);
        swap(&mut other.meta_root, &mut start.meta_root);
    }
}

fn put_first_at_end(ending: &mut Ending, index: usize, start: &Start) {
    if let Some(other) = ending.others.get_mut(index) {
        other.worktree_root.clone_from(&start.worktree_root);
        other.meta_root.clone_from(&start.meta_root);
        swap(&mut other.changes, &mut ending.changes);

        let first_drift = replace(&mut ending.drift, other.drift.take());
        other.set_drift(first_drift);
    }
}
