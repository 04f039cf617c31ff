//! Small questions about a path, where a failure to look must not pass for an answer.

use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};

use crate::core::base::files::{IfPresent, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};

/// Whether `path` leads to a file. It follows symlinks.
pub(super) fn exists(path: &Path) -> Result<bool> {
    path.try_exists()
        .context(|| format!("cannot read {}", show(path)))
}

/// Whether the directory `dir` has a file with one of these names.
pub(super) fn has_any(dir: &Path, names: &[&str]) -> Result<bool> {
    for name in names {
        if exists(&dir.join(name))? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What is at `path`, without following a symlink there.
pub(super) fn metadata_at(path: &Path) -> Result<Option<Metadata>> {
    path.symlink_metadata()
        .if_present()
        .context(|| format!("cannot read {}", show(path)))
}

/// Whether the absolute `path` is known to lead through no symlink.
pub(super) fn has_no_symlinks(path: &Path) -> bool {
    resolve(path).is_ok_and(|resolved| resolved == path)
}

/// `written` without its `.` parts, if it is below a checkout's root and outside its repository.
pub(super) fn inside_checkout(written: &Path) -> Option<PathBuf> {
    let mut path = PathBuf::new();
    for part in written.components() {
        match part {
            Component::CurDir => {}
            Component::Normal(name) if name != ".git" && name != ".jj" => path.push(name),
            _ => return None,
        }
    }
    (!path.as_os_str().is_empty()).then_some(path)
}

/// Whether anything but an empty directory is at `path`. A directory that cannot be listed counts.
pub(super) fn has_content(path: &Path) -> bool {
    match std::fs::read_dir(path) {
        Ok(mut entries) => entries.next().is_some(),
        Err(_) => path.symlink_metadata().is_ok(),
    }
}
