//! The questions that a plan answers. None of them touches the file system.

use std::path::{Path, PathBuf};

use super::{Access, Denial, Plan};
use crate::core::base::bytes::of_path;
use crate::core::base::glob;
use crate::core::repo::Checkout;
use crate::core::terms::Zone;

impl Plan {
    /// What a write to `path` meets. Every trapped call asks this, so it works on bytes and does
    /// not allocate.
    pub fn classify(&self, path: &Path) -> Access {
        let mut path = of_path(path);
        loop {
            if let Some(&access) = self.regions.get(path) {
                return access;
            }
            let Some((dir, name)) = split_last(path) else {
                return Access::Denied(Denial::Outside);
            };
            if let Some(access) = self.access_by_pattern(dir, name) {
                return access;
            }
            path = dir;
        }
    }

    fn access_by_pattern(&self, dir: &[u8], name: &[u8]) -> Option<Access> {
        let patterns = self.patterns.get(dir)?;
        let (_, access) = patterns
            .iter()
            .rfind(|(pattern, _)| glob::matches_name(pattern, name))?;
        Some(*access)
    }

    /// Whether `path` may be written, leaving aside what the git rules would say.
    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(
            self.classify(path),
            Access::Direct | Access::Device | Access::Served
        )
    }

    /// Whether `path` is in one of the jail's worktrees.
    pub fn is_in_worktree(&self, path: &Path) -> bool {
        self.checkouts().any(|own| path.starts_with(&own.root))
    }

    /// The jail's worktree of the repository that `path` belongs to, or else its first.
    pub fn checkout_for(&self, path: &Path) -> &Checkout {
        let mut indexes = path.ancestors().map(|dir| self.territory.get(of_path(dir)));
        let found = indexes.find_map(|index| self.checkouts().nth(*index?));
        found.unwrap_or(&self.checkout)
    }

    /// The root of the innermost checkout that holds `path`, whatever has been granted in it.
    pub fn checkout_around<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let is_git_dir = |dir| self.checkouts().any(|own| own.repo.common == dir);
        let mut dirs = path.ancestors();
        dirs.find(|&dir| self.territory.contains_key(of_path(dir)) && !is_git_dir(dir))
    }

    /// The entry of the jail's folder that is `path` or holds it, unless that is a worktree which
    /// the plan knows.
    pub fn folder_entry<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let folder = self.folder.as_deref()?;
        let entry = path.ancestors().find(|dir| dir.parent() == Some(folder))?;
        (!self.territory.contains_key(of_path(entry))).then_some(entry)
    }

    /// Whose `path` is, for a report.
    pub fn zone(&self, path: &Path) -> Zone {
        let repo = &self.checkout_for(path).repo;
        for dir in path.ancestors() {
            match self.regions.get(of_path(dir)) {
                Some(Access::Denied(Denial::Link)) => return Zone::GitDir,
                Some(Access::Denied(Denial::Sibling)) => return Zone::SiblingWorktree,
                _ if dir == repo.common || Some(dir) == repo.jj.as_deref() => return Zone::GitDir,
                _ if dir == repo.main_checkout() => return Zone::MetaRoot,
                _ => {}
            }
        }
        Zone::Outside
    }

    /// The entry of a shared directory that is `path` or holds it. Whoever owns that entry owns all
    /// that is in it.
    pub fn shared_entry<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors()
            .find(|entry| self.is_directly_in_shared_dir(entry))
    }

    fn is_directly_in_shared_dir(&self, path: &Path) -> bool {
        let Some(parent) = path.parent() else {
            return false;
        };
        self.shared.iter().any(|dir| dir == parent)
    }

    /// Whether a grant of `dir` would be refused for opening a checkout or the git directory.
    pub fn holds_a_checkout(&self, dir: &Path) -> bool {
        if self.checkouts().any(|own| own.root.starts_with(dir)) {
            return true;
        }
        let mut roots = self.roots_where(|access| {
            matches!(
                access,
                Access::Git | Access::Denied(Denial::MainCheckout | Denial::Sibling)
            )
        });
        roots.any(|root| root.starts_with(dir))
    }

    /// The root of the deepest region that holds `path`.
    pub fn region_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|ancestor| self.is_root(ancestor))
    }

    /// Whether a region starts at `path`.
    pub fn is_root(&self, path: &Path) -> bool {
        self.regions.contains_key(of_path(path))
    }

    /// Whether `path` is a worktree of the jail or its admin dir, which must stay where they are.
    pub fn is_anchor(&self, path: &Path) -> bool {
        self.checkouts()
            .any(|own| path == own.root || Some(path) == own.admin())
    }

    /// Something strictly below `dir` that may not be moved or replaced along with it.
    pub fn island_below(&self, dir: &Path) -> Option<&Path> {
        let mut islands = self.islands.iter().map(PathBuf::as_path);
        islands
            .find(|island| matches!(of_path(island).strip_prefix(of_path(dir)), Some([b'/', ..])))
    }

    /// Whether a missing directory has to be made before a grant below it can be used, as
    /// `~/.cache` may.
    pub fn leads_to_grant(&self, dir: &Path) -> bool {
        let shared = self.shared.iter().map(PathBuf::as_path);
        self.served()
            .chain(shared)
            .any(|root| root.starts_with(dir))
    }

    /// Whether `path` is a device that was granted after the launch.
    pub fn is_late_device(&self, path: &Path) -> bool {
        self.late_devices.iter().any(|device| device == path)
    }

    /// The paths that Landlock has to grant.
    pub fn direct(&self) -> impl Iterator<Item = &Path> {
        self.roots_where(|access| matches!(access, Access::Direct | Access::Device))
    }

    /// The paths that only the broker can grant.
    pub fn served(&self) -> impl Iterator<Item = &Path> {
        self.roots_where(|access| access == Access::Served)
    }

    fn roots_where(&self, is_wanted: impl Fn(Access) -> bool) -> impl Iterator<Item = &Path> {
        self.regions
            .iter()
            .filter(move |(_, access)| is_wanted(**access))
            .map(|(root, _)| root.as_path())
    }
}

/// Splits a path into its directory and its name. Returns `None` for `/`.
fn split_last(path: &[u8]) -> Option<(&[u8], &[u8])> {
    if path == b"/" {
        return None;
    }
    let slash = path.iter().rposition(|&byte| byte == b'/')?;
    // The directory of `/a` is `/`, which keeps its slash.
    Some((&path[..slash.max(1)], &path[slash + 1..]))
}
