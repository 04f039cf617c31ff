//! Saving a file or a tree that is about to be destroyed.
//!
//! `select` says what is saved, and `groups` says into which checkpoint. The jailed call waits
//! meanwhile, so this must be fast. A failure never stops the call: it is kept for the report.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::FileStat;

use super::command::{Harm, Pace, RunningCommand, Taker};
use super::group::Alarm;
use super::groups::Groups;
use super::manifest::{Content, SavedEntry};
use super::names::NAMES;
use super::origins::Origins;
use super::place::{WorktreePlace, is_directory, is_symlink, permissions_of};
use super::regions::{MAX_IGNORED_FILE, Region, RegionKind};
use super::select::{Selector, Treatment};
use super::store::Store;
use super::unsaved::Unsaved;
use crate::core::base::bytes::as_path;
use crate::core::base::lock;
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::status::{FileStanding, PathKind};

pub struct CheckpointSaver {
    pub(super) root: PathBuf,
    pub(super) selector: Selector,
    pub(super) origins: Arc<Mutex<Origins>>,
    pub(super) groups: Groups,
    pub(super) unsaved: Unsaved,
}

/// What is about to happen to a tree.
#[derive(Clone, Copy)]
pub struct Destruction<'a> {
    pub command: &'a RunningCommand,
    pub harm: Harm,
    /// It is set if the tree is moved to an ignored place in the worktree.
    pub moving: Option<Moving<'a>>,
}

/// Both paths are from the worktree's root.
#[derive(Clone, Copy)]
pub struct Moving<'a> {
    pub from: &'a [u8],
    pub to: &'a [u8],
    /// Whether files are saved when they are later taken from there.
    pub stays_watched: bool,
}

impl Moving<'_> {
    /// Where the file at `path` ends up in the worktree at `root`.
    fn destination(self, path: &[u8], root: &Path) -> PathBuf {
        let below = path.strip_prefix(self.from).unwrap_or_default();
        root.join(as_path(&[self.to, below].concat()))
    }
}

impl CheckpointSaver {
    pub fn new(
        checkout: &Checkout,
        store: Store,
        run: Option<RunId>,
        origins: Arc<Mutex<Origins>>,
    ) -> Self {
        Self {
            root: checkout.root.clone(),
            selector: Selector::new(checkout),
            origins,
            groups: Groups::new(store, checkout, run.clone()),
            unsaved: Unsaved::new(run),
        }
    }

    /// Whether what is at `path` would be looked at. This is all that a build's calls cost.
    pub fn watches(&mut self, path: &[u8]) -> bool {
        self.selector.region_around(path).is_saved()
    }

    /// As `watches`, for a path that is about to be destroyed.
    pub fn will_save(&mut self, path: &[u8]) -> bool {
        let region = self.selector.region_around(path);
        self.admits(region, path)
    }

    fn admits(&mut self, region: Region, path: &[u8]) -> bool {
        if region.kind == RegionKind::LargeIgnored
            && let Some(dir) = region.ignored_directory(path)
        {
            self.unsaved.left_out(dir, "it is ignored, and is large");
        }
        region.is_saved()
    }

    /// Saves what is at `place`, with all that is in it.
    pub fn save(&mut self, place: WorktreePlace<'_>, destruction: Destruction<'_>) {
        self.switch_to(destruction.command);
        self.save_tree(place, destruction);

        if let Some(group) = self.groups.current() {
            group.last_used = Instant::now();
        }
    }

    /// Saves what is at `path`, which starts from the worktree's root.
    pub fn save_at(&mut self, path: &[u8], command: &RunningCommand, harm: Harm) {
        let absolute = self.root.join(as_path(path));
        let place = WorktreePlace {
            dir: AT_FDCWD,
            name: absolute.as_os_str(),
            path,
        };
        let destruction = Destruction {
            command,
            harm,
            moving: None,
        };
        self.save(place, destruction);
    }

    /// Closes all checkpoints, and returns the lines for the summary.
    pub fn close(&mut self) -> Vec<String> {
        self.groups.close_all();
        // The last look at the main checkout needs the memory.
        self.selector.regions.repositories.close_all();

        let mut lines = self.groups.news.take_summary();
        lines.extend(self.unsaved.take_summary());
        lines
    }

    pub(super) fn switch_to(&mut self, command: &RunningCommand) {
        if !self.groups.is_current(command) {
            self.selector.regions.repositories.forget_commits();
            self.groups.switch_to(command);
        }
    }

    /// A failure costs only the file or the directory that it happened at.
    fn save_tree(&mut self, place: WorktreePlace<'_>, destruction: Destruction<'_>) {
        let Err(error) = self.try_save_tree(place, destruction) else {
            return;
        };
        let is_removal = matches!(destruction.command.taker, Taker::Removal { .. });

        if place.path.is_empty() {
            self.unsaved.failed(b".", error);
        } else if is_removal && place.is_unreadable() && self.selector.has_ignored_name(place.path)
        {
            // What is ignored keeps no workspace, and trying again would not help.
            let why = "it is ignored, and cannot be read";
            self.unsaved.left_out(place.path, why);
        } else {
            self.unsaved.failed(place.path, error);
        }
    }

    fn try_save_tree(
        &mut self,
        place: WorktreePlace<'_>,
        destruction: Destruction<'_>,
    ) -> io::Result<()> {
        let Some(stat) = place.stat()? else {
            return Ok(());
        };
        if !is_directory(&stat) {
            if self.will_save(place.path) {
                self.save_one(place, &stat, destruction)?;
            }
            return Ok(());
        }

        // A large ignored directory may have repositories in it, which have rules of their own.
        let region = self.selector.regions.of(place.path);
        let is_searched = region.kind == RegionKind::LargeIgnored && !NAMES.is_output(place.path);
        if region.is_saved() || is_searched {
            place.each_entry(|entry| {
                self.save_tree(entry, destruction);
                Ok(())
            })?;
        }
        if self.admits(region, place.path) && !place.path.is_empty() {
            self.save_one(place, &stat, destruction)?;
        }
        Ok(())
    }

