//! What one call does to a worktree: what it destroys, and what it makes.

use std::path::Path;

use gix::bstr::ByteSlice;
use nix::fcntl::{OFlag, RenameFlags};
use nix::sys::stat::SFlag;

use super::command::{Harm, RunningCommand, Taker};
use super::links::LinkedNames;
use super::names::{NAMES, last_name};
use super::place::WorktreePlace;
use super::regions::RegionKind;
use super::saver::{CheckpointSaver, Destruction, Moving};
use crate::core::base::bytes::of_path;
use crate::core::base::{Ignore, lock};
use crate::core::call::{Call, Op, Target};
use crate::processes::ProcessKey;
use crate::report::EventKind;
use crate::status::PathKind;

/// The names that decide what kind of place a directory is.
const DECIDING_NAMES: [&[u8]; 6] = [
    b".gitignore",
    b"exclude",
    b".git",
    b"HEAD",
    b"objects",
    b"refs",
];

/// Who makes a call.
pub struct CallMaker<'a> {
    pub process: ProcessKey,
    /// It is asked only if something is saved, since it takes several reads of `/proc`.
    pub command: &'a mut dyn FnMut() -> RunningCommand,
}

/// Saves what the calls in one worktree destroy.
pub struct CallWatcher {
    pub saver: CheckpointSaver,
    links: LinkedNames,
}

impl CallWatcher {
    pub fn new(saver: CheckpointSaver) -> Self {
        Self {
            saver,
            links: LinkedNames::default(),
        }
    }

    /// Closes the open checkpoints, so that whatever is saved next is a newer one.
    pub fn end_all(&mut self) {
        self.saver.groups.close_all();
    }

    /// A line for each command that has taken uncommitted work since this was last asked.
    pub fn take_news(&mut self) -> Vec<String> {
        self.saver.groups.take_news()
    }

    /// What there is to record about files that were not saved.
    pub fn take_events(&mut self) -> Vec<EventKind> {
        self.saver.unsaved.take_events()
    }

    /// Call it once no process of the jail is left, and so no descriptor.
    pub fn settle(&mut self) {
        self.saver.groups.settle();
    }

    /// Call it when `command` records where HEAD was. A reset need not touch any file.
    pub fn before_moving_head(&mut self, command: &RunningCommand) {
        if command.is_hard_reset() {
            self.saver.groups.news.note_hard_reset();
        }
    }

    /// `is_written_through` says whether a change of the target shows under its other names.
    pub fn before(&mut self, call: &Call, maker: &mut CallMaker<'_>, is_written_through: bool) {
        self.saver.selector.regions.process = maker.process;
        let Call { target, op, .. } = call;

        match (op, &call.destination) {
            (Op::Rename { flags }, Some(to)) => self.before_rename(call, to, *flags, maker),
            (Op::Link, Some(to)) => {
                self.note_name(target, &target.path);
                self.note_name(target, &to.path);
                self.note_made(to, maker, false);
            }
            // Deleting makes no place another kind, since `rm -r` takes files in any order.
            (Op::Unlink | Op::Rmdir, _) => {
                return self.before_harm(call, Harm::Removes, maker, false);
            }
            _ if !target.exists() => self.note_made(target, maker, is_made_private(op)),
            _ => {
                if let Some(harm) = harm_of(op) {
                    self.before_harm(call, harm, maker, is_written_through);
                }
            }
        }
        self.forget_what_changes(call);
    }

