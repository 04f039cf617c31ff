//! Resolving paths that need not exist.
//!
//! An answer holds only until something renames a part of the path. The broker therefore resolves
//! a jail's calls by descriptors instead, in `core::call`.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use crate::core::base::bytes::of_path;

/// The kernel's own limit on symlinks in one lookup.
pub const MAX_LINKS: usize = 40;

/// `path` with its `.` and `..` taken out, by its text alone.
pub fn without_dots(path: impl Into<PathBuf>) -> PathBuf {
    let path = path.into();
    // Nearly every path of a trapped call is plain already.
    let mut names = of_path(&path).split(|&byte| byte == b'/').skip(1);
    if path.is_absolute() && names.all(|name| !matches!(name, b"" | b"." | b"..")) {
        return path;
    }

    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}

/// Where a write to the absolute `path` would land. Dangling symlinks are followed too.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_noting_links(path, |_| ())
}

/// Resolves `path` as `resolve` does, and calls `note` with each symlink on the way.
pub fn resolve_noting_links(path: &Path, mut note: impl FnMut(&Path)) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::from("/");
    let mut pending = path.to_owned();
    let mut links = 0;

    while let Some(rest) = walk_to_link(&mut resolved, &pending)? {
        if links == MAX_LINKS {
            return Err(io::Error::from_raw_os_error(libc::ELOOP));
        }
        links += 1;
        note(&resolved);
        resolved.pop();
        pending = rest;
    }
    Ok(resolved)
}

/// Adds the components of `pending` to `resolved` until that names a symlink. If it does, returns
/// what is left to resolve: the link's target, and then the components after the link.
fn walk_to_link(resolved: &mut PathBuf, pending: &Path) -> io::Result<Option<PathBuf>> {
    let mut components = pending.components();
    while let Some(component) = components.next() {
        match component {
            Component::RootDir => *resolved = PathBuf::from("/"),
            Component::ParentDir => {
                resolved.pop();
            }
            Component::CurDir | Component::Prefix(_) => {}
            Component::Normal(name) => {
                resolved.push(name);
                match fs::read_link(&resolved) {
                    Ok(target) => return Ok(Some(target.join(components.as_path()))),
                    // The name has a NUL in it, so the kernel was never asked.
                    Err(error) if error.raw_os_error().is_none() => return Err(error),
                    // It is no link, or is missing, or is out of reach for a write as well.
                    Err(_) => {}
                }
            }
        }
    }
    Ok(None)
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

        for (path, expected) in [
            ("link/../new", "a/new"),
            ("missing/../link/f", "a/b/f"),
            ("dangling", "nowhere/x"),
        ] {
            assert_eq!(resolve(&top.join(path)).unwrap(), top.join(expected));
        }

        let error = resolve(&top.join("loop")).unwrap_err();
        assert_eq!(error.raw_os_error(), Some(libc::ELOOP));
    }
}
