//! Finding the file that a name leads to, as the caller would.
//!
//! The kernel follows no symlink on the broker's behalf. Each one is read here, so the path that is
//! judged and the directory that is pinned are always the same place.

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, open, openat, openat2, readlinkat};
use nix::sys::stat::{Mode, SFlag, fstat};
use nix::sys::statfs::{PROC_SUPER_MAGIC, fstatfs};

use super::caller::Caller;
use super::decode::CallerPath;
use super::op::{Call, Op};
use super::target::{DELETED, PIN, Target};
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::{MAX_LINKS, without_dots};
use crate::core::sys::fs::{proc_path, while_mapped};

const PIN_DIR: OFlag = PIN.union(OFlag::O_DIRECTORY);

impl Call<CallerPath> {
    pub(super) fn resolve(self, caller: &Caller<'_>) -> Result<Call, Errno> {
        let target = resolve(&self.target, &self.op, caller)?;
        let destination = match &self.destination {
            Some(name) => Some(resolve(name, &self.op, caller)?),
            None => None,
        };
        Ok(Call {
            target,
            op: self.op,
            destination,
        })
    }
}

impl CallerPath {
    /// The resolved path, in the usual case that no symlink is on the way. Nothing is pinned, so it
    /// is good only for a call that is passed.
    pub(in crate::core) fn plain_path(&self, caller: &Caller<'_>) -> Option<PathBuf> {
        let whole = self.whole_path(caller)?;
        // Programs that walk a tree open one name at a time, and follow none.
        let is_one_name = self.path.as_ref().is_some_and(|path| !path.contains(&b'/'));
        let is_plain = (is_one_name && !self.follow)
            || matches!(pin_without_links(&whole, PIN), Ok(_) | Err(Errno::ENOENT));
        is_plain.then(|| without_dots(whole))
    }

    /// The same, if the file is there.
    pub(in crate::core) fn plain_path_of_existing(&self, caller: &Caller<'_>) -> Option<PathBuf> {
        let whole = self.whole_path(caller)?;
        pin_without_links(&whole, PIN).ok()?;
        Some(without_dots(whole))
    }

    fn whole_path(&self, caller: &Caller<'_>) -> Option<PathBuf> {
        let path = self.path.as_ref().filter(|_| self.limits == 0)?;
        let mut whole = start_of(self.from, path, caller)?;
        whole.push(as_path(path));
        Some(whole)
    }
}

/// The directory that `path` starts from, if it has a name.
fn start_of(from: i32, path: &[u8], caller: &Caller<'_>) -> Option<PathBuf> {
    if path.starts_with(b"/") {
        return Some("/".into());
    }
    let dir = caller.name_of(from).ok()?;
    (dir.is_absolute() && !is_deleted(&dir)).then_some(dir)
}

fn pin_without_links(path: &Path, flags: OFlag) -> Result<OwnedFd, Errno> {
    let how = OpenHow::new().flags(flags);
    openat2(
        AT_FDCWD,
        path,
        how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS),
    )
}

fn resolve(name: &CallerPath, op: &Op, caller: &Caller<'_>) -> Result<Target, Errno> {
    let Some(path) = &name.path else {
        let mut target = named(caller.pin(name.from)?, caller)?;
        target.descriptor = Some(name.from);
        return Ok(target);
    };
    if name.limits != 0
        && let Some(target) = within_limits(name, path, caller)?
    {
        return Ok(target);
    }

    // A slash at the end follows a symlink, except in a call that is about the name itself.
    let ends_in_slash = path.ends_with(b"/");
    let follow = name.follow || (ends_in_slash && !op.changes_a_name());

    let mut target = match without_links(name.from, path, caller)? {
        Some(target) if !(follow && target.is(SFlag::S_IFLNK)) => target,
        _ => walk(name.from, path, follow, caller)?,
    };
    target.ends_in_slash |= ends_in_slash;
    Ok(target)
}