    fn before_harm(
        &mut self,
        call: &Call,
        harm: Harm,
        maker: &mut CallMaker<'_>,
        is_written_through: bool,
    ) {
        let path = self.relative(&call.target.path);
        let is_saved = path.is_some_and(|path| self.saver.will_save(path));
        // Programs try to remove a directory before they empty it, and a call that fails takes
        // nothing.
        if (!is_saved && !is_written_through) || call.natural_error().is_some() {
            return;
        }

        self.save(&call.target, harm, maker, None);
        if is_written_through && let Ok(file) = call.target.stat() {
            let CheckpointSaver { root, selector, .. } = &mut self.saver;
            for name in self.links.of(file, root, selector) {
                if Some(&name[..]) != path {
                    self.saver.save_at(&name, &(maker.command)(), harm);
                }
            }
        }

        if let Some(path) = path
            && call.op == Op::Unlink
            && last_name(path) == b".gitignore"
        {
            self.saver.selector.remember_ignore_file(path);
        }
    }

    fn before_rename(
        &mut self,
        call: &Call,
        to: &Target,
        flags: RenameFlags,
        maker: &mut CallMaker<'_>,
    ) {
        let from = &call.target;
        let may_lose = |watcher: &mut Self, end: &Target| {
            let path = watcher.relative(&end.path);
            let region = path.map(|path| watcher.saver.selector.region_around(path));
            region
                .is_some_and(|region| region.is_saved() || region.kind == RegionKind::LargeIgnored)
        };
        if !(may_lose(self, from) || may_lose(self, to)) || call.natural_error().is_some() {
            return;
        }

        self.before_move(from, to, maker);
        if flags.contains(RenameFlags::RENAME_EXCHANGE) {
            if self.relative(&from.path).is_none() && !to.is(SFlag::S_IFDIR) {
                self.save(to, Harm::Replaces, maker, None);
            } else {
                self.before_move(to, from, maker);
            }
            return;
        }

        // A plain rename replaces a directory only if it is empty.
        if !to.is(SFlag::S_IFDIR) && !self.is_git_committing_a_lock(from, to, maker) {
            self.save(to, Harm::Replaces, maker, None);
        }
        if from.has_other_names() {
            self.note_name(from, &to.path);
        }

        let mut origins = lock(&self.saver.origins);
        let is_earlier = self.relative(&from.path).is_some() && origins.is_earlier(&from.path);
        origins.note_moved(&from.path, &to.path, maker.process, is_earlier);
    }

    /// What is moved out of git's sight, or to where nothing is saved, is as good as deleted.
    fn before_move(&mut self, source: &Target, destination: &Target, maker: &mut CallMaker<'_>) {
        let Some(from) = self.relative(&source.path) else {
            return;
        };
        let Some(to) = self.relative(&destination.path) else {
            return self.save(source, Harm::Removes, maker, None);
        };
        // A program makes a file or a directory under a longer name, and then puts it in place.
        if last_name(from).contains_str(last_name(to))
            && lock(&self.saver.origins).was_made_by(&source.path, maker.process)
        {
            return;
        }

        let selector = &mut self.saver.selector;
        let (kind, region) = if source.is(SFlag::S_IFDIR) {
            (PathKind::Directory, selector.regions.of(to))
        } else {
            (PathKind::File, selector.region_around(to))
        };
        let stays_watched = region.is_saved();
        if !stays_watched || (selector.is_ignored(to, kind) && !selector.is_ignored(from, kind)) {
            let moving = Moving {
                from,
                to,
                stays_watched,
            };
            self.save(source, Harm::Removes, maker, Some(moving));
        }
    }

    /// Git, and any library for it, writes a file of a repository by renaming a lock over it.
    fn is_git_committing_a_lock(
        &mut self,
        from: &Target,
        to: &Target,
        maker: &mut CallMaker<'_>,
    ) -> bool {
        let Some(path) = self.relative(&to.path) else {
            return false;
        };
        if from.path != to.path.with_added_extension("lock") {
            return false;
        }
        // A bare repository cannot be told from other directories until it has been made.
        self.saver.selector.region_around(path).kind == RegionKind::GitDir
            || (maker.command)().taker == Taker::Git
    }

