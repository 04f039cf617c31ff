//! What would be lost with a workspace: all that is neither ignored nor shown to be held elsewhere.

use std::fmt;
use std::path::{Path, PathBuf};

use gix::ObjectId;

use super::history::{self, Unheld};
use super::workspaces::Workspaces;
use crate::core::base::files::entries;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::{Checkout, CheckoutKind, Repo};
use crate::status::{Uncommitted, inventory};

/// Every path is absolute.
pub enum Loss {
    /// A file or a symlink that differs from the commit, or a whole directory that git does not look into.
    File(PathBuf),
    /// A version of a file that only the index has.
    Staged { path: PathBuf, blob: ObjectId },
    /// The fact that a committed file was deleted.
    Deletion(PathBuf),
    /// The fact that a committed file ends early, as a killed checkout leaves it.
    Truncation(PathBuf),
    /// A commit, a tag or a stash that only `git_dir` holds.
    History { git_dir: PathBuf, unheld: Unheld },
    /// The state of a stopped rebase, merge or `git am`, with the changes that it put aside.
    Operation(PathBuf),
    /// Something could not be checked, and so may hold any amount of work.
    Unknown(Error),
}

impl Loss {
    /// Whether a checkout that was killed part of the way explains it.
    pub fn is_missing_content(&self) -> bool {
        matches!(self, Self::Deletion(_) | Self::Truncation(_))
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) | Self::Truncation(path) => {
                write!(out, "{} has uncommitted work", show(path))
            }
            Self::Staged { path, blob } => write!(
                out,
                "{} has uncommitted work in the index, as {blob}",
                show(path)
            ),
            Self::Deletion(path) => write!(out, "the deletion of {} is uncommitted", show(path)),
            Self::History {
                git_dir,
                unheld: Unheld { name, id },
            } => {
                write!(
                    out,
                    "no branch or tag elsewhere is known to hold {id}, which is {name} in {}",
                    show(git_dir)
                )
            }
            Self::Operation(path) => {
                write!(
                    out,
                    "a rebase or merge has stopped, and may keep uncommitted work in {}",
                    show(path)
                )
            }
            Self::Unknown(error) => out.write_str(&error.message),
        }
    }
}

impl Workspaces {
    /// All that would be lost with the directory `path`, its admin dir, and those of the worktrees inside it.
    pub(super) fn losses(&self, path: &Path) -> Result<Vec<Loss>> {
        let mut audit = Audit {
            repo: &self.repo,
            found: Vec::new(),
        };
        let own = self.admin_of(path)?;
        let inside = self
            .repo
            .worktrees()?
            .into_iter()
            .filter(|worktree| worktree.root.starts_with(path));
        let inside = inside.filter(|worktree| Some(&worktree.admin) != own.as_ref());
        let mut worktrees = vec![(path.to_owned(), own.clone())];
        worktrees.extend(inside.map(|worktree| (worktree.root, Some(worktree.admin))));
        for (root, admin) in worktrees {
            audit.step(|audit| match self.checkout_at(&root) {
                Some(checkout) => audit.checkout(&checkout),
                None => audit.remains(&root, admin.as_deref()),
            });
            if let Some(admin) = &admin {
                audit.step(|audit| audit.admin(admin));
            }
        }
        Ok(audit.found)
    }
}

struct Audit<'a> {
    repo: &'a Repo,
    found: Vec<Loss>,
}

