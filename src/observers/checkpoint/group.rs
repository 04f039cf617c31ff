//! The losses of one command that go into one checkpoint, and whether they are still losses.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::stat::FileStat;

use super::command::{Harm, Pace, RunningCommand};
use super::manifest::SavedEntry;
use super::place::WorktreePlace;
use super::version::SavedVersion;
use super::writer::Writer;
use crate::core::base::debug;
use crate::core::base::files::is_missing;

/// A long-lived program's edits are one checkpoint until it pauses for this long.
const EDITING_PAUSE: Duration = Duration::from_secs(2);
/// A program that never pauses gets a new checkpoint this often.
const MAX_EDITING_TIME: Duration = Duration::from_secs(60);
/// Up to this many of a command's losses are looked at again later.
const MAX_RECHECKED: usize = 1000;

/// When people are told of a loss. They never are once the file is back as it was.
pub enum Alarm {
    Always,
    /// Only if nothing is at this absolute path by then.
    IfMissing(PathBuf),
}

pub struct Group {
    pub command: RunningCommand,
    pub writer: Writer,
    started: Instant,
    pub last_used: Instant,
    /// The first `MAX_RECHECKED` of its losses.
    losses: Vec<SavedVersion>,
    /// Whether its files were only opened for writing, so that nothing may have been lost.
    pub is_tentative: bool,
    /// The first `MAX_RECHECKED` of the losses that people are told of, and a count of the rest.
    alarms: Vec<(SavedVersion, Alarm)>,
    further_alarms: usize,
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
            losses: Vec::new(),
            is_tentative: true,
            alarms: Vec::new(),
            further_alarms: 0,
            is_told: false,
        }
    }

    /// Whether the command's next loss belongs in a new checkpoint.
    pub fn has_expired(&self) -> bool {
        let has_paused =
            self.last_used.elapsed() > EDITING_PAUSE || self.started.elapsed() > MAX_EDITING_TIME;
        (self.command.pace == Pace::Editing && has_paused) || self.writer.is_being_undone()
    }

    /// Saves the file or the symlink at `place`, which has this `stat`.
    pub fn save(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        harm: Harm,
    ) -> io::Result<SavedVersion> {
        let entry = self.writer.save(place, stat, harm)?;
        debug!("saved {} in checkpoint {}", entry.path, self.writer.id());

        let version = SavedVersion::new(entry, stat);
        let can_be_rechecked = self.losses.len() < MAX_RECHECKED;
        if can_be_rechecked {
            self.losses.push(version.clone());
        }
        if harm != Harm::MayOverwrite || !can_be_rechecked {
            self.is_tentative = false;
        }
        Ok(version)
    }

    /// Saves a version of `path` that only the index has.
    pub fn save_staged(&mut self, path: &[u8], content: File, size: u64) -> io::Result<()> {
        self.is_tentative = false;
        self.writer.save_content(path, 0o644, content, size)?;
        Ok(())
    }

    /// Its version of the file at `place`, if that is known to be the one that is there now.
    pub fn present_version(&self, place: WorktreePlace<'_>) -> Option<SavedVersion> {
        let mut losses = self.losses.iter();
        let version = losses.find(|version| *version.entry.path == *place.path)?;
        version.is_at(place).then(|| version.clone())
    }

    /// Notes that a later checkpoint has `entry`, so this one need not stay for that file's sake.
    pub fn leave_to_later(&mut self, entry: &SavedEntry) {
        if self.is_tentative {
            self.losses.retain(|version| {
                version.entry.path != entry.path || version.entry.content != entry.content
            });
        }
    }

    /// Whether it was tentative, and later checkpoints have all of its files.
    pub fn is_superseded(&self) -> bool {
        self.is_tentative && self.losses.is_empty()
    }

    /// Whether its files were only opened for writing, and are all as they were.
    pub fn has_lost_nothing(&self, root: &Path) -> bool {
        self.is_tentative && self.losses.iter().all(|version| version.is_in(root))
    }

    pub fn raise(&mut self, version: SavedVersion, alarm: Alarm) {
        self.is_tentative = false;
        if self.alarms.len() < MAX_RECHECKED {
            self.alarms.push((version, alarm));
        } else {
            self.further_alarms += 1;
        }
    }

    pub fn has_alarms(&self) -> bool {
        !self.alarms.is_empty()
    }

    /// How many files of work it has taken that are not back, as they are after a hook that sets
    /// changes aside. Those that are not looked at again go with the ones that are.
    pub fn work_taken(&self, root: &Path) -> usize {
        // Whoever has undone it knows of it.
        if self.writer.is_being_undone() {
            return 0;
        }
        let is_taken = |(version, alarm): &&(SavedVersion, Alarm)| match alarm {
            Alarm::IfMissing(path) if !is_missing(path) => false,
            Alarm::IfMissing(_) | Alarm::Always => !version.is_in(root),
        };
        match self.alarms.iter().filter(is_taken).count() {
            0 if self.command.pace != Pace::Discarding => 0,
            taken => taken + self.further_alarms,
        }
    }
}
