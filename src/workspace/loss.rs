//! What would be lost with a workspace: all that is neither ignored nor shown to be held elsewhere.
//!
//! It relies on `status` for the files and on `history` for the commits. A part that cannot be
//! checked is reported as a loss.

use std::fmt;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use nix::sys::stat::lstat;

use super::history::{self, Tip};
use super::probe;
use super::worktrees::{admin_of, valid_checkout, worktrees_under};
use crate::core::base::files::entries;
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::repo::{Checkout, CheckoutKind, Repo};
use crate::discover;
use crate::status::{FileStanding, Holdings, Uncommitted, inventory};
use crate::wording::shell_word;

/// One thing that would be lost. Every path is absolute.
pub(super) enum Loss {
    /// A file or symlink that differs from the commit, or a directory that git does not look into.
    File(PathBuf),
    /// A version of a file that only the index has.
    Staged {
        path: PathBuf,
        blob: ObjectId,
        /// The repository that has the blob.
        git_dir: PathBuf,
    },
    /// The fact that a committed file was deleted.
    Deletion(PathBuf),
    /// The fact that a committed file ends early, as a killed checkout leaves it.
    Truncation(PathBuf),
    /// A commit, a tag or a stash that only `git_dir` holds.
    History { git_dir: PathBuf, tip: Tip },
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

    /// The command that gives a submodule's commit to the main checkout's copy of that submodule.
    /// What has landed may need it there.
    pub fn rescue(&self, repo: &Repo) -> Option<String> {
        let Self::History { git_dir, tip } = self else {
            return None;
        };
        let mut in_admin = git_dir
            .strip_prefix(repo.common.join("worktrees"))
            .ok()?
            .iter();
        in_admin.next();
        let copy = repo.common.join(in_admin.as_path());
        if !in_admin.as_path().starts_with("modules") || !copy.is_dir() {
            return None;
        }

        let [copy, source] = [&copy, git_dir].map(|dir| shell_word(&show(dir)));
        let (id, short) = (tip.id, tip.id.to_hex_with_len(7));
        Some(format!(
            "git --git-dir {copy} fetch {source} {id}:refs/heads/kept-{short}"
        ))
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) | Self::Truncation(path) => {
                write!(out, "{} has uncommitted work", show(path))
            }
            Self::Staged { path, blob, .. } => {
                let path = show(path);
                write!(out, "{path} has uncommitted work in the index, as {blob}")
            }
            Self::Deletion(path) => write!(out, "the deletion of {} is uncommitted", show(path)),
            Self::History { git_dir, tip } => write!(
                out,
                "no branch or tag elsewhere is known to hold {}, which is {} in {}",
                tip.id,
                tip.name,
                show(git_dir)
            ),
            Self::Operation(path) => write!(
                out,
                "a merge, a rebase or the like has stopped, and may keep uncommitted work in {}",
                show(path)
            ),
            Self::Unknown(error) => out.write_str(&error.message),
        }
    }
}

/// All that would be lost with the directory `path`, its admin dir, and the worktrees inside it.
pub(super) fn losses(repo: &Repo, path: &Path) -> Result<Vec<Loss>> {
    let own_admin = admin_of(repo, path)?;
    let inside = worktrees_under(repo, path)?;

    let mut audit = Audit {
        repo,
        found: Vec::new(),
    };
    audit.worktree(path, own_admin.as_deref());
    for worktree in inside {
        if Some(&worktree.admin) != own_admin.as_ref() {
            audit.worktree(&worktree.root, Some(&worktree.admin));
        }
    }
    // A stopped merge explains the files that differ, so it is named first.
    audit
        .found
        .sort_by_key(|loss| !matches!(loss, Loss::Operation(_)));
    Ok(audit.found)
}

/// Collects losses. Each method checks the kind of thing that it is named after.
struct Audit<'a> {
    repo: &'a Repo,
    found: Vec<Loss>,
}

