//! The linked worktrees that a repository has on record, in the admin dirs under `worktrees/`.
//!
//! No lock is held, so git may be making or removing any of them at this moment.

use std::path::{Path, PathBuf};
use std::{fs, io};

use gix::ObjectId;
use gix::discover::path::from_gitdir_file;
use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, CheckoutKind, Repo};
use super::git_file::{modified_at, read_link_file};
use super::jj;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{IfPresent, entries, is_missing, resolve};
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
    /// The admin dir's name. It is empty for the main checkout.
    pub name: Bytes,
    /// When the admin dir was made, in nanoseconds.
    pub born: i64,
}

impl WorktreeId {
    /// The id of the main checkout.
    pub const MAIN: Self = Self {
        name: Bytes(Vec::new()),
        born: 0,
    };

    /// Returns `None` if the id cannot be found out. Such a worktree can prove no claim.
    pub fn of_admin(admin: &Path) -> Option<Self> {
        Self::read(admin).ok()
    }

    fn read(admin: &Path) -> io::Result<Self> {
        let born = match FileId::of(admin)?.born {
            Some(born) => born,
            // The file system has no birth times. Git writes this file only once, at the start.
            None => modified_at(&fs::metadata(admin.join("commondir"))?),
        };
        let name = admin.file_name().ok_or(io::ErrorKind::NotFound)?;
        let name = Path::new(name).into();
        Ok(Self { name, born })
    }

    /// The worktree that has the name `name` now, if any.
    pub fn named(repo: &Repo, name: &Bytes) -> Result<Option<Self>> {
        if name.is_empty() {
            return Ok(Some(Self::MAIN));
        }
        let admin = repo.git_dir_named(name);
        let failed = || format!("cannot read {}", show(&admin));
        Self::read(&admin).if_present().context(failed)
    }

    /// Whether this worktree may still be there. An unreadable one is not taken for gone.
    pub fn is_current(&self, common: &Path) -> bool {
        if self.name.is_empty() {
            return true;
        }
        let admin = common.join("worktrees").join(self.name.as_path());
        match Self::read(&admin) {
            Ok(now) => now == *self,
            Err(_) => !is_missing(&admin),
        }
    }
}

impl Checkout {
    /// Where git has the worktree on record now, if that is known and is no longer `root`.
    pub fn moved_to(&self) -> Option<PathBuf> {
        match root_of(self.admin()?).ignore("looking for a worktree that was moved") {
            Some(Some(root)) if root != self.root => Some(root),
            _ => None,
        }
    }

    /// Returns `None` for a Jujutsu workspace that git does not know, or an unreadable admin dir.
    pub fn id(&self) -> Option<WorktreeId> {
        match &self.kind {
            CheckoutKind::Main => Some(WorktreeId::MAIN),
            CheckoutKind::Linked { admin } => WorktreeId::of_admin(admin),
            CheckoutKind::Jj => None,
        }
    }
}

/// The resolved root of the worktree that an admin dir names, if it names one.
pub fn root_of(admin: &Path) -> Result<Option<PathBuf>> {
    let dot_git = read_link_file(&admin.join("gitdir"))?;
    let Some(root) = dot_git.as_deref().and_then(Path::parent) else {
        return Ok(None);
    };
    // A path that cannot be resolved leads to no directory, so there is no worktree at it.
    Ok(resolve(root).ignore("resolving a worktree's root"))
}

impl Repo {
    /// The directory that has the HEAD of the worktree with this `WorktreeId::name`.
    pub fn git_dir_named(&self, name: &[u8]) -> PathBuf {
        if name.is_empty() {
            self.common.clone()
        } else {
            self.common.join("worktrees").join(as_path(name))
        }
    }

    pub fn admin_dirs(&self) -> Result<Vec<PathBuf>> {
        let found = entries(&self.common.join("worktrees"))?;
        Ok(found.iter().map(fs::DirEntry::path).collect())
    }

    /// The linked worktrees, sorted by root. Like git, it skips an admin dir that names none.
    pub fn worktrees(&self) -> Result<Vec<Worktree>> {
        let mut found = Vec::new();
        for admin in self.admin_dirs()? {
            if let Some(root) = root_of(&admin)? {
                found.push(Worktree { admin, root });
            }
        }
        found.sort_by(|one, other| one.root.cmp(&other.root));
        Ok(found)
    }

    /// The branch that a linked worktree is on.
    pub fn branch_of_worktree(&self, admin: &Path) -> Result<Option<Bytes>> {
        self.read_from_worktree(admin, || self.branch_at(admin))
    }

    /// The commit that a linked worktree has checked out.
    pub fn commit_of_worktree(&self, admin: &Path) -> Result<Option<ObjectId>> {
        self.read_from_worktree(admin, || self.refs.head_id(admin))
    }

    /// Calls `read`, whose failure is an error only if the admin dir is complete. One that git is
    /// still making or already removing has nothing checked out.
    fn read_from_worktree<T>(
        &self,
        admin: &Path,
        read: impl Fn() -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        if let Ok(found) = read() {
            return Ok(found);
        }

        let is_incomplete = is_missing(&admin.join("gitdir"))
            || is_missing(&admin.join("commondir"))
            || self.refs.lacks_head(admin);
        if is_incomplete {
            return Ok(None);
        }
        // Git may have completed it since the first try.
        read()
    }

    /// Whether the resolved directory `dir` is a linked worktree or a further Jujutsu workspace of
    /// this repository. A link that cannot be read is of no use to git or jj, and does not count.
    pub fn has_worktree_at(&self, dir: &Path) -> bool {
        if self.admin_of_worktree_at(dir).is_some() {
            return true;
        }

        if dir.join(".jj/repo").is_file()
            && let Ok(Some(jj_repo)) = jj::repo_of(dir)
        {
            return jj::main_root(&jj_repo) == self.main_checkout();
        }
        false
    }

    /// The entry in this repository that the resolved directory `dir` links to.
    pub fn admin_of_worktree_at(&self, dir: &Path) -> Option<PathBuf> {
        let dot_git = dir.join(".git");
        if !dot_git.is_file() {
            return None;
        }
        let admin = resolve(&from_gitdir_file(&dot_git).ok()?).ok()?;
        (admin.parent() == Some(&self.common.join("worktrees"))).then_some(admin)
    }
}
