//! Writing one entry of a checkpoint into the worktree.
//!
//! Each path is walked one name at a time from the root's descriptor, so no symlink is followed.
//! Nothing is replaced until it has been saved, and a file gets its name only once it is whole.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gix::bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};

use super::content::CommittedFiles;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{Draft, IfPresent, remove_tree};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Checkout;
use crate::core::sys::fs::{chmod, proc_path};
use crate::core::terms::RunId;
use crate::observers::checkpoint::{
    Blobs, Content, Harm, Purpose, SavedEntry, Store, WorktreePlace, Writer, is_directory,
    permissions_of,
};
use crate::report::Time;

/// Opens a directory, and not a link to one, without needing the right to read it.
const PIN_DIRECTORY: OFlag = OFlag::O_PATH
    .union(OFlag::O_DIRECTORY)
    .union(OFlag::O_NOFOLLOW)
    .union(OFlag::O_CLOEXEC);

pub struct Restorer<'a> {
    root_path: &'a Path,
    root: OwnedFd,
    blobs: Blobs,
    committed: CommittedFiles<'a>,
    /// The name that each file has until it is whole. It is the same on every try, so a draft that
    /// a kill left is cleared.
    draft_name: OsString,
    /// The checkpoint of what this undo replaces.
    replaced: Writer,
    may_write: &'a dyn Fn(&Path) -> bool,
}

impl<'a> Restorer<'a> {
    /// Gets ready to put back entries of the checkpoint `id`.
    pub fn new(
        store: &Store,
        checkout: &'a Checkout,
        id: &str,
        run: Option<RunId>,
        may_write: &'a dyn Fn(&Path) -> bool,
    ) -> Result<Self> {
        let root_path = &checkout.root;
        let failed = || format!("cannot undo in {}", show(root_path));
        let cause = format!("wtjail undo --to {id}");

        Ok(Self {
            root_path,
            root: open(root_path, PIN_DIRECTORY, Mode::empty()).context(failed)?,
            blobs: store.open(root_path).context(failed)?,
            committed: CommittedFiles::of(&checkout.repo),
            draft_name: format!(".wtjail-undo-{id}").into(),
            replaced: Writer::new(store, root_path, run, cause, Purpose::Undo),
            may_write,
        })
    }

    /// The checkpoint of what has been replaced, if anything has. It is offered at this `time`.
    pub fn offer_replaced(mut self, time: Time) -> Option<String> {
        let marked = self.replaced.mark_offered(time);
        marked.ignore("keeping a checkpoint from being pruned");

        let id = self.replaced.id();
        self.replaced.is_written().then(|| id.to_owned())
    }

    pub fn restore(&mut self, entry: &SavedEntry) -> io::Result<()> {
        let path = &entry.path[..];
        if !is_in_worktree(path) {
            return Err(io::Error::other("it is not a path in the worktree"));
        }

        let mut dir = self.root.try_clone()?;
        let mut start = 0;
        for slash in path.find_iter("/") {
            let parent = self.writable_place(&dir, &path[..slash], start)?;
            dir = self.enter(parent)?;
            start = slash + 1;
        }

        let place = self.writable_place(&dir, path, start)?;
        self.put(place, entry)
    }

