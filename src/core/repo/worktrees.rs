//! The linked worktrees that a repository has on record.

use std::fs;
use std::path::{Path, PathBuf};

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, CheckoutKind, Repo};
use super::git_file::{modified_at, read_link_file};
use super::jj;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{IfPresent, entries, is_absent, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::sys::fs::FileId;

#[derive(Clone, Debug)]
pub struct Worktree {
    pub admin: PathBuf,
    /// Where git believes it to be. The directory may be gone.
    pub root: PathBuf,
}

/// Tells a worktree from an earlier one that had the same name.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct WorktreeId {
    /// The admin dir's name; empty for the main checkout.
    pub name: Bytes,
    /// When the admin dir was made, in nanoseconds.
    pub born: i64,
}

impl WorktreeId {
    pub fn of_admin(admin: &Path) -> Option<Self> {
        let born = FileId::of(admin).ok()?.born.or_else(|| {
            // Git writes this file once, when it makes the worktree.
            fs::metadata(admin.join("commondir"))
                .ok()
                .map(|found| modified_at(&found))
        })?;
        Some(Self {
            name: Path::new(admin.file_name()?).into(),
            born,
        })
    }

    /// The worktree that has the name `name` now, if any.
    pub fn named(repo: &Repo, name: &Bytes) -> Result<Option<Self>> {
        if name.is_empty() {
            return Ok(Some(Self {
                name: Bytes::default(),
                born: 0,
            }));
        }
        let admin = repo.git_dir_named(name);
        let found = admin
            .symlink_metadata()
            .if_present()
            .context(|| format!("cannot read {}", show(&admin)))?;
        Ok(found.and_then(|_| Self::of_admin(&admin)))
    }

    /// Whether the worktree that this names may still be there. One that cannot be looked at is not taken for gone.
    pub fn is_current(&self, common: &Path) -> bool {
        if self.name.is_empty() {
            return true;
        }
        let admin = common.join("worktrees").join(self.name.as_path());
        Self::of_admin(&admin).map_or_else(|| !is_missing(&admin), |now| now == *self)
    }
}

fn is_missing(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|error| is_absent(&error))
}

impl Checkout {
    /// Where git has the worktree on record now, if that is no longer `root`.
    pub fn moved_to(&self) -> Option<PathBuf> {
        let root = root_of(self.admin()?).ignore("looking for a worktree that was moved")??;
        (root != self.root).then_some(root)
    }

    /// `None` for a Jujutsu workspace that git does not know.
    pub fn id(&self) -> Option<WorktreeId> {
        match &self.kind {
            CheckoutKind::Main => Some(WorktreeId {
                name: Bytes::default(),
                born: 0,
            }),
            CheckoutKind::Linked { admin } => WorktreeId::of_admin(admin),
            CheckoutKind::Jj => None,
        }
    }
}

pub fn root_of(admin: &Path) -> Result<Option<PathBuf>> {
    let dot_git = read_link_file(&admin.join("gitdir"))?;
    // A path that cannot be resolved leads to no directory, so there is no worktree at it.
    Ok(
        dot_git
            .and_then(|dot_git| resolve(dot_git.parent()?).ignore("resolving a worktree's root")),
    )
}

impl Repo {
    /// Where the HEAD of the worktree with this `WorktreeId::name` is.
    pub fn git_dir_named(&self, name: &[u8]) -> PathBuf {
        if name.is_empty() {
            self.common.clone()
        } else {
            self.common.join("worktrees").join(as_path(name))
        }
    }

    pub fn admin_dirs(&self) -> Result<Vec<PathBuf>> {
        Ok(entries(&self.common.join("worktrees"))?
            .iter()
            .map(fs::DirEntry::path)
            .collect())
    }

    /// Like git, it passes over an admin dir that names no worktree.
    pub fn worktrees(&self) -> Result<Vec<Worktree>> {
        let mut found = Vec::new();
        for admin in self.admin_dirs()? {
            found.extend(root_of(&admin)?.map(|root| Worktree { root, admin }));
        }
        found.sort_by(|one, other| one.root.cmp(&other.root));
        Ok(found)
    }

    /// The branch that a linked worktree is on. Git may be making or removing its admin dir at this moment.
    pub fn branch_of_worktree(&self, admin: &Path) -> Result<Option<Bytes>> {
        self.read_from_worktree(admin, || self.branch_at(admin))
    }

    /// The commit that such a worktree has checked out.
    pub fn commit_of_worktree(&self, admin: &Path) -> Result<Option<ObjectId>> {
        self.read_from_worktree(admin, || self.refs.head_id(admin))
    }

    /// An admin dir that is not whole has nothing checked out. In one that is whole, an unreadable HEAD is an error.
    fn read_from_worktree<T>(
        &self,
        admin: &Path,
        read: impl Fn() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        read().or_else(|_| {
            let lacks_a_link = ["gitdir", "commondir"]
                .iter()
                .any(|file| is_missing(&admin.join(file)));
            // Git may have finished it since the first try.
            if lacks_a_link || self.refs.lacks_head(admin) {
                Ok(None)
            } else {
                read()
            }
        })
    }

    /// Whether the resolved directory `dir` is a linked worktree or a further Jujutsu workspace of this repository.
    pub fn has_worktree_at(&self, dir: &Path) -> bool {
        let links_here = dir.join(".git").is_file()
            && gix::discover::path::from_gitdir_file(&dir.join(".git")).is_ok_and(|admin| {
                resolve(&admin)
                    .is_ok_and(|admin| admin.parent() == Some(&self.common.join("worktrees")))
            });
        links_here
            || dir.join(".jj/repo").is_file()
                && jj::repo_of(dir)
                    .is_ok_and(|jj| jj.is_some_and(|jj| jj::main_root(&jj) == self.main_checkout()))
    }
}