impl Audit<'_> {
    /// A step that fails is a loss of unknown size, and the others still go on.
    fn step(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if let Err(error) = step(self) {
            self.found.push(Loss::Unknown(error));
        }
    }

    fn checkout(&mut self, checkout: &Checkout) -> Result<()> {
        let found = inventory(checkout)?;
        for (path, what) in found.uncommitted {
            let path = checkout.root.join(path.as_path());
            self.found.push(match what {
                Uncommitted::File => Loss::File(path),
                Uncommitted::Staged(blob) => Loss::Staged { path, blob },
                Uncommitted::Deletion => Loss::Deletion(path),
                Uncommitted::Truncation => Loss::Truncation(path),
            });
        }
        found
            .submodules
            .iter()
            .for_each(|root| self.step(|audit| audit.submodule(root)));
        Ok(())
    }

    /// A worktree that is no valid checkout. Where its files are gone, its index may still be there.
    fn remains(&mut self, root: &Path, admin: Option<&Path>) -> Result<()> {
        if !root.is_symlink() && (root.is_file() || !entries(root)?.is_empty()) {
            return Err(Error::repository(format!(
                "{} is damaged, so its files cannot be checked for uncommitted work (wtjail restore keeps them)",
                show(root)
            )));
        }
        let Some(admin) = admin.filter(|admin| admin.join("index").symlink_metadata().is_ok())
        else {
            return Ok(());
        };
        let kind = CheckoutKind::Linked {
            admin: admin.to_owned(),
        };
        self.checkout(&Checkout {
            repo: self.repo.clone(),
            root: root.to_owned(),
            kind,
        })
    }

    fn submodule(&mut self, root: &Path) -> Result<()> {
        match crate::discover::checkout_at(root)? {
            // Git shows nothing that lies in a submodule which is not checked out.
            None => self
                .found
                .extend(entries(root)?.iter().map(|entry| Loss::File(entry.path()))),
            // Each worktree of this repository has its own turn.
            Some(inner) if inner.repo.common == self.repo.common && inner.admin().is_some() => {}
            Some(inner) if inner.kind == CheckoutKind::Main => {
                self.checkout(&inner)?;
                // One that lies in an admin dir is checked with that, whether or not it is checked out.
                if !inner
                    .repo
                    .common
                    .starts_with(self.repo.common.join("worktrees"))
                {
                    self.repository(&inner.repo.common, None)?;
                    self.modules(&inner.repo.common, None)?;
                }
            }
            Some(_) => self.found.push(Loss::File(root.to_owned())),
        }
        Ok(())
    }

    fn admin(&mut self, admin: &Path) -> Result<()> {
        self.history(admin, history::of_worktree(self.repo, admin)?)?;
        self.modules(admin, Some(&self.repo.common))
    }

    /// The repositories of all submodules, at any depth. `twin` is the main checkout's counterpart of `git_dir`.
    fn modules(&mut self, git_dir: &Path, twin: Option<&Path>) -> Result<()> {
        let mut pending = vec![PathBuf::from("modules")];
        while let Some(relative) = pending.pop() {
            let dir = git_dir.join(&relative);
            let (dirs, files): (Vec<_>, Vec<_>) = entries(&dir)?
                .into_iter()
                .partition(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            // A submodule's name can have slashes, and the directories that those make hold no files.
            if files.is_empty() {
                pending.extend(dirs.iter().map(|entry| relative.join(entry.file_name())));
            } else {
                self.step(|audit| {
                    audit.repository(&dir, twin.map(|twin| twin.join(&relative)).as_deref())
                });
                pending.push(relative.join("modules"));
            }
        }
        Ok(())
    }

    /// A whole repository that goes with the workspace.
    fn repository(&mut self, git_dir: &Path, twin: Option<&Path>) -> Result<()> {
        if !entries(&git_dir.join("worktrees"))?.is_empty() {
            return Err(Error::repository(format!(
                "{} has worktrees of its own",
                show(git_dir)
            )));
        }
        self.history(git_dir, history::of_repository(git_dir, twin)?)
    }

    fn history(&mut self, git_dir: &Path, unheld: Vec<Unheld>) -> Result<()> {
        for state in ["rebase-merge", "rebase-apply", "MERGE_HEAD"].map(|name| git_dir.join(name)) {
            if state
                .try_exists()
                .context(|| format!("cannot read {}", show(&state)))?
            {
                self.found.push(Loss::Operation(state));
            }
        }
        self.found
            .extend(unheld.into_iter().map(|unheld| Loss::History {
                git_dir: git_dir.to_owned(),
                unheld,
            }));
        Ok(())
    }
}
