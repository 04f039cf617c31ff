//! The settings `symlinks` and `copy`: paths of the main checkout that a workspace needs, and that
//! git does not bring.
//!
//! The workspace's own files may be symlinks, so each target is resolved before it is written.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use super::beside;
use super::copy::Copier;
use super::notes::Notes;
use super::probe::{has_no_symlinks, inside_checkout};
use crate::core::base::bytes::as_path;
use crate::core::base::files::{IfPresent, is_absent, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Checkout, Repo};
use crate::discover;
use crate::policy::config::WorkspaceSettings;
use crate::status::is_ignored;

/// One entry of `symlinks` or `copy`.
pub(super) struct SharedPath {
    /// It is relative to a checkout's root, and has no `..`.
    path: PathBuf,
    method: ShareMethod,
}

#[derive(Clone, Copy, PartialEq)]
enum ShareMethod {
    Symlink,
    Copy,
}

/// What to do about an entry of `copy` that the workspace has already.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Copies {
    /// Add what it lacks, as after a copy that was killed.
    Complete,
    Leave,
}

impl SharedPath {
    fn parse(written: &str, method: ShareMethod) -> Result<Self> {
        let is_legible = !written.trim().is_empty() && !written.contains(['\0', '\n']);
        if is_legible && let Some(path) = inside_checkout(Path::new(written)) {
            return Ok(Self { path, method });
        }

        let invalid = Self {
            path: written.into(),
            method,
        };
        let message = format!("{invalid} is not a path inside the workspace");
        let remedy = "write it from the root of the checkout, without `..` or `.git`; \
                      only `symlinks` takes ../NAME";
        Err(Error::config(message).remedy(remedy))
    }

    fn overlaps(&self, path: &Path) -> bool {
        self.path.starts_with(path) || path.starts_with(&self.path)
    }
}

/// Names the entry as a message about the config does.
impl fmt::Display for SharedPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = match self.method {
            ShareMethod::Symlink => "symlinks",
            ShareMethod::Copy => "copy",
        };
        write!(out, "workspace.{key} `{}`", show(&self.path))
    }
}

/// The checked entries of both settings, without those that lie inside another or beside the
/// checkout.
pub(super) fn shared_paths(settings: &WorkspaceSettings) -> Result<Vec<SharedPath>> {
    let lists = [
        (&settings.symlinks, ShareMethod::Symlink),
        (&settings.copy, ShareMethod::Copy),
    ];

    let mut entries: Vec<SharedPath> = Vec::new();
    for (list, method) in lists {
        for written in list.iter().flatten() {
            if method == ShareMethod::Symlink && beside::name_in(written).is_some() {
                continue;
            }
            let entry = SharedPath::parse(written, method)?;
            let clash = entries
                .iter()
                .find(|other| other.method != method && other.overlaps(&entry.path));
            if let Some(other) = clash {
                let error = Error::config(format!("{entry} overlaps {other}"));
                return Err(error.remedy("a path is either shared or copied"));
            }
            entries.push(entry);
        }
    }

    entries.sort_by(|one, other| one.path.cmp(&other.path));
    entries.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));
    Ok(entries)
}

/// Links or copies `entries` into `checkout`, and returns the paths to hide from its status. It
/// replaces nothing.
pub(super) fn share(
    repo: &Repo,
    checkout: &Checkout,
    entries: &[SharedPath],
    copies: Copies,
    copier: &mut Copier,
    notes: Notes,
) -> Result<Vec<PathBuf>> {
    let hooks = generated_hooks(repo, checkout, entries);

    let mut to_hide = Vec::new();
    for entry in entries.iter().chain(&hooks) {
        if let Some(relative) = share_one(repo, &checkout.root, entry, copies, copier, notes)? {
            to_hide.push(relative);
        }
    }

    if let Some(hooks) = hooks {
        to_hide.retain(|path| *path != hooks.path || !ignores_hooks(checkout, path));
    }
    Ok(to_hide)
}

/// Returns where the entry now is, relative to `root`, or `None` if it was left out.
fn share_one(
    repo: &Repo,
    root: &Path,
    entry: &SharedPath,
    copies: Copies,
    copier: &mut Copier,
    notes: Notes,
) -> Result<Option<PathBuf>> {
    let failed = || format!("cannot apply {entry}");
    let unresolved = root.join(&entry.path);
    let dir = resolve(unresolved.parent().unwrap_or(&unresolved)).context(failed)?;
    let Ok(relative_dir) = dir.strip_prefix(root) else {
        let message = format!("{entry} leads out of the workspace, to {}", show(&dir));
        return Err(Error::config(message));
    };
    let relative = relative_dir.join(entry.path.file_name().unwrap_or_default());
    let target = root.join(&relative);

    let source = repo.main_checkout().join(&entry.path);
    let real_source = match source.canonicalize() {
        Ok(real) => real,
        Err(error) if is_absent(&error) => {
            notes.print(format!(
                "{entry} is left out: there is no {}",
                show(&source)
            ));
            return Ok(None);
        }
        Err(error) => {
            notes.print(format!("{entry} is left out: {}: {error}", show(&source)));
            return Ok(None);
        }
    };
    if root.starts_with(&real_source) {
        return Err(Error::config(format!("{entry} holds the workspace itself")));
    }

    fs::create_dir_all(&dir).context(failed)?;
    let existing = target.symlink_metadata().if_present().context(failed)?;
    if entry.method == ShareMethod::Copy {
        if existing.is_some() && copies == Copies::Leave {
            return Ok(Some(relative));
        }
        let label = format!("copying {}", show(&entry.path));
        let copied = notes.with_progress(&label, || copier.copy_tree(&real_source, &target));
        copied.context(failed)?;
    } else if existing.is_none() {
        symlink(&source, &target).context(failed)?;
    } else if !target.read_link().is_ok_and(|link| link == source) {
        notes.print(format!("{entry} is left out: the workspace has its own"));
        return Ok(None);
    }
    Ok(Some(relative))
}

/// An entry that copies a relative `core.hooksPath` which git does not bring, such as husky's.
///
/// Without that directory, commits in the workspace would skip the hooks.
fn generated_hooks(repo: &Repo, checkout: &Checkout, entries: &[SharedPath]) -> Option<SharedPath> {
    // A repository that cannot be opened fails the set-up, which comes next.
    let opened = repo.open().ignore("reading core.hooksPath")?;
    let written = opened.config_snapshot().string("core.hooksPath")?.to_vec();
    let path = inside_checkout(as_path(&written))?;

    let main = discover::checkout_at(repo.main_checkout());
    let Some(Some(main)) = main.ignore("opening the main checkout") else {
        return None;
    };
    let in_main = main.root.join(&path);

    let is_wanted = in_main.is_dir()
        && has_no_symlinks(&in_main)
        && has_no_symlinks(&checkout.root.join(&path))
        && !entries.iter().any(|entry| entry.overlaps(&path))
        && ignores_hooks(&main, &path);
    is_wanted.then_some(SharedPath {
        path,
        method: ShareMethod::Copy,
    })
}

/// It asks about a file in `dir`, since husky's directory is ignored from within.
fn ignores_hooks(checkout: &Checkout, dir: &Path) -> bool {
    let is_ignored = is_ignored(checkout, &dir.join("pre-commit"));
    is_ignored.ignore("reading the ignore rules") == Some(true)
}