/// Lets the kernel try the lookup under the caller's `RESOLVE_*` flags, and fails as that would.
///
/// It returns a target only for a path that has a root of its own, which no other lookup here would
/// understand.
fn within_limits(
    name: &CallerPath,
    path: &[u8],
    caller: &Caller<'_>,
) -> Result<Option<Target>, Errno> {
    let has_own_root = name.limits & libc::RESOLVE_IN_ROOT != 0;
    let is_absolute = path.starts_with(b"/") && !has_own_root;
    let start = caller.pin(if is_absolute {
        libc::AT_FDCWD
    } else {
        name.from
    })?;
    let pin = |path: &[u8], flags| {
        let how = OpenHow::new()
            .flags(flags)
            .resolve(ResolveFlag::from_bits_retain(name.limits));
        openat2(&start, as_path(path), how)
    };

    match pin(
        path,
        if name.follow {
            PIN
        } else {
            PIN | OFlag::O_NOFOLLOW
        },
    ) {
        Ok(_) | Err(Errno::ENOENT) if !has_own_root => Ok(None),
        Ok(file) => named(file, caller).map(Some),
        Err(Errno::ENOENT) => {
            let last_start = path
                .iter()
                .rposition(|&byte| byte == b'/')
                .map_or(0, |slash| slash + 1);
            let (parents, last) = path.split_at(last_start);
            let dir = pin(&[parents, b"."].concat(), PIN_DIR)?;
            let resolved = path_of(&dir, caller)?.join(as_path(last));

            // What has the name is a dangling symlink, which is left to the kernel and so to
            // Landlock.
            let target = Target::in_dir(dir, resolved);
            if target.exists() {
                Err(Errno::EAGAIN)
            } else {
                Ok(Some(target))
            }
        }
        Err(errno) => Err(errno),
    }
}

/// The usual case, in one lookup: with no symlink on the way, the path can be worked out from its
/// text.
///
/// Returns `None` for any other case, which `walk` then takes.
fn without_links(from: i32, path: &[u8], caller: &Caller<'_>) -> Result<Option<Target>, Errno> {
    let (parents, last) = match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (&path[..0], path),
    };
    if matches!(last, b"" | b"." | b"..") {
        return Ok(None);
    }

    let is_absolute = path.starts_with(b"/");
    let Some(mut dir) = start_of(from, path, caller) else {
        return Ok(None);
    };
    if !parents.is_empty() {
        dir.push(as_path(parents));
    }

    let pin = match pin_without_links(&dir, PIN_DIR) {
        Ok(pin) => pin,
        // Search paths are full of missing directories. A relative path may only have had its start
        // renamed.
        Err(Errno::ENOENT) if is_absolute => return Err(Errno::ENOENT),
        Err(_) => return Ok(None),
    };

    let mut resolved = without_dots(dir);
    resolved.push(as_path(last));
    Ok(Some(Target::in_dir(pin, resolved)))
}

/// Takes one component at a time, for paths with symlinks, `/proc/self`, or a directory that has no
/// name.
fn walk(from: i32, path: &[u8], follow: bool, caller: &Caller<'_>) -> Result<Target, Errno> {
    let root = || open("/", PIN_DIR, Mode::empty());
    let mut dir = if path.starts_with(b"/") {
        root()?
    } else {
        caller.pin(from)?
    };
    let mut pending = components(path);
    let mut ends_in_slash = false;
    let mut links = 0;
    let mut through_links = Vec::new();

    while let Some(name) = pending.pop() {
        let name = OsStr::from_bytes(&name);
        let is_last = pending.is_empty();
        let link = match readlinkat(&dir, name) {
            Ok(link) if follow || !is_last => link.into_vec(),
            _ if is_last && name != "." && name != ".." => {
                let mut target = entry_in(dir, name, caller)?;
                target.ends_in_slash = ends_in_slash;
                target.through_links = through_links;
                return Ok(target);
            }
            _ => {
                dir = openat(&dir, name, PIN_DIR | OFlag::O_NOFOLLOW, Mode::empty())?;
                continue;
            }
        };

        links += 1;
        if links > MAX_LINKS {
            return Err(Errno::ELOOP);
        }

        let is_in_proc = fstatfs(&dir)?.filesystem_type() == PROC_SUPER_MAGIC;
        if is_in_proc && (name == "self" || name == "thread-self") {
            // The link's text names the broker, and the caller means itself.
            pending.push(caller.thread.to_string().into_bytes());
        } else if is_in_proc && (link.starts_with(b"/") || link.contains(&b':')) {
            // A magic link leads to an open file, whatever its text says.
            dir = openat(
                &dir,
                name,
                if is_last { PIN } else { PIN_DIR },
                Mode::empty(),
            )?;
        } else {
            let mut named = path_of(&dir, caller)?.join(name);
            named.extend(pending.iter().rev().map(|part| as_path(part)));
            through_links.push(without_dots(&named));

            if link.starts_with(b"/") {
                dir = root()?;
            }
            ends_in_slash |= is_last && link.ends_with(b"/");
            pending.extend(components(&link));
        }
    }
    named(dir, caller)
}

