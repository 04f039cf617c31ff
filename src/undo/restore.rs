//! Putting a checkpoint's files back. It follows no link, runs nothing, and first saves whatever it replaces.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use gix::bstr::ByteSlice;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open, openat, renameat};
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, symlinkat, unlinkat};
use serde::{Deserialize, Serialize};

use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{Draft, IfPresent, open_regular, remove_tree};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::Checkout;
use crate::core::sys::fs::proc_path;
use crate::core::terms::RunId;
use crate::observers::checkpoint::blobs;
use crate::observers::checkpoint::manifest::{Checkpoint, Content, Entry, Line, Purpose};
use crate::observers::checkpoint::place::{DIRECTORY, Place, is};
use crate::observers::checkpoint::store::Store;
use crate::observers::checkpoint::writer::Writer;

const PIN: OFlag = DIRECTORY.union(OFlag::O_PATH);

/// What to put back.
#[derive(Deserialize, Serialize)]
pub struct Undo {
    /// The start of a checkpoint's id. The default is the newest that has not been undone.
    pub to: Option<String>,
    /// From the worktree's root. None stands for all.
    pub paths: Vec<Bytes>,
    pub is_dry_run: bool,
}

/// The JSON of `wtjail undo`.
#[derive(Default, Deserialize, Serialize)]
pub struct Undone {
    /// Whether there was anything to undo.
    pub undone: bool,
    pub dry_run: bool,
    pub id: Option<String>,
    pub cause: Option<String>,
    pub files: Vec<String>,
    /// The checkpoint of what was replaced, if anything was.
    pub replaced: Option<String>,
    /// Why each of the other files could not be put back.
    pub failures: Vec<String>,
}

impl Undo {
    /// `may_write` is asked about each absolute path.
    pub fn run(
        &self,
        store: &Store,
        checkout: &Checkout,
        run: Option<RunId>,
        may_write: &dyn Fn(&Path) -> bool,
    ) -> Result<Undone> {
        let mut undone = Undone {
            dry_run: self.is_dry_run,
            ..Undone::default()
        };
        let failed = || format!("cannot undo in {}", show(&checkout.root));
        let _turn = store.take_turn(&checkout.root).context(failed)?;
        let Some(Checkpoint {
            header, entries, ..
        }) = self.choose(store, &checkout.root)?
        else {
            return Ok(undone);
        };
        (undone.undone, undone.id, undone.cause) =
            (true, Some(header.id.clone()), Some(header.cause.clone()));
        let is_file = |entry: &&Entry| entry.content != Content::Directory;
        if self.is_dry_run {
            return Ok(Undone {
                files: entries
                    .iter()
                    .filter(is_file)
                    .map(|entry| entry.path.to_string())
                    .collect(),
                ..undone
            });
        }
        let mut restorer = Restorer {
            checkout,
            root: open(&checkout.root, PIN, Mode::empty()).context(failed)?,
            blobs: store.open(&checkout.root).context(failed)?,
            objects: None,
            draft: format!(".wtjail-undo-{}", header.id).into(),
            replaced: Writer::new(
                store,
                &checkout.root,
                run,
                format!("wtjail undo --to {}", header.id),
                Purpose::Undo,
            ),
            may_write,
        };
        // Directories come last, so that one which is read-only is so only once it has been filled.
        let (files, dirs): (Vec<_>, Vec<_>) = entries.iter().partition(is_file);
        for entry in files.iter().chain(&dirs) {
            match restorer.restore(entry).context(|| entry.path.to_string()) {
                Ok(()) => undone.files.extend(
                    Some(entry)
                        .filter(|entry| is_file(entry))
                        .map(|entry| entry.path.to_string()),
                ),
                Err(error) => undone.failures.push(error.message),
            }
        }
        // Those that failed count too, or a plain `undo` could never get past them. `--to` tries them again.
        store
            .append(
                &header,
                &Line::Undone(entries.iter().map(|entry| entry.path.clone()).collect()),
            )
            .context(failed)?;
        undone.replaced = restorer
            .replaced
            .is_written()
            .then(|| restorer.replaced.header.id.clone());
        Ok(undone)
    }