    /// The place of `path`, whose last name begins at `start` and is an entry of `dir`.
    fn writable_place<'p>(
        &self,
        dir: &'p OwnedFd,
        path: &'p [u8],
        start: usize,
    ) -> io::Result<WorktreePlace<'p>> {
        if !self.may_write(path) {
            return Err(io::Error::other("it is not this worktree's to change"));
        }
        Ok(WorktreePlace {
            dir: dir.as_fd(),
            name: OsStr::from_bytes(&path[start..]),
            path,
        })
    }

    fn may_write(&self, path: &[u8]) -> bool {
        (self.may_write)(&self.root_path.join(as_path(path)))
    }

    /// Opens the directory at `place`, first making it in place of whatever else has its name.
    fn enter(&mut self, place: WorktreePlace<'_>) -> io::Result<OwnedFd> {
        match openat(place.dir, place.name, PIN_DIRECTORY, Mode::empty()) {
            Ok(dir) => return Ok(dir),
            Err(Errno::ENOENT) => {}
            Err(Errno::ENOTDIR | Errno::ELOOP) => {
                self.save_replaced(place)?;
                unlinkat(place.dir, place.name, UnlinkatFlags::NoRemoveDir)?;
            }
            Err(errno) => return Err(errno.into()),
        }

        mkdirat(place.dir, place.name, Mode::from_bits_truncate(0o777))?;
        Ok(openat(place.dir, place.name, PIN_DIRECTORY, Mode::empty())?)
    }

    fn put(&mut self, place: WorktreePlace<'_>, entry: &SavedEntry) -> io::Result<()> {
        let cleared = unlinkat(place.dir, &*self.draft_name, UnlinkatFlags::NoRemoveDir);
        cleared.map_err(io::Error::from).if_present()?;

        match &entry.content {
            Content::Directory => {
                let dir = self.enter(place)?;
                Ok(chmod(dir.as_fd(), entry.mode)?)
            }
            Content::Symlink(target) => self.put_symlink(place, target),
            Content::Stored(name) => self.put_file(place, entry.mode, |restorer, file| {
                io::copy(&mut restorer.blobs.open(name)?, file)?;
                Ok(())
            }),
            Content::Committed { id, size, form } => {
                self.put_file(place, entry.mode, |restorer, file| {
                    restorer.committed.write(id, *size, *form, file)
                })
            }
        }
    }

    fn put_symlink(&mut self, place: WorktreePlace<'_>, target: &Bytes) -> io::Result<()> {
        if place.is_link_to(target) {
            return Ok(());
        }

        self.make_room(place)?;
        symlinkat(target.as_path(), place.dir, &*self.draft_name)?;
        renameat(place.dir, &*self.draft_name, place.dir, place.name)?;
        Ok(())
    }

    /// Puts a file at `place`, with the content that `fill` writes.
    fn put_file(
        &mut self,
        place: WorktreePlace<'_>,
        mode: u32,
        fill: impl FnOnce(&mut Self, &mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut draft = Draft::new(place.dir, self.draft_name.clone(), 0o600, b"")?;
        fill(self, &mut draft.file)?;
        if self.is_already_there(place, mode, &draft.file)? {
            return Ok(());
        }

        draft.file.set_permissions(Permissions::from_mode(mode))?;
        self.make_room(place)?;
        draft.place(place.name)
    }

    /// Whether `place` has `mode` and the content of `draft`. A file that cannot be compared counts
    /// as different, so it is saved before it is replaced.
    fn is_already_there(
        &self,
        place: WorktreePlace<'_>,
        mode: u32,
        draft: &File,
    ) -> io::Result<bool> {
        let Some(stat) = place.stat()? else {
            return Ok(false);
        };
        if permissions_of(&stat) != mode || draft.metadata()?.len() != stat.st_size.unsigned_abs() {
            return Ok(false);
        }

        let Ok(present_hash) = place.hash() else {
            return Ok(false);
        };
        let draft_place = WorktreePlace {
            name: &self.draft_name,
            ..place
        };
        Ok(draft_place.hash().is_ok_and(|hash| hash == present_hash))
    }

    /// Saves what is at `place`. A rename replaces anything but a directory, so that is removed.
    fn make_room(&mut self, place: WorktreePlace<'_>) -> io::Result<()> {
        self.save_replaced(place)?;

        if place.stat()?.is_some_and(|stat| is_directory(&stat)) {
            let through_descriptor = Path::new(&proc_path(place.dir)).join(place.name);
            remove_tree(&through_descriptor)?;
        }
        Ok(())
    }

    /// Saves what is at `place`, with all that is in it, whether or not git holds or ignores it.
    fn save_replaced(&mut self, place: WorktreePlace<'_>) -> io::Result<()> {
        let Some(stat) = place.stat()? else {
            return Ok(());
        };
        if !self.may_write(place.path) {
            let why = "what is in its place is not this worktree's to change";
            return Err(io::Error::other(why));
        }

        if is_directory(&stat) {
            place.each_entry(|entry| self.save_replaced(entry))?;
            let entry = SavedEntry::new(place.path, permissions_of(&stat), Content::Directory);
            return self.replaced.mention(entry);
        }

        if let Err(error) = self.replaced.save(place, &stat, Harm::Removes) {
            let why = format!("what is in its place cannot be saved: {error}");
            return Err(io::Error::other(why));
        }
        Ok(())
    }
}

/// Whether `path` is relative, has no `.` or `..`, and is not in the worktree's `.git`.
fn is_in_worktree(path: &[u8]) -> bool {
    let is_plain = |name: &[u8]| !matches!(name, b"" | b"." | b"..");
    let first_name = path.split_str("/").next();
    path.split_str("/").all(is_plain) && first_name != Some(b".git")
}
