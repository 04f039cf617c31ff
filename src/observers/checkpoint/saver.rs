//! Deciding what to save of a worktree, and which checkpoint it belongs to.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self};
use std::io::{self, Seek, Write};
use std::os::fd::BorrowedFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gix::ObjectId;
use gix::bstr::ByteSlice;
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::FileStat;

use super::blobs;
use super::manifest::{Content, Entry, Purpose};
use super::place::{Place, is};
use super::store::Store;
use super::writer::Writer;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::memory_file;
use crate::core::base::text::from_bytes;
use crate::core::base::{Ignore, debug};
use crate::core::repo::Checkout;
use crate::core::terms::RunId;
use crate::status::{FileStanding, Holdings};
use crate::wording::{counted, shortened};

/// An ignored file beside the source is saved up to this size. A larger one is taken for a build's output.
const SMALL_IGNORED: i64 = 1 << 20;
/// A long-lived program's edits are one checkpoint until it pauses, or for at most so long.
const PAUSE: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(60);
const MOST_OPEN: usize = 16;
const MOST_NAMED: usize = 10;
/// Of one command's losses, so many are looked at again before anybody is told.
const MOST_RECHECKED: usize = 100;

/// Who is destroying something.
#[derive(Clone, PartialEq)]
pub struct RunningCommand {
    /// Tells one run of a command line from another.
    pub identity: (u32, u64),
    pub line: String,
    pub pace: Pace,
    /// Whether it is git, doing anything but delete a nested repository.
    pub is_gits_own_work: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// It may live long, so its edits are grouped by time.
    Editing,
    /// It is one act, however long it takes.
    Deleting,
    /// The same, by a git command that is known to take uncommitted work. The user and the agent are told.
    Discarding,
}

/// What a call does to the file.
#[derive(Clone, Copy, PartialEq)]
pub enum Harm {
    Removes,
    /// It empties or replaces it.
    Replaces,
    /// It opens it for writing in place, and may never write.
    MayOverwrite,
}

struct Group {
    command: RunningCommand,
    writer: Writer,
    started: Instant,
    last: Instant,
    losses: usize,
    /// The first of them.
    lost: Vec<Entry>,
    /// Whether all of them may yet turn out to be no loss.
    is_tentative: bool,
    is_told: bool,
}

pub struct Saver {
    checkout: Checkout,
    store: Store,
    run: Option<RunId>,
    /// The worktree's own under an empty name, and those of the repositories nested in it. Opened on first use.
    holdings: HashMap<Bytes, Option<Holdings>>,
    /// The most recently used is the last.
    groups: Vec<Group>,
    /// The latest of the ended ones that discarded work.
    discarded: Vec<Group>,
    unsaved: Vec<String>,
    more_unsaved: usize,
}

impl Saver {
    pub fn new(checkout: &Checkout, store: Store, run: Option<RunId>) -> Self {
        let (holdings, groups, discarded, unsaved) = Default::default();
        Self {
            checkout: checkout.clone(),
            store,
            run,
            holdings,
            groups,
            discarded,
            unsaved,
            more_unsaved: 0,
        }
    }

    fn holdings(&mut self, nested: &[u8]) -> Option<&mut Holdings> {
        if !self.holdings.contains_key(nested) {
            let checkout = match nested {
                [] => Some(self.checkout.clone()),
                _ => crate::discover::checkout_at(&self.checkout.root.join(as_path(nested)))
                    .ignore("opening a nested repository")
                    .flatten(),
            };
            let holdings = checkout
                .and_then(|checkout| Holdings::of(&checkout).ignore("opening the repository"));
            self.holdings.insert(nested.into(), holdings);
        }
        self.holdings.get_mut(nested)?.as_mut()
    }

    /// Whether nothing in the directory that holds `path` is saved. This is all that a build's calls cost.
    pub fn leaves_out(&mut self, path: &[u8]) -> bool {
        let dir = path.rsplit_once_str("/").map_or(&b""[..], |(dir, _)| dir);
        let is_own_state =
            [&b".git"[..], b".jj"].contains(&path.split_str("/").next().unwrap_or_default());
        is_own_state
            || (!dir.is_empty()
                && self
                    .holdings(b"")
                    .is_some_and(|held| held.is_ignored_directory(dir)))
    }