impl Audit<'_> {
    /// A check that failed is a loss of unknown size. The other checks still go on.
    fn note_failure(&mut self, checked: Result<()>) {
        if let Err(error) = checked {
            self.found.push(Loss::Unknown(error));
        }
    }

    fn worktree(&mut self, root: &Path, admin: Option<&Path>) {
        let checked = match valid_checkout(self.repo, root) {
            Some(checkout) => self.checkout(&checkout),
            None => self.damaged_worktree(root, admin),
        };
        self.note_failure(checked);

        if let Some(admin) = admin {
            let checked = self.admin_dir(admin);
            self.note_failure(checked);
        }
    }

    fn checkout(&mut self, checkout: &Checkout) -> Result<()> {
        let inventory = inventory(checkout)?;
        let mut holdings = None;
        for (relative, uncommitted) in inventory.uncommitted {
            let path = checkout.root.join(relative.as_path());
            // Comparing it would take its filter. A removal saves such a file for undo.
            if uncommitted == Uncommitted::File
                && let Ok(stat) = lstat(&path)
                && let Ok(holdings) = holdings.get_or_insert_with(|| Holdings::of(checkout))
                && holdings.is_staged_as_committed(&relative, &stat)
                && holdings.standing(&relative, &stat) == FileStanding::Converted
            {
                continue;
            }

            self.found.push(match uncommitted {
                Uncommitted::File => Loss::File(path),
                Uncommitted::Staged(blob) => Loss::Staged {
                    path,
                    blob,
                    git_dir: checkout.repo.common.clone(),
                },
                Uncommitted::Deletion => Loss::Deletion(path),
                Uncommitted::Truncation => Loss::Truncation(path),
            });
        }

        for root in &inventory.submodules {
            let checked = self.submodule(root);
            self.note_failure(checked);
        }
        Ok(())
    }

    /// Even if all the files of a damaged worktree are gone, its index may still hold work.
    fn damaged_worktree(&mut self, root: &Path, admin: Option<&Path>) -> Result<()> {
        if !root.is_symlink() && (root.is_file() || !entries(root)?.is_empty()) {
            return Err(Error::repository(format!(
                "{} is damaged, so its files cannot be checked for uncommitted work \
                 (wtjail restore keeps them)",
                show(root)
            )));
        }

        let Some(admin) = admin else {
            return Ok(());
        };
        if probe::metadata_at(&admin.join("index"))?.is_none() {
            return Ok(());
        }
        self.checkout(&Checkout {
            repo: self.repo.clone(),
            root: root.to_owned(),
            kind: CheckoutKind::Linked {
                admin: admin.to_owned(),
            },
        })
    }

    fn submodule(&mut self, root: &Path) -> Result<()> {
        let Some(inner) = discover::checkout_at(root)? else {
            // Git shows nothing that lies in a submodule which is not checked out.
            for entry in entries(root)? {
                self.found.push(Loss::File(entry.path()));
            }
            return Ok(());
        };

        // A worktree of this repository is checked by `losses` itself.
        if inner.repo.common == self.repo.common && inner.admin().is_some() {
            return Ok(());
        }
        if inner.kind != CheckoutKind::Main {
            self.found.push(Loss::File(root.to_owned()));
            return Ok(());
        }
        self.checkout(&inner)?;

        // A git dir that lies in an admin dir is checked together with that admin dir.
        let git_dir = &inner.repo.common;
        if git_dir.starts_with(self.repo.common.join("worktrees")) {
            return Ok(());
        }
        self.repository(git_dir, None)?;
        self.submodule_repositories(git_dir, None)
    }

    fn admin_dir(&mut self, admin: &Path) -> Result<()> {
        let tips = history::only_in_worktree(self.repo, admin)?;
        self.history(admin, tips)?;
        self.submodule_repositories(admin, Some(&self.repo.common))
    }

    /// Checks the repositories below `git_dir/modules`, at any depth.
    ///
    /// `twin` is the main checkout's counterpart of `git_dir`.
    fn submodule_repositories(&mut self, git_dir: &Path, twin: Option<&Path>) -> Result<()> {
        let mut pending = vec![PathBuf::from("modules")];
        while let Some(relative) = pending.pop() {
            let dir = git_dir.join(&relative);
            let children = entries(&dir)?;

            // A submodule's name can have slashes. The directories that those make hold no files.
            if children.iter().all(is_known_directory) {
                pending.extend(
                    children
                        .iter()
                        .map(|child| relative.join(child.file_name())),
                );
                continue;
            }

            let twin_dir = twin.map(|twin| twin.join(&relative));
            let checked = self.repository(&dir, twin_dir.as_deref());
            self.note_failure(checked);
            pending.push(relative.join("modules"));
        }
        Ok(())
    }

    /// Checks a whole repository that would be deleted with the workspace.
    fn repository(&mut self, git_dir: &Path, twin: Option<&Path>) -> Result<()> {
        if !entries(&git_dir.join("worktrees"))?.is_empty() {
            let message = format!("{} has worktrees of its own", show(git_dir));
            return Err(Error::repository(message));
        }
        let tips = history::only_in_repository(git_dir, twin)?;
        self.history(git_dir, tips)
    }

    /// Notes the stopped operations in `git_dir`, and the `tips` that only it holds.
    fn history(&mut self, git_dir: &Path, tips: Vec<Tip>) -> Result<()> {
        for name in [
            "rebase-merge",
            "rebase-apply",
            "MERGE_HEAD",
            "CHERRY_PICK_HEAD",
            "REVERT_HEAD",
        ] {
            let state = git_dir.join(name);
            if probe::exists(&state)? {
                self.found.push(Loss::Operation(state));
            }
        }
        for tip in tips {
            let git_dir = git_dir.to_owned();
            self.found.push(Loss::History { git_dir, tip });
        }
        Ok(())
    }
}

/// An entry of unknown type counts as a file, so that its directory is checked as a repository.
fn is_known_directory(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}