    /// The checkpoint, with only the entries that are wanted.
    fn choose(&self, store: &Store, root: &Path) -> Result<Option<Checkpoint>> {
        let mut checkpoints = store.list(root)?.checkpoints;
        match &self.to {
            None => checkpoints.retain(|checkpoint| checkpoint.header.purpose == Purpose::Loss),
            Some(id) => {
                checkpoints.retain(|checkpoint| checkpoint.header.id.starts_with(id));
                if checkpoints.len() != 1 {
                    let count = if checkpoints.is_empty() {
                        "no"
                    } else {
                        "more than one"
                    };
                    return Err(Error::usage(format!(
                        "{} has {count} checkpoint {id}",
                        show(root)
                    ))
                    .remedy("list them:  wtjail checkpoints"));
                }
            }
        }
        Ok(checkpoints.into_iter().find_map(|mut checkpoint| {
            let Checkpoint {
                entries, undone, ..
            } = &mut checkpoint;
            entries.retain(|entry| {
                let is_named = self.paths.is_empty()
                    || self
                        .paths
                        .iter()
                        .any(|path| entry.path.as_path().starts_with(path.as_path()));
                is_named && (self.to.is_some() || !undone.contains(&entry.path))
            });
            let has_files = checkpoint.files().next().is_some();
            has_files.then_some(checkpoint)
        }))
    }
}

struct Restorer<'a> {
    checkout: &'a Checkout,
    root: OwnedFd,
    blobs: File,
    objects: Option<gix::Repository>,
    /// The name of each file until it is whole. It is the same each time, so that one which a kill left is cleared.
    draft: OsString,
    replaced: Writer,
    may_write: &'a dyn Fn(&Path) -> bool,
}