    /// Call it when an ignore file is about to change.
    pub fn forget_ignores(&mut self) {
        self.holdings
            .values_mut()
            .flatten()
            .for_each(Holdings::forget_ignores);
    }

    /// Saves what is at `path`, which is `name` in `dir`, with all that is in it. A failure is kept for `notes`.
    pub fn save(
        &mut self,
        command: &RunningCommand,
        dir: BorrowedFd<'_>,
        name: &OsStr,
        path: &[u8],
        harm: Harm,
    ) {
        self.turn_to(command);
        self.save_tree(Place { dir, name, path }, harm);
        self.groups
            .last_mut()
            .into_iter()
            .for_each(|group| group.last = Instant::now());
    }

    /// Saves whatever would be lost with the whole worktree. `staged` are the versions that only its index has.
    pub fn save_all(&mut self, cause: &str, staged: &[(Bytes, ObjectId)]) {
        let command = |line| RunningCommand {
            identity: (0, 0),
            line,
            pace: Pace::Deleting,
            is_gits_own_work: false,
        };
        for (path, id) in staged {
            self.turn_to(&command(format!("{cause} (the staged versions)")));
            if let Err(error) = self.save_object(path, *id) {
                self.note_unsaved(path, &error);
            }
        }
        self.turn_to(&command(cause.to_owned()));
        let root = self.checkout.root.clone();
        let each = |place: Place<'_>| {
            // What is committed comes back with the workspace, perhaps in a newer version.
            self.walk(
                place,
                &mut |saver, place, stat| match saver.standing(place.path, stat) {
                    Some(FileStanding::Committed(_)) => Ok(()),
                    _ => saver.save_one(place, stat, Harm::Removes),
                },
            );
            Ok(())
        };
        if let Err(error) = (Place {
            dir: AT_FDCWD,
            name: root.as_os_str(),
            path: b"",
        })
        .each_entry(each)
        {
            self.note_unsaved(b".", &error);
        }
    }

    fn save_object(&mut self, path: &[u8], id: ObjectId) -> io::Result<()> {
        let content = self
            .checkout
            .repo
            .open()
            .map_err(io::Error::other)?
            .find_blob(id)
            .map_err(io::Error::other)?
            .take_data();
        let mut file = memory_file("staged")?;
        file.write_all(&content).and_then(|()| file.rewind())?;
        let Some(group) = self.groups.last_mut() else {
            return Ok(());
        };
        group.is_tentative = false;
        group
            .writer
            .save_content(path, 0o644, file, content.len() as u64)
            .map(drop)
    }

    fn save_tree(&mut self, place: Place<'_>, harm: Harm) {
        self.walk(place, &mut |saver, place, stat| {
            saver.save_one(place, stat, harm)
        });
    }

    fn walk(
        &mut self,
        place: Place<'_>,
        visit: &mut impl FnMut(&mut Self, Place<'_>, &FileStat) -> io::Result<()>,
    ) {
        let mut step = || {
            let Some(stat) = place.stat()?.filter(|_| !self.leaves_out(place.path)) else {
                return Ok(());
            };
            if is(&stat, libc::S_IFDIR) {
                if self.leaves_out(&[place.path, b"/"].concat()) {
                    return Ok(());
                }
                place.each_entry(|inner| {
                    self.walk(inner, visit);
                    Ok(())
                })?;
            }
            visit(self, place, &stat)
        };
        if let Err(error) = step() {
            self.note_unsaved(place.path, &error);
        }
    }

    fn standing(&mut self, path: &[u8], stat: &FileStat) -> Option<FileStanding> {
        (!is(stat, libc::S_IFDIR)).then(|| {
            self.holdings(b"")
                .map_or(FileStanding::Nowhere, |held| held.standing(path, stat))
        })
    }

    fn save_one(&mut self, place: Place<'_>, stat: &FileStat, harm: Harm) -> io::Result<()> {
        let (path, mode, size) = (place.path, stat.st_mode & 0o7777, stat.st_size);
        let is_file = is(stat, libc::S_IFREG);
        let holds_nothing =
            is_file && size == 0 && (harm != Harm::Removes || path.ends_with(b".lock"));
        if holds_nothing
            || !(is_file || is(stat, libc::S_IFLNK) || is(stat, libc::S_IFDIR))
            || self.is_nested_gits_work(path, stat)
        {
            return Ok(());
        }
        let mention = match self.standing(path, stat) {
            None => Some(Content::Directory),
            Some(FileStanding::Committed(_)) if !is_file => Some(Content::Symlink(place.link()?)),
            Some(FileStanding::Committed(id)) => Some(Content::Committed {
                id: id.to_string(),
                size: size.unsigned_abs(),
            }),
            Some(FileStanding::Stashed)
                if self
                    .groups
                    .last()
                    .is_some_and(|group| group.command.is_gits_own_work) =>
            {
                return Ok(());
            }
            _ if size > SMALL_IGNORED
                && self
                    .holdings(b"")
                    .is_some_and(|held| held.is_ignored_file(path)) =>
            {
                return Ok(());
            }
            _ => None,
        };
        // A checkpoint has one version of a file, so a second starts the next.
        if let Some(group) = self.groups.last().filter(|group| group.writer.has(path)) {
            let is_same = |entry: &Entry| *entry.path == *path && is_still_there(place, entry);
            if mention.is_some() || group.lost.iter().any(is_same) {
                return Ok(());
            }
            let command = group.command.clone();
            self.end(self.groups.len() - 1);
            self.turn_to(&command);
        }
        let Some(group) = self.groups.last_mut() else {
            return Ok(());
        };
        if let Some(content) = mention {
            return group.writer.mention(Entry {
                path: path.into(),
                mode,
                content,
            });
        }
        let entry = group.writer.save(place, stat)?;
        debug!(
            "saved {} in checkpoint {}",
            entry.path, group.writer.header.id
        );
        group.losses += 1;
        group.is_tentative &= harm == Harm::MayOverwrite && group.losses <= MOST_RECHECKED;
        group
            .lost
            .extend((group.losses <= MOST_RECHECKED).then_some(entry));
        Ok(())
    }

    /// Whether git is at its ordinary work in a nested repository: in its git directory, or on a file that it holds.
    fn is_nested_gits_work(&mut self, path: &[u8], stat: &FileStat) -> bool {
        if !self
            .groups
            .last()
            .is_some_and(|group| group.command.is_gits_own_work)
        {
            return false;
        }
        // A file that the worktree's own commit has is in no nested repository, which saves looking for one.
        if path.contains_str("/.git/")
            || matches!(self.standing(path, stat), Some(FileStanding::Committed(_)))
        {
            return path.contains_str("/.git/");
        }
        let is_root = |dir: &&[u8]| {
            self.checkout
                .root
                .join(as_path(dir))
                .join(".git")
                .symlink_metadata()
                .is_ok()
        };
        let Some(nested) = path
            .rfind_iter("/")
            .map(|slash| &path[..slash])
            .find(is_root)
        else {
            return false;
        };
        let inside = &path[nested.len() + 1..];
        is(stat, libc::S_IFDIR)
            || self
                .holdings(nested)
                .is_some_and(|held| held.standing(inside, stat) != FileStanding::Nowhere)
    }

    /// Makes the checkpoint of `command` the last of the open ones.
    fn turn_to(&mut self, command: &RunningCommand) {
        let is_over = |group: &Group| {
            group.command.pace == Pace::Editing
                && (group.last.elapsed() > PAUSE || group.started.elapsed() > LONGEST)
        };
        let position = self
            .groups
            .iter()
            .rposition(|group| group.command == *command);
        if position.is_some_and(|position| {
            position + 1 == self.groups.len() && !is_over(&self.groups[position])
        }) {
            return;
        }
        self.holdings.retain(|nested, _| nested.is_empty());
        self.holdings
            .values_mut()
            .flatten()
            .for_each(Holdings::forget_commits);
        // A later checkpoint would hide what this one gets from now on from a plain `undo`.
        let is_overtaken = |position: usize| {
            command.pace == Pace::Editing
                && self.groups[position + 1..]
                    .iter()
                    .any(|later| later.writer.is_written())
        };
        match position {
            Some(position) if !is_over(&self.groups[position]) && !is_overtaken(position) => {
                return self.groups[position..].rotate_left(1);
            }
            Some(position) => self.end(position),
            None if self.groups.len() == MOST_OPEN => self.end(0),
            None => {}
        }
        let writer = Writer::new(
            &self.store,
            &self.checkout.root,
            self.run.clone(),
            command.line.clone(),
            Purpose::Loss,
        );
        let (now, command) = (Instant::now(), command.clone());
        self.groups.push(Group {
            command,
            writer,
            started: now,
            last: now,
            losses: 0,
            lost: Vec::new(),
            is_tentative: true,
            is_told: false,
        });
    }

    fn end(&mut self, position: usize) {
        let group = self.groups.remove(position);
        if !group.writer.is_written() {
            return;
        }
        if group.is_tentative && group.is_all_back(&self.checkout.root) {
            fs::remove_file(self.store.file_of(&group.writer.header))
                .ignore("removing a checkpoint that lost nothing");
        }
        self.store
            .after_adding(group.writer.size)
            .ignore("pruning the checkpoints");
        if group.command.pace == Pace::Discarding {
            self.discarded
                .drain(..self.discarded.len().saturating_sub(MOST_OPEN));
            self.discarded.push(group);
        }
    }

    /// Ends the open checkpoints, so that whatever is saved next is a newer one.
    pub fn end_all(&mut self) {
        while !self.groups.is_empty() {
            self.end(0);
        }
    }

    fn note_unsaved(&mut self, path: &[u8], error: &io::Error) {
        if self.unsaved.len() < MOST_NAMED {
            self.unsaved.push(format!(
                "{} was not saved for undo: {error}",
                from_bytes(path)
            ));
        } else {
            self.more_unsaved += 1;
        }
    }

    /// A line for each git command that has taken uncommitted work since this was last asked.
    pub fn take_news(&mut self) -> Vec<String> {
        let root = &self.checkout.root;
        let untold = self
            .discarded
            .iter_mut()
            .chain(&mut self.groups)
            .filter(|group| !group.is_told && group.has_discarded(root));
        let tell = |group: &mut Group| {
            group.is_told = true;
            group.describe("")
        };
        untold.map(tell).collect()
    }

    /// Ends all checkpoints, and returns what the report should say.
    pub fn close(&mut self) -> Vec<String> {
        self.end_all();
        let mut discarded = std::mem::take(&mut self.discarded);
        discarded.retain(|group| group.has_discarded(&self.checkout.root));
        let others = if discarded.len() > 1 {
            ", as earlier commands did (see `wtjail checkpoints`)"
        } else {
            ""
        };
        let mut notes: Vec<_> = discarded
            .last()
            .map(|last| last.describe(others))
            .into_iter()
            .collect();
        notes.append(&mut self.unsaved);
        notes.extend((self.more_unsaved > 0).then(|| {
            format!(
                "and {} not saved",
                counted(std::mem::take(&mut self.more_unsaved), "more file")
            )
        }));
        notes
    }
}