/// The components of `path`, last first.
fn components(path: &[u8]) -> Vec<Vec<u8>> {
    let names = path
        .rsplit(|&byte| byte == b'/')
        .filter(|name| !name.is_empty());
    names.map(<[u8]>::to_vec).collect()
}

fn entry_in(dir: OwnedFd, name: &OsStr, caller: &Caller<'_>) -> Result<Target, Errno> {
    let path = path_of(&dir, caller)?;
    if is_deleted(&path) && fstat(&dir)?.st_nlink == 0 {
        return Err(Errno::ENOENT);
    }
    Ok(Target::in_dir(dir, path.join(name)))
}

fn is_deleted(name: &Path) -> bool {
    of_path(name).ends_with(DELETED)
}

/// A pinned file, with the name that the kernel has for it.
fn named(file: OwnedFd, caller: &Caller<'_>) -> Result<Target, Errno> {
    let path = path_of(&file, caller)?;
    Ok(Target::pinned(file, path))
}

/// The kernel names nothing deeper than `PATH_MAX`. Such a file is given as `...` in an ancestor,
/// which is enough to tell where it lies.
fn path_of(file: &OwnedFd, caller: &Caller<'_>) -> Result<PathBuf, Errno> {
    let mut ancestor: Option<OwnedFd> = None;
    loop {
        let current = ancestor.as_ref().unwrap_or(file);
        match caller.proc.name_of(current.as_fd()) {
            Err(Errno::ENAMETOOLONG) => match openat(current, "..", PIN_DIR, Mode::empty()) {
                Ok(parent) => ancestor = Some(parent),
                Err(_) => return start_of_long_path(file).ok_or(Errno::ENAMETOOLONG),
            },
            Ok(path) if ancestor.is_some() => return Ok(path.join("...")),
            result => return result,
        }
    }
}

/// A regular file has no `..`. The list of mappings is the one place where the kernel gives its
/// name, however long that is.
fn start_of_long_path(file: &OwnedFd) -> Option<PathBuf> {
    if fstat(file).ok()?.st_mode & libc::S_IFMT != libc::S_IFREG {
        return None;
    }
    let readable = File::open(proc_path(file.as_fd())).ok()?;
    let (address, maps) = while_mapped(readable.as_fd(), |address| {
        (address, std::fs::read("/proc/self/maps"))
    })
    .ok()?;
    let maps = maps.ok()?;

    let line_start = format!("{address:08x}-");
    let mut lines = maps.split(|&byte| byte == b'\n');
    let line = lines.find(|line| line.starts_with(line_start.as_bytes()))?;
    let name = &line[line.iter().position(|&byte| byte == b'/')?..];
    let name = name.get(..libc::PATH_MAX as usize - 8)?;

    // In that list, a line break cannot be told from the escape that stands for one.
    if name.contains(&b'\\') {
        return None;
    }
    Some(as_path(name).with_file_name("..."))
}
