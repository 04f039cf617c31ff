//! Saving a file or a tree that is about to be destroyed.
//!
//! `select` says what is saved, and `groups` says into which checkpoint. The jailed call waits
//! meanwhile, so this must be fast. A failure never stops the call: it is kept for the report.

use std::ffi::OsStr;
use std::io::{self, Seek, Write};
use std::os::fd::BorrowedFd;
use std::time::Instant;

use gix::ObjectId;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::FileStat;

use super::command::{Harm, Pace, RunningCommand};
use super::groups::Groups;
use super::manifest::{Content, SavedEntry};
use super::place::{WorktreePlace, is_directory, is_symlink, permissions_of};
use super::select::{Selector, Treatment};
use super::store::Store;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::memory_file;
use crate::core::base::text::from_bytes;
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::wording::counted;

/// The report names this many of the files that were not saved, and counts the rest.
const MAX_NAMED_FAILURES: usize = 10;

pub struct CheckpointSaver {
    checkout: Checkout,
    selector: Selector,
    groups: Groups,
    failures: Vec<String>,
    unnamed_failures: usize,
}

/// What is about to happen to a tree.
#[derive(Clone, Copy)]
struct Destruction<'a> {
    command: &'a RunningCommand,
    harm: Harm,
    /// Whether an undo should bring back the committed files too.
    mentions_committed: bool,
}

impl CheckpointSaver {
    pub fn new(checkout: &Checkout, store: Store, run: Option<RunId>) -> Self {
        Self {
            checkout: checkout.clone(),
            selector: Selector::new(checkout),
            groups: Groups::new(store, checkout.root.clone(), run),
            failures: Vec::new(),
            unnamed_failures: 0,
        }
    }

    /// Whether nothing is saved in the directory that holds `path`. This is all that a build's
    /// calls cost.
    pub fn leaves_out(&mut self, path: &[u8]) -> bool {
        self.selector.leaves_out(path)
    }

    /// Call it when an ignore file is about to change.
    pub fn forget_ignores(&mut self) {
        self.selector.forget_ignores();
    }

    /// Saves what is at `path`, which is `name` in `dir`, with all that is in it.
    pub fn save(
        &mut self,
        command: &RunningCommand,
        dir: BorrowedFd<'_>,
        name: &OsStr,
        path: &[u8],
        harm: Harm,
    ) {
        let destruction = Destruction {
            command,
            harm,
            mentions_committed: true,
        };
        self.switch_to(command);
        self.save_tree(WorktreePlace { dir, name, path }, destruction);

        if let Some(group) = self.groups.current() {
            group.last_used = Instant::now();
        }
    }

    /// Saves whatever would be lost with the whole worktree. `staged` are the versions that only
    /// its index has, which get a checkpoint of their own.
    pub fn save_all(&mut self, cause: &str, staged: &[(Bytes, ObjectId)]) {
        let unstaging = removal_by(format!("{cause} (the staged versions)"));
        for (path, id) in staged {
            self.switch_to(&unstaging);
            if let Err(error) = self.save_staged(path, *id) {
                self.note_failure(path, &error);
            }
        }

        let removal = removal_by(cause.to_owned());
        let destruction = Destruction {
            command: &removal,
            harm: Harm::Removes,
            // They come back with the workspace, perhaps in a newer version.
            mentions_committed: false,
        };
        let root = self.checkout.root.clone();
        let top = WorktreePlace {
            dir: AT_FDCWD,
            name: root.as_os_str(),
            path: b"",
        };

        self.switch_to(&removal);
        if let Err(error) = self.save_entries(top, destruction) {
            self.note_failure(b".", &error);
        }
    }

    /// Closes the open checkpoints, so that whatever is saved next is a newer one.
    pub fn end_all(&mut self) {
        self.groups.close_all();
    }

    /// A line for each git command that has taken uncommitted work since this was last asked.
    pub fn take_news(&mut self) -> Vec<String> {
        self.groups.take_news()
    }

