//! `symlinks = ["../NAME"]`: a dependency that lies beside the main checkout.
//!
//! One link beside the workspaces serves them all, so that `../NAME` leads to it from each.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};

use super::notes::Notes;
use crate::core::base::files::entries;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Repo;
use crate::policy::config::WorkspaceSettings;

/// NAME, if `written` is `../NAME`.
pub(super) fn name_in(written: &str) -> Option<&OsStr> {
    let mut parts = Path::new(written)
        .components()
        .filter(|part| *part != Component::CurDir);
    match (parts.next(), parts.next(), parts.next()) {
        (Some(Component::ParentDir), Some(Component::Normal(name)), None) => Some(name),
        _ => None,
    }
}

/// Makes the links that the worktree at `root` lacks. It replaces nothing.
pub(super) fn link(
    repo: &Repo,
    settings: &WorkspaceSettings,
    root: &Path,
    notes: Notes,
) -> Result<()> {
    for written in settings.symlinks.iter().flatten() {
        let Some(name) = name_in(written) else {
            continue;
        };
        let source = source_of(repo, name);
        let link = root.with_file_name(name);
        let left_out =
            |why: String| notes.print(format!("workspace.symlinks `{written}` is left out: {why}"));

        let Ok(real) = source.canonicalize() else {
            left_out(format!("there is no {}", show(&source)));
            continue;
        };
        let made = match symlink(&source, &link) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        };
        made.context(|| format!("cannot make {}", show(&link)))?;
        if link.canonicalize().ok() != Some(real) {
            left_out(format!("{} is something else", show(&link)));
        }
    }
    Ok(())
}

/// Whether `path` is a link that `link` makes.
pub(super) fn is_link(repo: &Repo, path: &Path) -> bool {
    let target = path.read_link().ok();
    path.file_name()
        .is_some_and(|name| target == Some(source_of(repo, name)))
}

/// Removes the links in `dir`, if nothing else is left there.
pub(super) fn unlink_if_unused(repo: &Repo, dir: &Path) {
    let Some(listed) = entries(dir).ignore("listing the project's directory") else {
        return;
    };
    let paths: Vec<_> = listed.iter().map(fs::DirEntry::path).collect();
    if paths.iter().all(|path| is_link(repo, path)) {
        for path in paths {
            fs::remove_file(path).ignore("removing a link beside the workspaces");
        }
    }
}

fn source_of(repo: &Repo, name: &OsStr) -> PathBuf {
    repo.main_checkout().with_file_name(name)
}
