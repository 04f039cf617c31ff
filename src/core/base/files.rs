//! Careful file access for everything that wtjail reads and writes on its own behalf.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat, renameat};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::sys::fs::FileId;

/// The kernel's own limit on symlinks in one lookup.
pub const MAX_LINKS: usize = 40;

/// Reads all of `source`, and refuses it at once when it is longer than `limit` bytes.
pub fn read_at_most(source: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    read_expecting(source, 32 << 10, limit)
}

fn read_expecting(source: impl Read, likely: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    content.try_reserve_exact(likely.min(limit) as usize + 1)?;
    source
        .take(limit.saturating_add(1))
        .read_to_end(&mut content)?;
    if content.len() as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over the limit of {} MiB", limit >> 20),
        ));
    }
    Ok(content)
}

/// Opens a regular file for reading. A FIFO that a jail left in its place must not hang wtjail.
pub fn open_regular(path: &Path) -> io::Result<File> {
    open_with_length(path).map(|(file, _)| file)
}

fn open_with_length(path: &Path) -> io::Result<(File, u64)> {
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)?;
    let found = file.metadata()?;
    match (found.is_file(), found.is_dir()) {
        (true, _) => Ok((file, found.len())),
        (_, true) => Err(io::Error::from_raw_os_error(libc::EISDIR)),
        _ => Err(io::Error::other("it is not a regular file")),
    }
}

/// The content of a regular file, or `None` when there is no file of that name.
pub fn read_if_present(path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
    match open_with_length(path) {
        Ok((file, length)) => read_expecting(file, length, limit).map(Some),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

/// For removing or reading what may well not be there.
pub trait IfPresent<T> {
    fn if_present(self) -> io::Result<Option<T>>;
}

impl<T> IfPresent<T> for io::Result<T> {
    fn if_present(self) -> io::Result<Option<T>> {
        match self {
            Err(error) if is_absent(&error) => Ok(None),
            result => result.map(Some),
        }
    }
}

/// A name part that no other call, in this process or another, will come up with.
pub fn unique_name() -> String {
    use std::hash::{BuildHasher, RandomState};
    static CALLS: AtomicU64 = AtomicU64::new(0);
    format!(
        "{:010x}",
        RandomState::new().hash_one((std::process::id(), CALLS.fetch_add(1, Ordering::Relaxed)))
            >> 24
    )
}

/// A short name that stands for `content`, the same in every release.
pub fn digest(content: &[u8]) -> String {
    let id = gix::objs::compute_hash(gix::hash::Kind::Sha256, gix::objs::Kind::Blob, content);
    id.map(|id| id.to_hex_with_len(16).to_string())
        .unwrap_or_default()
}

pub fn is_draft_name(name: &OsStr) -> bool {
    name.to_str()
        .is_some_and(|name| name.starts_with(".wtjail-") && name.ends_with(".lock"))
}

/// A new file under a temporary name, which either takes another name whole or is removed.
pub struct Draft<D: AsFd> {
    dir: D,
    name: OsString,
    pub file: File,
    placed: bool,
}

impl<D: AsFd> Draft<D> {
    /// The name ends in `.lock`, so git passes over it wherever it is.
    pub fn fresh_name() -> OsString {
        format!(".wtjail-{}.lock", unique_name()).into()
    }

    pub fn new(dir: D, name: OsString, mode: u32, content: &[u8]) -> io::Result<Self> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        let file = File::from(openat(
            &dir,
            name.as_os_str(),
            flags,
            Mode::S_IRUSR | Mode::S_IWUSR,
        )?);
        let mut draft = Self {
            dir,
            name,
            file,
            placed: false,
        };
        draft.file.write_all(content)?;
        // Some file systems have no modes to set.
        let _ = draft.file.set_permissions(fs::Permissions::from_mode(mode));
        Ok(draft)
    }

    pub fn place(mut self, name: &OsStr) -> io::Result<()> {
        renameat(&self.dir, self.name.as_os_str(), &self.dir, name)?;
        self.placed = true;
        Ok(())
    }
}

impl<D: AsFd> Drop for Draft<D> {
    fn drop(&mut self) {
        if !self.placed {
            let _ = unlinkat(&self.dir, self.name.as_os_str(), UnlinkatFlags::NoRemoveDir);
        }
    }
}

/// Replaces `path` so that a reader sees the old content or the new, never a part.
pub fn write_atomically(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::Error::from_raw_os_error(libc::EISDIR));
    };
    Draft::new(File::open(dir)?, Draft::<File>::fresh_name(), mode, content)?.place(name)
}

/// The same for a file of the user's, which keeps its mode and its owner. A new one gets `mode`.
pub fn replace_keeping_owner(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    write_atomically(
        path,
        old.as_ref().map_or(mode, |old| old.mode() & 0o777),
        content,
    )?;
    old.map(|old| chown(path, Some(old.uid()), Some(old.gid())).ignore("keeping a file's owner"));
    Ok(())
}

/// A file that has no name, and is kept in memory.
pub fn memory_file(name: &str) -> nix::Result<File> {
    memfd_create(name, MFdFlags::MFD_CLOEXEC).map(File::from)
}