impl Restorer<'_> {
    fn restore(&mut self, entry: &Entry) -> io::Result<()> {
        let names: Vec<_> = entry.path.split_str("/").collect();
        if names.iter().any(|name| matches!(*name, b"" | b"." | b"..")) || names[0] == b".git" {
            return Err(io::Error::other("it is not a path in the worktree"));
        }
        let (mut dir, mut length) = (self.root.try_clone()?, 0);
        for (index, name) in names.iter().enumerate() {
            length += name.len() + usize::from(index > 0);
            let place = Place {
                dir: dir.as_fd(),
                name: OsStr::from_bytes(name),
                path: &entry.path[..length],
            };
            if !(self.may_write)(&self.checkout.root.join(as_path(place.path))) {
                return Err(io::Error::other("it is not this worktree's to change"));
            }
            if index + 1 == names.len() {
                return self.put(place, entry);
            }
            dir = self.enter(place)?;
        }
        Ok(())
    }

    /// Opens a directory on the way, making it in place of whatever else has its name.
    fn enter(&mut self, place: Place<'_>) -> io::Result<OwnedFd> {
        match openat(place.dir, place.name, PIN, Mode::empty()) {
            Err(Errno::ENOENT) => {}
            Err(Errno::ENOTDIR | Errno::ELOOP) => {
                self.keep(place)?;
                unlinkat(place.dir, place.name, UnlinkatFlags::NoRemoveDir)?;
            }
            opened => return Ok(opened?),
        }
        mkdirat(place.dir, place.name, Mode::from_bits_truncate(0o777))?;
        Ok(openat(place.dir, place.name, PIN, Mode::empty())?)
    }

    fn put(&mut self, place: Place<'_>, entry: &Entry) -> io::Result<()> {
        let name = self.draft.clone();
        unlinkat(place.dir, name.as_os_str(), UnlinkatFlags::NoRemoveDir)
            .map_err(io::Error::from)
            .if_present()?;
        let mut draft = match &entry.content {
            Content::Directory => {
                let dir = self.enter(place)?;
                return Ok(crate::core::sys::fs::chmod(dir.as_fd(), entry.mode)?);
            }
            Content::Symlink(target) if place.link().is_ok_and(|now| now == *target) => {
                return Ok(());
            }
            Content::Symlink(target) => {
                self.make_room(place)?;
                symlinkat(target.as_path(), place.dir, name.as_os_str())?;
                return Ok(renameat(
                    place.dir,
                    name.as_os_str(),
                    place.dir,
                    place.name,
                )?);
            }
            _ => Draft::new(place.dir, name.clone(), 0o600, b"")?,
        };
        self.write_content(&entry.content, &mut draft.file)?;
        let hash_of = |place: Place<'_>| place.open().and_then(blobs::hash).ok();
        let is_alike = |now: nix::sys::stat::FileStat| {
            now.st_mode & 0o7777 == entry.mode
                && draft
                    .file
                    .metadata()
                    .is_ok_and(|new| new.len() == now.st_size.unsigned_abs())
        };
        if place.stat()?.is_some_and(is_alike)
            && hash_of(place).is_some_and(|now| {
                Some(now)
                    == hash_of(Place {
                        name: &name,
                        ..place
                    })
            })
        {
            return Ok(());
        }
        draft
            .file
            .set_permissions(Permissions::from_mode(entry.mode))?;
        self.make_room(place)?;
        draft.place(place.name)
    }

    /// Saves what has the name now. A rename replaces anything but a directory, so that is removed.
    fn make_room(&mut self, place: Place<'_>) -> io::Result<()> {
        self.keep(place)?;
        if place.stat()?.is_some_and(|now| is(&now, libc::S_IFDIR)) {
            remove_tree(&Path::new(&proc_path(place.dir)).join(place.name))?;
        }
        Ok(())
    }

    fn keep(&mut self, place: Place<'_>) -> io::Result<()> {
        let Some(stat) = place.stat()? else {
            return Ok(());
        };
        if !(self.may_write)(&self.checkout.root.join(as_path(place.path))) {
            return Err(io::Error::other(
                "what is in its place is not this worktree's to change",
            ));
        }
        if is(&stat, libc::S_IFDIR) {
            place.each_entry(|inner| self.keep(inner))?;
            return self.replaced.mention(Entry {
                path: place.path.into(),
                mode: stat.st_mode & 0o7777,
                content: Content::Directory,
            });
        }
        let saved = self.replaced.save(place, &stat);
        saved.map(drop).map_err(|error| {
            io::Error::other(format!("what is in its place cannot be saved: {error}"))
        })
    }

    fn write_content(&mut self, content: &Content, to: &mut File) -> io::Result<()> {
        let (id, size) = match content {
            Content::Stored(name) => {
                return io::copy(&mut blobs::open(&self.blobs, name)?, to).map(drop);
            }
            Content::Committed { id, size } => (
                id.parse::<gix::ObjectId>().map_err(io::Error::other)?,
                *size,
            ),
            Content::Symlink(_) | Content::Directory => return Ok(()),
        };
        let objects = match &mut self.objects {
            Some(objects) => objects,
            closed => closed.insert(self.checkout.repo.open().map_err(io::Error::other)?),
        };
        let blob = objects.find_blob(id).map_err(io::Error::other)?.take_data();
        // Its size tells whether git converted it on the way out. The two usual ways need no program.
        if blob.len() as u64 == size {
            return to.write_all(&blob);
        }
        let with_crlf = blob.replace("\r\n", "\n").replace("\n", "\r\n");
        if with_crlf.len() as u64 == size {
            return to.write_all(&with_crlf);
        }
        let pointed_at = blob
            .lines()
            .find_map(|line| line.strip_prefix(b"oid sha256:")?.to_str().ok());
        match pointed_at
            .filter(|hash| hash.len() == 64 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
        {
            Some(hash) => {
                let large = self
                    .checkout
                    .repo
                    .common
                    .join("lfs/objects")
                    .join(&hash[..2])
                    .join(&hash[2..4])
                    .join(hash);
                io::copy(&mut open_regular(&large)?, to).map(drop)
            }
            None => Err(io::Error::other(
                "it was committed and goes through a filter, so use git restore for it",
            )),
        }
    }
}