    /// Closes all checkpoints, and returns what the report should say.
    pub fn close(&mut self) -> Vec<String> {
        self.groups.close_all();

        let mut notes = Vec::from_iter(self.groups.take_summary());
        notes.append(&mut self.failures);

        let unnamed = std::mem::take(&mut self.unnamed_failures);
        if unnamed > 0 {
            notes.push(format!("and {} not saved", counted(unnamed, "more file")));
        }
        notes
    }

    fn switch_to(&mut self, command: &RunningCommand) {
        if !self.groups.is_current(command) {
            self.selector.forget_commits();
            self.groups.switch_to(command);
        }
    }

    fn save_staged(&mut self, path: &[u8], id: ObjectId) -> io::Result<()> {
        let objects = self.checkout.repo.open().map_err(io::Error::other)?;
        let blob = objects.find_blob(id).map_err(io::Error::other)?;

        let mut file = memory_file("staged")?;
        file.write_all(&blob.data)?;
        file.rewind()?;

        match self.groups.current() {
            Some(group) => group.save_staged(path, file, blob.data.len() as u64),
            None => Ok(()),
        }
    }

    /// A failure costs only the file or the directory that it happened at.
    fn save_tree(&mut self, place: WorktreePlace<'_>, destruction: Destruction<'_>) {
        if let Err(error) = self.try_save_tree(place, destruction) {
            self.note_failure(place.path, &error);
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
        if self.leaves_out(place.path) {
            return Ok(());
        }

        if is_directory(&stat) {
            let inside = [place.path, b"/"].concat();
            if self.leaves_out(&inside) {
                return Ok(());
            }
            self.save_entries(place, destruction)?;
        }
        self.save_one(place, &stat, destruction)
    }

    fn save_entries(
        &mut self,
        dir: WorktreePlace<'_>,
        destruction: Destruction<'_>,
    ) -> io::Result<()> {
        dir.each_entry(|entry| {
            self.save_tree(entry, destruction);
            Ok(())
        })
    }

    fn save_one(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        destruction: Destruction<'_>,
    ) -> io::Result<()> {
        let Destruction { command, harm, .. } = destruction;
        match self.selector.treatment(place.path, stat, command, harm) {
            Treatment::LeaveOut => Ok(()),
            Treatment::Save => self.save_loss(place, stat, destruction),
            Treatment::MentionDirectory => self.mention(place, stat, Content::Directory),
            Treatment::MentionCommitted(_) if !destruction.mentions_committed => Ok(()),
            Treatment::MentionCommitted(id) => {
                let content = committed_content(place, stat, id)?;
                self.mention(place, stat, content)
            }
        }
    }

    fn mention(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        content: Content,
    ) -> io::Result<()> {
        match self.groups.current() {
            Some(group) if !group.writer.has(place.path) => group.writer.mention(SavedEntry {
                path: place.path.into(),
                mode: permissions_of(stat),
                content,
            }),
            _ => Ok(()),
        }
    }

    fn save_loss(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        destruction: Destruction<'_>,
    ) -> io::Result<()> {
        if let Some(group) = self.groups.current()
            && group.writer.has(place.path)
        {
            if group.has_present_version(place) {
                return Ok(());
            }
            // A checkpoint has one version of a file, so a second version starts the next one.
            self.groups.close_current();
            self.switch_to(destruction.command);
        }

        match self.groups.current() {
            Some(group) => group.save(place, stat, destruction.harm),
            None => Ok(()),
        }
    }

    fn note_failure(&mut self, path: &[u8], error: &io::Error) {
        if self.failures.len() >= MAX_NAMED_FAILURES {
            self.unnamed_failures += 1;
            return;
        }
        let note = format!("{} was not saved for undo: {error}", from_bytes(path));
        self.failures.push(note);
    }
}

/// The command for a removal that wtjail itself makes.
fn removal_by(line: String) -> RunningCommand {
    RunningCommand {
        identity: (0, 0),
        line,
        pace: Pace::Deleting,
        is_gits_own_work: false,
    }
}

fn committed_content(
    place: WorktreePlace<'_>,
    stat: &FileStat,
    id: ObjectId,
) -> io::Result<Content> {
    if is_symlink(stat) {
        return Ok(Content::Symlink(place.read_link()?));
    }
    Ok(Content::Committed {
        id: id.to_string(),
        size: stat.st_size.unsigned_abs(),
    })
}
