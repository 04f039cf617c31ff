//! The linked worktrees that a repository has on record.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::checkout::{Checkout, Kind, Repo};
use super::git_file::{modified_at, read_link_file};
use crate::model::bytes::Bytes;
use crate::model::files::resolve;
use crate::sys::fs::FileId;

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
            fs::metadata(admin.join("commondir")).ok().map(|found| modified_at(&found))
        })?;
        Some(Self { name: Path::new(admin.file_name()?).into(), born })
    }

    /// Whether the worktree that this names is still there.
    pub fn is_current(&self, common: &Path) -> bool {
        self.name.is_empty()
            || Self::of_admin(&common.join("worktrees").join(self.name.as_path())).as_ref() == Some(self)
    }
}

impl Checkout {
    /// `None` for a Jujutsu workspace that git does not know.
    pub fn id(&self) -> Option<WorktreeId> {
        match &self.kind {
            Kind::Main => Some(WorktreeId { name: Bytes::default(), born: 0 }),
            Kind::Linked { admin } => WorktreeId::of_admin(admin),
            Kind::Jj => None,
        }
    }
}

pub(super) fn root_of(admin: &Path) -> Option<PathBuf> {
    resolve(read_link_file(&admin.join("gitdir"))?.parent()?).ok()
}

impl Repo {
    pub fn admin_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.common.join("worktrees")).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    pub fn worktrees(&self) -> Vec<Worktree> {
        let mut found: Vec<_> =
            self.admin_dirs().filter_map(|admin| Some(Worktree { root: root_of(&admin)?, admin })).collect();
        found.sort_by(|one, other| one.root.cmp(&other.root));
        found
    }

    /// Whether the resolved directory `dir` is a linked worktree or a further Jujutsu workspace of this repository.
    pub fn has_worktree_at(&self, dir: &Path) -> bool {
        let links_here = dir.join(".git").is_file()
            && gix::discover::path::from_gitdir_file(&dir.join(".git")).is_ok_and(|admin| {
                resolve(&admin).is_ok_and(|admin| admin.parent() == Some(&self.common.join("worktrees")))
            });
        links_here
            || dir.join(".jj/repo").is_file()
                && super::jj::repo_of(dir)
                    .is_ok_and(|jj| jj.is_some_and(|jj| super::jj::main_root(&jj) == self.meta_root()))
    }
}
