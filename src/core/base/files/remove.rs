//! Removing a tree that a jail made, however deep it is and whatever its modes are.
//!
//! The walk goes by descriptors and checks each step back up, so it never leaves the tree.

use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::sys::stat::{Mode, fstat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use super::read::{IfPresent, is_absent};
use crate::core::sys::fs::{FileId, chmod};

/// Removes a file or a whole tree, read-only directories too, and never follows a link.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if is_absent(&error) => return Ok(()),
        Ok(found) if !found.is_dir() => return fs::remove_file(path),
        _ => {}
    }
    if fs::remove_dir(path).is_ok() {
        return Ok(());
    }

    empty_directory(path)?;
    fs::remove_dir(path)
}

/// A directory on the way down, whose files have been removed.
struct EnteredDir {
    id: FileId,
    /// Its name in its parent.
    name: OsString,
    subdirectories_left: Vec<OsString>,
}

/// Holds one directory open at a time and does not recurse, so no tree is too deep for it.
fn empty_directory(top: &Path) -> io::Result<()> {
    let (first, mut here) = enter(AT_FDCWD, top.as_os_str())?;
    let mut stack = vec![first];

    while let Some(mut current) = stack.pop() {
        if let Some(name) = current.subdirectories_left.pop() {
            stack.push(current);
            if let Some((entered, dir)) = enter(here.as_fd(), &name).if_present()? {
                stack.push(entered);
                here = dir;
            }
        } else if let Some(parent) = stack.last() {
            here = openat(&here, "..", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
            if FileId::at(&here, Path::new(""))? != parent.id {
                return Err(io::Error::other("a directory in it was moved meanwhile"));
            }
            let removed = unlinkat(&here, current.name.as_os_str(), UnlinkatFlags::RemoveDir);
            removed.map_err(io::Error::from).if_present()?;
        }
    }
    Ok(())
}

/// Opens the directory `name`, and removes everything in it that is not a directory.
fn enter(parent: BorrowedFd<'_>, name: &OsStr) -> io::Result<(EnteredDir, OwnedFd)> {
    let flags = OFlag::O_DIRECTORY | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC;
    let dir = openat(parent, name, flags | OFlag::O_PATH, Mode::empty())?;
    if fstat(&dir)?.st_mode & 0o700 != 0o700 {
        // This fails on another user's directory, which may be open to us all the same.
        let _ = chmod(dir.as_fd(), 0o700);
    }

    let listing = Dir::openat(&dir, ".", flags, Mode::empty())?;
    let entries = listing.into_iter().collect::<nix::Result<Vec<_>>>()?;
    let mut subdirectories_left = Vec::new();
    for entry in &entries {
        let child = OsStr::from_bytes(entry.file_name().to_bytes());
        if child == "." || child == ".." {
            continue;
        }
        match unlinkat(&dir, child, UnlinkatFlags::NoRemoveDir) {
            Ok(()) | Err(Errno::ENOENT) => {}
            Err(Errno::EISDIR) => subdirectories_left.push(child.to_owned()),
            Err(errno) => return Err(errno.into()),
        }
    }

    let entered = EnteredDir {
        id: FileId::at(&dir, Path::new(""))?,
        name: name.to_owned(),
        subdirectories_left,
    };
    Ok((entered, dir))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn a_read_only_tree_goes_and_what_it_links_to_stays() {
        let dir = tempfile::tempdir().unwrap();
        let tree = dir.path().join("tree");
        fs::create_dir_all(tree.join("a/b")).unwrap();
        fs::create_dir_all(tree.join("c")).unwrap();
        fs::write(dir.path().join("outside"), "").unwrap();
        symlink(dir.path(), tree.join("a/b/link")).unwrap();
        fs::set_permissions(tree.join("a"), fs::Permissions::from_mode(0o500)).unwrap();

        remove_tree(&tree).unwrap();

        assert!(!tree.exists());
        assert!(dir.path().join("outside").exists());
    }
}