/// What is in a directory. There is nothing where there is no directory.
pub fn entries(dir: &Path) -> Result<Vec<fs::DirEntry>> {
    let failed = || format!("cannot list {}", show(dir));
    fs::read_dir(dir)
        .if_present()
        .context(failed)?
        .into_iter()
        .flatten()
        .map(|entry| entry.context(failed))
        .collect()
}

/// `path` with its `.` and `..` taken out, by its text alone.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// Removes a file or a whole tree, read-only directories too, and never follows a link.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if is_absent(&error) => return Ok(()),
        Ok(found) if !found.is_dir() => return fs::remove_file(path),
        _ => {}
    }
    fs::remove_dir(path).or_else(|_| empty_directory(path).and_then(|()| fs::remove_dir(path)))
}

/// It holds one directory open at a time and does not recurse, so no tree is too deep for it.
fn empty_directory(top: &Path) -> io::Result<()> {
    /// A directory on the way down: its identity, its name in the one above, and its subdirectories that are left.
    struct Level(FileId, OsString, Vec<OsString>);
    let enter = |above: BorrowedFd<'_>, name: &OsStr| {
        let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
        let pin = openat(above, name, flags | OFlag::O_PATH, Mode::empty())?;
        if fstat(&pin)?.st_mode & 0o700 != 0o700 {
            // It may be another user's, and open to us all the same.
            let _ = crate::core::sys::fs::chmod(pin.as_fd(), 0o700);
        }
        let entries = Dir::openat(&pin, ".", flags, Mode::empty())?
            .into_iter()
            .collect::<nix::Result<Vec<_>>>()?;
        let mut subdirectories = Vec::new();
        for name in entries
            .iter()
            .map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()))
        {
            match unlinkat(&pin, name, UnlinkatFlags::NoRemoveDir) {
                _ if name == "." || name == ".." => {}
                Err(Errno::EISDIR) => subdirectories.push(name.to_owned()),
                Ok(()) | Err(Errno::ENOENT) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok((
            Level(
                FileId::at(&pin, "".as_ref())?,
                name.to_owned(),
                subdirectories,
            ),
            pin,
        ))
    };
    let (first, mut here) = enter(AT_FDCWD, top.as_os_str())?;
    let mut levels = vec![first];
    while let Some(Level(_, name, subdirectories)) = levels.last_mut() {
        if let Some(next) = subdirectories.pop() {
            if let Some((level, dir)) = enter(here.as_fd(), &next)
                .map_err(io::Error::from)
                .if_present()?
            {
                levels.push(level);
                here = dir;
            }
            continue;
        }
        let emptied = std::mem::take(name);
        levels.pop();
        let Some(Level(above, ..)) = levels.last() else {
            break;
        };
        here = openat(&here, "..", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
        if FileId::at(&here, "".as_ref())? != *above {
            return Err(io::Error::other("a directory in it was moved meanwhile"));
        }
        unlinkat(&here, emptied.as_os_str(), UnlinkatFlags::RemoveDir)
            .map_err(io::Error::from)
            .if_present()?;
    }
    Ok(())
}

/// Where a write to the absolute `path` would land: symlinks resolved, dangling ones too. It need not exist.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_noting_links(path, |_| ())
}

/// The same, calling `note` with each symlink on the way.
pub fn resolve_noting_links(path: &Path, mut note: impl FnMut(&Path)) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::from("/");
    let mut pending = path.to_owned();
    let mut links = 0;
    'restart: loop {
        let mut components = pending.components();
        while let Some(component) = components.next() {
            match component {
                Component::RootDir => resolved = PathBuf::from("/"),
                Component::ParentDir => drop(resolved.pop()),
                Component::CurDir | Component::Prefix(_) => {}
                Component::Normal(name) => {
                    resolved.push(name);
                    match fs::read_link(&resolved) {
                        Ok(_) if links == MAX_LINKS => {
                            return Err(io::Error::from_raw_os_error(libc::ELOOP));
                        }
                        Ok(target) => {
                            links += 1;
                            note(&resolved);
                            resolved.pop();
                            pending = target.join(components.as_path());
                            continue 'restart;
                        }
                        Err(error) if error.raw_os_error().is_none() => return Err(error),
                        Err(_) => {}
                    }
                }
            }
        }
        return Ok(resolved);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn resolving_follows_links_before_dots_and_through_missing_parts() {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        fs::create_dir_all(top.join("a/b")).unwrap();
        symlink("a/b", top.join("link")).unwrap();
        symlink(top.join("nowhere/x"), top.join("dangling")).unwrap();
        symlink("loop", top.join("loop")).unwrap();

        assert_eq!(
            resolve(&top.join("link/../new")).unwrap(),
            top.join("a/new")
        );
        assert_eq!(
            resolve(&top.join("missing/../link/f")).unwrap(),
            top.join("a/b/f")
        );
        assert_eq!(
            resolve(&top.join("dangling")).unwrap(),
            top.join("nowhere/x")
        );
        assert_eq!(
            resolve(&top.join("loop")).unwrap_err().raw_os_error(),
            Some(libc::ELOOP)
        );
    }
}
