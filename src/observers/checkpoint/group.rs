//! The losses of one command that go into one checkpoint, and whether they are still losses.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::FileStat;

use super::blobs::is_hashed;
use super::command::{Harm, Pace, RunningCommand};
use super::manifest::{Content, SavedEntry};
use super::place::WorktreePlace;
use super::writer::Writer;
use crate::core::base::debug;
use crate::wording::{counted, shortened};

/// A long-lived program's edits are one checkpoint until it pauses for this long.
const EDITING_PAUSE: Duration = Duration::from_secs(2);
/// A program that never pauses gets a new checkpoint this often.
const MAX_EDITING_TIME: Duration = Duration::from_secs(60);
/// Up to this many of a command's losses are looked at again before anybody is told of them.
const MAX_RECHECKED: usize = 100;

pub struct Group {
    pub command: RunningCommand,
    pub writer: Writer,
    started: Instant,
    pub last_used: Instant,
    loss_count: usize,
    /// The first `MAX_RECHECKED` of the losses.
    first_losses: Vec<SavedEntry>,
    /// Whether its files were only opened for writing, so that nothing may have been lost.
    is_tentative: bool,
    /// Whether the agent has been told of it.
    pub is_told: bool,
}

impl Group {
    pub fn new(command: RunningCommand, writer: Writer) -> Self {
        let now = Instant::now();
        Self {
            command,
            writer,
            started: now,
            last_used: now,
            loss_count: 0,
            first_losses: Vec::new(),
            is_tentative: true,
            is_told: false,
        }
    }

    /// Whether the command's next loss belongs in a new checkpoint.
    pub fn has_expired(&self) -> bool {
        self.command.pace == Pace::Editing
            && (self.last_used.elapsed() > EDITING_PAUSE
                || self.started.elapsed() > MAX_EDITING_TIME)
    }

    /// Saves the file or the symlink at `place`, which has this `stat`.
    pub fn save(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        harm: Harm,
    ) -> io::Result<()> {
        let entry = self.writer.save(place, stat)?;
        debug!("saved {} in checkpoint {}", entry.path, self.writer.id());

        self.loss_count += 1;
        let can_be_rechecked = self.loss_count <= MAX_RECHECKED;
        if can_be_rechecked {
            self.first_losses.push(entry);
        }
        if harm != Harm::MayOverwrite || !can_be_rechecked {
            self.is_tentative = false;
        }
        Ok(())
    }

    /// Saves a version of `path` that only the index has.
    pub fn save_staged(&mut self, path: &[u8], content: File, size: u64) -> io::Result<()> {
        self.is_tentative = false;
        self.writer.save_content(path, 0o644, content, size)?;
        Ok(())
    }

    /// Whether it is known to have the very content that is at `place` now.
    pub fn has_present_version(&self, place: WorktreePlace<'_>) -> bool {
        let mut losses = self.first_losses.iter();
        losses.any(|entry| *entry.path == *place.path && is_unchanged(place, entry))
    }

    /// Whether its files were only opened for writing, and are all as they were.
    pub fn has_lost_nothing(&self, root: &Path) -> bool {
        self.is_tentative && self.is_all_back(root)
    }

    /// Whether it is a git command that has taken uncommitted work, and has not put it back.
    pub fn has_discarded_work(&self, root: &Path) -> bool {
        self.command.pace == Pace::Discarding && !self.is_all_back(root)
    }

    /// Whether each saved file is in the worktree again, as after a hook that sets changes aside.
    fn is_all_back(&self, root: &Path) -> bool {
        if self.loss_count != self.first_losses.len() {
            return false;
        }

        self.first_losses.iter().all(|entry| {
            let absolute = root.join(entry.path.as_path());
            let place = WorktreePlace {
                dir: AT_FDCWD,
                name: absolute.as_os_str(),
                path: &entry.path,
            };
            is_unchanged(place, entry)
        })
    }

    /// Says what was discarded, and how to bring it back. `aside` goes between the two.
    pub fn describe(&self, aside: &str) -> String {
        let command = shortened(&self.command.line, 60);
        let files = counted(self.loss_count, "file");
        let id = self.writer.id();
        format!(
            "`{command}` took uncommitted work in {files}{aside}; \
             to bring it back:  wtjail undo --to {id}"
        )
    }
}

/// Whether `place` has the content that `entry` saved. What cannot be compared counts as changed.
fn is_unchanged(place: WorktreePlace<'_>, entry: &SavedEntry) -> bool {
    match &entry.content {
        Content::Stored(name) => is_hashed(name) && place.hash().is_ok_and(|hash| hash == *name),
        Content::Symlink(target) => place.is_link_to(target),
        Content::Committed { .. } | Content::Directory => true,
    }
}