    fn save_one(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        destruction: Destruction<'_>,
    ) -> io::Result<()> {
        let Destruction { command, harm, .. } = destruction;
        let absolute = self.root.join(as_path(place.path));
        if self.is_no_loss(place, &absolute, destruction) {
            return Ok(());
        }

        let is_removal = matches!(command.taker, Taker::Removal { .. });
        match self
            .selector
            .treatment(place.path, stat, command.taker, harm)
        {
            Treatment::LeaveOut => return Ok(()),
            Treatment::TooLarge => {
                let why = "it is ignored, and is over 1 MiB";
                self.unsaved.left_out(place.path, why);
                return Ok(());
            }
            Treatment::MentionDirectory => return self.mention(place, stat, Content::Directory),
            // They come back with the workspace, perhaps in a newer version.
            Treatment::MentionCommitted(..) if is_removal => {}
            Treatment::MentionCommitted(..) if is_symlink(stat) => {
                self.mention(place, stat, Content::Symlink(place.read_link()?))?;
            }
            Treatment::MentionCommitted(id, form) => {
                let content = Content::committed(id, form, stat.st_size.unsigned_abs());
                self.mention(place, stat, content)?;
            }
            Treatment::Save(_) if stat.st_size == 0 && !self.is_earlier(&absolute) => {
                self.mention(place, stat, Content::empty())?;
            }
            Treatment::Save(standing) => self.save_loss(place, stat, standing, destruction)?,
        }

        if let Some(moving) = destruction.moving
            && moving.stays_watched
            && stat.st_size.unsigned_abs() <= MAX_IGNORED_FILE
        {
            let to = moving.destination(place.path, &self.root);
            lock(&self.origins).note_saved_on_the_way(to, fingerprint(place)?);
        }
        Ok(())
    }

    /// Whether the file is the caller's scratch file, or is as it was when it was saved on its way
    /// here.
    fn is_no_loss(
        &self,
        place: WorktreePlace<'_>,
        absolute: &Path,
        destruction: Destruction<'_>,
    ) -> bool {
        let Destruction { command, harm, .. } = destruction;
        let origins = lock(&self.origins);
        if origins.is_scratch(absolute, self.selector.regions.process, command.taker, harm) {
            return true;
        }

        let saved = origins.hash_saved_on_the_way(absolute);
        drop(origins);
        harm == Harm::Removes && saved.is_some() && fingerprint(place).ok() == saved
    }

    fn is_earlier(&self, absolute: &Path) -> bool {
        lock(&self.origins).is_earlier(absolute)
    }

    fn mention(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        content: Content,
    ) -> io::Result<()> {
        if let Some(group) = self.groups.current()
            && !group.writer.has(place.path)
        {
            let entry = SavedEntry::new(place.path, permissions_of(stat), content);
            let mentioned = group.writer.mention(entry);
            // Without a loss beside it, nobody will ask undo for it.
            if group.writer.is_written() {
                return mentioned;
            }
        }
        Ok(())
    }

    fn save_loss(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        standing: FileStanding,
        destruction: Destruction<'_>,
    ) -> io::Result<()> {
        let Destruction { command, harm, .. } = destruction;
        let absolute = self.root.join(as_path(place.path));
        let is_earlier = self.is_earlier(&absolute);
        let alarm = self.alarm_for(place.path, standing, is_earlier, destruction);

        self.groups.save(command, place, stat, harm, alarm)?;
        if is_earlier && (harm == Harm::Replaces || command.pace == Pace::Editing) {
            lock(&self.origins).note_edited(&absolute);
        }
        Ok(())
    }

    /// When people are to be told that `path` was taken, if ever.
    fn alarm_for(
        &mut self,
        path: &[u8],
        standing: FileStanding,
        is_earlier: bool,
        destruction: Destruction<'_>,
    ) -> Option<Alarm> {
        let Destruction { command, harm, .. } = destruction;
        let is_work = matches!(standing, FileStanding::Changed | FileStanding::New);
        let is_told = match (command.pace, command.taker) {
            (_, Taker::Removal { .. }) => false,
            (Pace::Discarding, _) => harm != Harm::MayOverwrite,
            // Git's other commands take only what they have put aside, or what is ignored.
            (_, Taker::Git) => is_earlier && self.selector.is_ignored(path, PathKind::File),
            _ => is_earlier && harm == Harm::Removes,
        };
        if !is_work || !is_told {
            return None;
        }
        if NAMES.is_output(path) && self.selector.is_ignored(path, PathKind::File) {
            return None;
        }

        let absolute = self.root.join(as_path(path));
        let origins = lock(&self.origins);
        let set_aside_from = origins.moved_from(&absolute, self.selector.regions.process);
        Some(match (destruction.moving, set_aside_from) {
            (Some(moving), _) => Alarm::IfMissing(moving.destination(path, &self.root)),
            // An editor deletes its backup, or deletes the file in order to write it anew.
            (None, Some(original)) => Alarm::IfMissing(original.to_owned()),
            (None, None) if command.pace == Pace::Editing => Alarm::IfMissing(absolute),
            (None, None) => Alarm::Always,
        })
    }
}

/// Text that is the same for two files, or for two symlinks, only if their content is.
fn fingerprint(place: WorktreePlace<'_>) -> io::Result<String> {
    match place.read_link() {
        Ok(target) => Ok(format!("{:?}", target.0)),
        Err(_) => place.hash(),
    }
}
