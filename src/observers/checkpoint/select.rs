//! Which of a worktree's files are saved, and which are left out.
//!
//! `regions` says where a file lies, and `Holdings` says what git holds of it.

use gix::ObjectId;
use gix::bstr::ByteSlice;
use nix::sys::stat::FileStat;

use super::command::{Harm, Taker};
use super::names::{last_name, parent_of};
use super::place::{is_directory, is_regular, is_symlink};
use super::regions::{MAX_IGNORED_FILE, Region, RegionKind, Regions};
use super::repositories::{OWN_REPOSITORY, Repositories};
use crate::core::repo::Checkout;
use crate::status::{CheckoutForm, FileStanding, PathKind};

/// What a checkpoint does with one path.
pub enum Treatment {
    /// Nothing is lost with it.
    LeaveOut,
    /// It is ignored, and is too large to save.
    TooLarge,
    /// The directory is only mentioned, for its mode.
    MentionDirectory,
    /// The file is only mentioned, since the commit has its content in this object.
    MentionCommitted(ObjectId, CheckoutForm),
    Save(FileStanding),
}

pub struct Selector {
    pub regions: Regions,
}

impl Selector {
    pub fn new(checkout: &Checkout) -> Self {
        Self {
            regions: Regions::new(Repositories::of(checkout)),
        }
    }

    /// The region that holds `path`.
    pub fn region_around(&mut self, path: &[u8]) -> Region {
        match path {
            b".git" | b".jj" => self.regions.of(path),
            _ => self.regions.of(parent_of(path)),
        }
    }

    /// Whether git would pass over a file or a directory at `path`, which need not exist.
    pub fn is_ignored(&mut self, path: &[u8], kind: PathKind) -> bool {
        let region = match kind {
            PathKind::Directory => self.regions.of(path),
            PathKind::File => self.region_around(path),
        };
        if region.kind != RegionKind::Source || kind == PathKind::Directory {
            return region.ignored_directory(path).is_some();
        }

        let (repository, inside) = region.split(path);
        let holdings = self.regions.repositories.at(repository);
        holdings.is_some_and(|holdings| holdings.is_ignored_file(inside))
    }

    /// Whether the rules around `path` ignore it, for one that cannot be looked into.
    pub fn has_ignored_name(&mut self, path: &[u8]) -> bool {
        let (repository, inside) = self.region_around(path).split(path);
        let holdings = self.regions.repositories.at(repository);
        holdings.is_some_and(|holdings| holdings.ignore_rules_cover(inside, PathKind::Directory))
    }

    /// Call it before the `.gitignore` at `path` is deleted.
    pub fn remember_ignore_file(&mut self, path: &[u8]) {
        let (repository, inside) = self.region_around(path).split(path);
        if let Some(holdings) = self.regions.repositories.at(repository) {
            holdings.remember_ignore_file(inside);
        }
    }

    /// What to do with `path`, which has this `stat` and lies in a region that is saved.
    pub fn treatment(
        &mut self,
        path: &[u8],
        stat: &FileStat,
        taker: Taker,
        harm: Harm,
    ) -> Treatment {
        if holds_nothing(path, stat, harm) {
            return Treatment::LeaveOut;
        }

        let region = self.region_around(path);
        if region.kind == RegionKind::GitDir && is_gits_work(path, taker, harm) {
            return Treatment::LeaveOut;
        }
        if is_directory(stat) {
            return Treatment::MentionDirectory;
        }
        if region.kind == RegionKind::GitDir {
            return Treatment::Save(FileStanding::New);
        }

        let mut standing = self.standing(OWN_REPOSITORY, path, stat);
        if let FileStanding::Committed(id, form) = standing {
            return Treatment::MentionCommitted(id, form);
        }

        let (repository, inside) = region.split(path);
        if region.is_nested() {
            standing = self.standing(repository, inside, stat);
            if let Some(treatment) = self.if_held_by_nested(repository, path, standing, taker) {
                return treatment;
            }
        }

        // Git loses nothing by taking a file that it has stashed.
        if taker == Taker::Git
            && let Some(holdings) = self.regions.repositories.at(repository)
            && holdings.is_stashed(inside, stat)
        {
            return Treatment::LeaveOut;
        }

        let is_large = stat.st_size.unsigned_abs() > MAX_IGNORED_FILE;
        if is_large && standing == FileStanding::New && self.is_ignored(path, PathKind::File) {
            Treatment::TooLarge
        } else {
            Treatment::Save(standing)
        }
    }

    fn standing(&mut self, repository: &[u8], path: &[u8], stat: &FileStat) -> FileStanding {
        match self.regions.repositories.at(repository) {
            Some(holdings) => holdings.standing(path, stat),
            None => FileStanding::New,
        }
    }

    /// A nested repository's commit holds a file only if the repository itself is sure to stay.
    fn if_held_by_nested(
        &mut self,
        repository: &[u8],
        path: &[u8],
        standing: FileStanding,
        taker: Taker,
    ) -> Option<Treatment> {
        let repositories = &mut self.regions.repositories;
        let nested = repositories.at(repository)?.checkout.clone();
        let own = &repositories.own;
        let lies_outside = |checkout: &Checkout| !nested.repo.common.starts_with(&checkout.root);

        // Undo would put back a link to a git dir that has gone.
        let is_link_to_git_dir = last_name(path) == b".git";
        let stays = match taker {
            Taker::Program => false,
            Taker::Git => true,
            Taker::GitRemovingWorktree => lies_outside(&nested),
            Taker::Removal { are_commits_held } => {
                lies_outside(own) && (are_commits_held || is_link_to_git_dir)
            }
        };

        match standing {
            FileStanding::Committed(id, form) if nested.repo.common == own.repo.common => {
                Some(Treatment::MentionCommitted(id, form))
            }
            FileStanding::Committed(..) if stays => Some(Treatment::LeaveOut),
            _ => (is_link_to_git_dir && stays).then_some(Treatment::LeaveOut),
        }
    }
}

/// Whether taking `path`, which lies in a git dir, is part of git's care of that repository.
fn is_gits_work(path: &[u8], taker: Taker, harm: Harm) -> bool {
    match taker {
        Taker::Git => true,
        // The worktree may have a whole repository in it.
        Taker::GitRemovingWorktree => harm != Harm::Removes || path.contains_str("/worktrees/"),
        Taker::Program | Taker::Removal { .. } => false,
    }
}

/// Sockets, FIFOs and devices have no content. An empty file is a loss only when its name goes, and
/// not even then if it is a lock.
fn holds_nothing(path: &[u8], stat: &FileStat, harm: Harm) -> bool {
    if !is_regular(stat) {
        return !is_symlink(stat) && !is_directory(stat);
    }
    stat.st_size == 0 && (harm != Harm::Removes || path.ends_with(b".lock"))
}