    fn save(
        &mut self,
        target: &Target,
        harm: Harm,
        maker: &mut CallMaker<'_>,
        moving: Option<Moving<'_>>,
    ) {
        let Some(path) = self.relative(&target.path) else {
            return;
        };
        if !target.exists() || target.is_nameless() || !self.saver.will_save(path) {
            return;
        }

        // The saver works on a name in a directory, which a descriptor does not give.
        let entry = if target.is_entry() {
            None
        } else {
            target.look_again().ignore("finding a descriptor's name")
        };
        let (dir, name) = entry.as_ref().unwrap_or(target).at();

        let destruction = Destruction {
            command: &(maker.command)(),
            harm,
            moving,
        };
        self.saver
            .save(WorktreePlace { dir, name, path }, destruction);
    }

    /// Notes that `file` has, or is about to get, the name `name`.
    fn note_name(&mut self, file: &Target, name: &Path) {
        if let Some(path) = self.relative(name)
            && self.saver.watches(path)
            && let Ok(stat) = file.stat()
        {
            self.links.note(stat, path);
        }
    }

    fn note_made(&self, new: &Target, maker: &CallMaker<'_>, is_private: bool) {
        if self.relative(&new.path).is_some() && !new.exists() {
            lock(&self.saver.origins).note_made(&new.path, maker.process, is_private);
        }
    }

    /// Drops what is known about the directories that `call` can make another kind of place.
    fn forget_what_changes(&mut self, call: &Call) {
        for end in [Some(&call.target), call.destination.as_ref()] {
            let Some(path) = end.and_then(|end| self.relative(&end.path)) else {
                continue;
            };
            let is_directory_call = match call.op {
                Op::Mkdir { .. } => !call.target.exists(),
                Op::Rename { .. } => call.target.is(SFlag::S_IFDIR),
                _ => false,
            };
            if is_directory_call {
                self.saver.selector.regions.forget_directory(path);
            }

            let is_deciding = DECIDING_NAMES.contains(&last_name(path)) || NAMES.is_marker(path);
            if is_deciding {
                self.saver.selector.regions.forget();
            }
        }
    }

    /// `path` from the worktree's root, if it is below that.
    fn relative<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        of_path(path)
            .strip_prefix(of_path(&self.saver.root))?
            .strip_prefix(b"/")
    }
}

/// Whether `op` makes a file or a directory as `mkstemp` and `mkdtemp` do.
fn is_made_private(op: &Op) -> bool {
    match op {
        Op::Open { flags, mode } => flags.contains(OFlag::O_EXCL) && mode & 0o777 == 0o600,
        Op::Mkdir { mode } => mode & 0o777 == 0o700,
        _ => false,
    }
}

/// What a call that changes a file in place does to its content.
pub fn harm_of(op: &Op) -> Option<Harm> {
    match op {
        Op::Open { flags, .. } => {
            let makes_a_new_file =
                flags.contains(OFlag::O_CREAT | OFlag::O_EXCL) || flags.contains(OFlag::O_TMPFILE);
            let writes_anywhere =
                flags.intersects(OFlag::O_ACCMODE) && !flags.contains(OFlag::O_APPEND);
            if makes_a_new_file {
                None
            } else if flags.contains(OFlag::O_TRUNC) {
                Some(Harm::Replaces)
            } else {
                writes_anywhere.then_some(Harm::MayOverwrite)
            }
        }
        Op::Truncate { .. } => Some(Harm::Replaces),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_does_harm_unless_it_appends_or_makes_a_new_file() {
        let harm = |flags| harm_of(&Op::Open { flags, mode: 0o644 });

        assert!(harm(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC) == Some(Harm::Replaces));
        assert!(harm(OFlag::O_RDWR) == Some(Harm::MayOverwrite));
        assert!(harm(OFlag::O_WRONLY | OFlag::O_APPEND).is_none());
        assert!(harm(OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL).is_none());
        assert!(harm(OFlag::O_RDONLY | OFlag::O_CREAT).is_none());
    }
}