impl Group {
    /// Whether each file that it saved is in the worktree again, as after a hook that puts changes aside.
    fn is_all_back(&self, root: &std::path::Path) -> bool {
        self.losses == self.lost.len()
            && self.lost.iter().all(|entry| {
                let absolute: PathBuf = root.join(entry.path.as_path());
                is_still_there(
                    Place {
                        dir: AT_FDCWD,
                        name: absolute.as_os_str(),
                        path: &entry.path,
                    },
                    entry,
                )
            })
    }

    fn has_discarded(&self, root: &std::path::Path) -> bool {
        self.command.pace == Pace::Discarding && !self.is_all_back(root)
    }

    fn describe(&self, others: &str) -> String {
        let (command, files, id) = (
            shortened(&self.command.line, 60),
            counted(self.losses, "file"),
            &self.writer.header.id,
        );
        format!(
            "`{command}` took uncommitted work in {files}{others}; to bring it back:  wtjail undo --to {id}"
        )
    }
}

fn is_still_there(place: Place<'_>, entry: &Entry) -> bool {
    match &entry.content {
        Content::Stored(name) => {
            !name.starts_with(blobs::UNHASHED)
                && place
                    .open()
                    .and_then(blobs::hash)
                    .is_ok_and(|hash| hash == *name)
        }
        Content::Symlink(target) => place.link().is_ok_and(|now| now == *target),
        Content::Committed { .. } | Content::Directory => true,
    }
}
