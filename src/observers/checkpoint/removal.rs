//! Saving whatever would be lost with a whole worktree, before wtjail removes it.

use std::io;
use std::path::PathBuf;

use gix::ObjectId;

use super::command::{Harm, Pace, RunningCommand, Taker};
use super::saver::CheckpointSaver;
use super::store::Store;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::memory_file_holding;
use crate::core::repo::{Checkout, open_git_dir};
use crate::report::{EventKind, Time};

/// A version of a file that only an index has.
pub struct StagedVersion {
    /// Its path from the worktree's root.
    pub path: Bytes,
    pub blob: ObjectId,
    /// The git dir of the repository that has the blob.
    pub git_dir: PathBuf,
}

/// What was not saved. Each line names one file or directory, and says why.
#[derive(Default)]
pub struct NotSaved {
    /// These were to be saved.
    pub failures: Vec<String>,
    /// These are ignored and large, or are further failures.
    pub others: Vec<String>,
}

/// Saves files that wtjail itself is about to destroy. It makes one checkpoint for each cause.
pub struct OwnSaver {
    saver: CheckpointSaver,
    taker: Taker,
    started: Time,
}

impl OwnSaver {
    pub fn new(checkout: &Checkout, store: Store, are_commits_held: bool) -> Self {
        let origins = Default::default();
        Self {
            saver: CheckpointSaver::new(checkout, store, None, origins),
            taker: Taker::Removal { are_commits_held },
            started: Time::now(),
        }
    }

    pub fn save_staged(&mut self, cause: &str, staged: &StagedVersion) {
        self.saver.switch_to(&self.command(cause));
        if let Err(error) = self.try_save_staged(staged) {
            self.saver.unsaved.failed(&staged.path, error);
        }
    }

    fn try_save_staged(&mut self, staged: &StagedVersion) -> io::Result<()> {
        let objects = open_git_dir(&staged.git_dir).map_err(io::Error::other)?;
        let blob = objects.find_blob(staged.blob).map_err(io::Error::other)?;
        let file = memory_file_holding(&blob.data)?;

        match self.saver.groups.current() {
            Some(group) => group.save_staged(&staged.path, file, blob.data.len() as u64),
            None => Ok(()),
        }
    }

    /// Saves what git could not give back of the tree at `path`. An empty path is the root.
    pub fn save(&mut self, cause: &str, path: &[u8]) {
        let command = self.command(cause);
        self.saver.save_at(path, &command, Harm::Removes);
    }

    pub fn finish(mut self) -> NotSaved {
        self.saver.groups.mark_all_offered(self.started);
        self.saver.groups.close_all();

        let mut not_saved = NotSaved::default();
        for event in self.saver.unsaved.take_events() {
            match event {
                EventKind::Warning { text } => not_saved.failures.push(text),
                EventKind::Note { text } => not_saved.others.push(text),
                _ => {}
            }
        }
        not_saved
    }

    fn command(&self, cause: &str) -> RunningCommand {
        RunningCommand {
            identity: (0, 0),
            line: cause.to_owned(),
            pace: Pace::Deleting,
            taker: self.taker,
        }
    }
}
