//! `symlinks` and `copy`: paths of the meta-root that a workspace needs and that git does not bring.

use std::os::unix::fs::symlink;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::hide;
use super::workspaces::Workspaces;
use crate::core::base::bytes::as_path;
use crate::core::base::files::{IfPresent, is_absent, remove_tree, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::Checkout;
use crate::policy::config::WorkspaceSettings;
use crate::status::is_ignored;

pub struct Entry {
    /// Relative, and without `..`.
    path: PathBuf,
    method: Method,
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Symlink,
    Copy,
}

impl Entry {
    fn describe(&self) -> String {
        format!(
            "workspace.{} `{}`",
            if self.method == Method::Copy {
                "copy"
            } else {
                "symlinks"
            },
            show(&self.path)
        )
    }
}

pub fn entries(settings: &WorkspaceSettings) -> Result<Vec<Entry>> {
    let mut entries: Vec<Entry> = Vec::new();
    for (list, method) in [
        (&settings.symlinks, Method::Symlink),
        (&settings.copy, Method::Copy),
    ] {
        for written in list.iter().flatten() {
            let is_legible = !written.trim().is_empty() && !written.contains(['\0', '\n']);
            let Some(path) = inside_checkout(Path::new(written)).filter(|_| is_legible) else {
                return Err(Error::config(format!(
                    "{} is not a path inside the workspace",
                    Entry {
                        path: written.into(),
                        method
                    }
                    .describe()
                ))
                .remedy("write it from the root of the checkout, without `..` or `.git`"));
            };
            let entry = Entry { path, method };
            let clashes = |other: &&Entry| {
                other.method != method
                    && (other.path.starts_with(&entry.path) || entry.path.starts_with(&other.path))
            };
            if let Some(other) = entries.iter().find(clashes) {
                return Err(Error::config(format!(
                    "{} overlaps {}",
                    entry.describe(),
                    other.describe()
                ))
                .remedy("a path is either shared or copied"));
            }
            entries.push(entry);
        }
    }
    entries.sort_by(|one, other| one.path.cmp(&other.path));
    entries.dedup_by(|inner, outer| inner.path.starts_with(&outer.path));
    Ok(entries)
}

impl Workspaces {
    /// Adds what is missing, and replaces nothing.
    pub(super) fn share(&self, checkout: &Checkout, entries: &[Entry]) -> Result<()> {
        let mut shared = Vec::new();
        let hooks = self.generated_hooks(checkout, entries);
        for entry in entries.iter().chain(&hooks) {
            let (source, target) = (
                self.repo.main_checkout().join(&entry.path),
                checkout.root.join(&entry.path),
            );
            let failed = || format!("cannot apply {}", entry.describe());
            let dir = resolve(target.parent().unwrap_or(&target)).context(failed)?;
            let Ok(inside) = dir.strip_prefix(&checkout.root) else {
                return Err(Error::config(format!(
                    "{} leads out of the workspace, to {}",
                    entry.describe(),
                    show(&dir)
                )));
            };
            let relative = inside.join(entry.path.file_name().unwrap_or_default());
            let target = checkout.root.join(&relative);
            let real = match source.canonicalize() {
                Ok(real) => real,
                Err(error) => {
                    let cause = if is_absent(&error) {
                        format!("there is no {}", show(&source))
                    } else {
                        format!("{}: {error}", show(&source))
                    };
                    self.note(format!("{} is left out: {cause}", entry.describe()));
                    continue;
                }
            };
            if checkout.root.starts_with(&real) {
                return Err(Error::config(format!(
                    "{} holds the workspace itself",
                    entry.describe()
                )));
            }
            fs::create_dir_all(&dir).context(failed)?;
            match (
                entry.method,
                target.symlink_metadata().if_present().context(failed)?,
            ) {
                (Method::Copy, _) => self
                    .with_progress(&format!("copying {}", show(&entry.path)), || {
                        copy(&real, &target)
                    })
                    .context(failed)?,
                (Method::Symlink, None) => symlink(&source, &target).context(failed)?,
                (Method::Symlink, Some(_))
                    if target.read_link().is_ok_and(|link| link == source) => {}
                (Method::Symlink, Some(_)) => {
                    self.note(format!(
                        "{} is left out: the workspace has its own",
                        entry.describe()
                    ));
                    continue;
                }
            }
            shared.push(relative);
        }
        shared.retain(|path| {
            hooks
                .as_ref()
                .is_none_or(|hooks| *path != hooks.path || !ignores_hooks(checkout, path))
        });
        hide::add(self, checkout, &shared)
    }

    /// A relative `core.hooksPath` that git does not bring, such as husky's. Without it, commits would skip the hooks.
    fn generated_hooks(&self, checkout: &Checkout, entries: &[Entry]) -> Option<Entry> {
        let repo = self.repo.open().ignore("reading core.hooksPath")?;
        let written = repo.config_snapshot().string("core.hooksPath")?.to_vec();
        let path = inside_checkout(as_path(&written))?;
        let main = crate::discover::checkout_at(self.repo.main_checkout())
            .ignore("opening the main checkout")??;
        let is_direct =
            |root: &Path| resolve(&root.join(&path)).is_ok_and(|real| real == root.join(&path));
        let is_listed = entries
            .iter()
            .any(|entry| entry.path.starts_with(&path) || path.starts_with(&entry.path));
        let is_wanted = main.root.join(&path).is_dir()
            && is_direct(&main.root)
            && is_direct(&checkout.root)
            && !is_listed
            && ignores_hooks(&main, &path);
        is_wanted.then_some(Entry {
            path,
            method: Method::Copy,
        })
    }
}

/// It asks about a file in `dir`, since husky's directory is ignored from within.
fn ignores_hooks(checkout: &Checkout, dir: &Path) -> bool {
    is_ignored(checkout, &dir.join("pre-commit")).ignore("reading the ignore rules") == Some(true)
}

/// `written` without its `.` parts, if it names something below a checkout's root and outside its repository.
fn inside_checkout(written: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = written
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let is_plain = |part: &Component<'_>| matches!(part, Component::Normal(name) if *name != ".git" && *name != ".jj");
    (!parts.is_empty() && parts.iter().all(is_plain)).then(|| parts.iter().collect())
}

/// `fs::copy` goes through `copy_file_range`, which makes a reflink where the file system can.
fn copy(source: &Path, target: &Path) -> io::Result<()> {
    let mut pending = vec![(source.to_owned(), target.to_owned())];
    let mut made = Vec::new();
    while let Some((from, to)) = pending.pop() {
        let (found, existing) = (
            from.symlink_metadata()?,
            to.symlink_metadata().if_present()?,
        );
        if found.is_dir() && existing.as_ref().is_none_or(fs::Metadata::is_dir) {
            if existing.is_none() {
                fs::create_dir(&to)?;
                made.push((to.clone(), found));
            }
            for entry in fs::read_dir(&from)? {
                pending.push(entry.map(|entry| (entry.path(), to.join(entry.file_name())))?);
            }
        } else if existing.is_none() && found.is_symlink() {
            // A link within the tree has to lead within the copy, or it would not be private.
            let link = from.read_link()?;
            symlink(
                link.strip_prefix(source)
                    .map_or(link.clone(), |inside| target.join(inside)),
                &to,
            )?;
        } else if existing.is_none() && found.is_file() {
            fs::copy(&from, &to).inspect_err(|_| {
                remove_tree(&to).ignore("removing half a copy");
            })?;
            // Build tools go by these times.
            fs::File::open(&to)
                .and_then(|file| file.set_modified(found.modified()?))
                .ignore("keeping a copy's time");
        }
    }
    made.into_iter()
        .rev()
        .try_for_each(|(dir, found)| fs::set_permissions(dir, found.permissions()))
}
