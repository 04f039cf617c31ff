//! Which `[[hide]]` tables hide a file: by its own name, or by a symlink or a hard link that has a
//! hidden name.
//!
//! A symlink that a call goes through always counts. For a call that names the file itself, links
//! are looked for only near the hidden paths.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::core::base::files::resolve;
use crate::core::git::JoinedRepos;
use crate::core::repo::{Checkout, Repo};
use crate::core::terms::{Grant, Shape};
use crate::discover::checkout_at;
use crate::env;
use crate::spec::{HiddenPaths, Hide, Spec};
use crate::status::is_ignored;

/// A browser's profile has far more files than are worth knowing by their inodes.
const MAX_FILES_OF_AN_ENTRY: usize = 200;
/// How many levels of a hidden directory are searched for links.
const LINK_DEPTH: usize = 3;
/// Tools keep links to their programs and libraries among their secrets.
const SYSTEM_DIRECTORIES: [&str; 3] = ["/usr", "/opt", "/nix/store"];

/// A file's device and inode.
type Inode = (u64, u64);

pub struct Secrets {
    /// The jail's worktrees.
    checkouts: Vec<Checkout>,
    hidden: HiddenPaths,
    allowed: Vec<Grant>,
    /// What `[workspace]` shares, both as it is named and resolved.
    shared: Vec<PathBuf>,
    /// The hidden files that have other names too. They are looked for at the first read.
    hard_linked: OnceLock<HashMap<Inode, PathBuf>>,
    /// The files and directories that hidden symlinks lead to, each with its link.
    behind_symlinks: Vec<(PathBuf, PathBuf)>,
}

impl Secrets {
    /// Returns `None` if the policy hides nothing.
    pub fn of<'a>(checkouts: impl Iterator<Item = &'a Checkout>, spec: &Spec) -> Option<Self> {
        let policy = &spec.policy;
        if policy.hide.is_empty() {
            return None;
        }

        let checkouts: Vec<_> = checkouts.cloned().collect();
        let mut shared = Vec::new();
        for checkout in &checkouts {
            let spanned = spec.span.around(&checkout.root);
            for relative in spanned.map_or(&policy.workspace_shares, |own| &own.workspace_shares) {
                let named = checkout.repo.main_checkout().join(relative);
                // A path that cannot be resolved leads to no file.
                shared.extend(resolve(&named).ok());
                shared.push(named);
            }
        }

        let mut secrets = Self {
            checkouts,
            hidden: HiddenPaths::new(policy.hide.clone()),
            allowed: policy.allow_read.clone(),
            shared,
            hard_linked: OnceLock::new(),
            behind_symlinks: Vec::new(),
        };
        secrets.behind_symlinks = secrets.find_behind_symlinks();
        Some(secrets)
    }

    /// The tables that hide the file at the resolved `path`.
    ///
    /// `linked` is its inode, if it has other names. `git` tells which worktrees the jail made for
    /// itself.
    pub fn hiding(
        &self,
        path: &Path,
        linked: Option<Inode>,
        git: Option<&JoinedRepos>,
    ) -> Vec<&Hide> {
        if self.is_allowed(path) {
            return Vec::new();
        }
        let mut tables = self.hiding_name(path, git);

        let mut names = Vec::new();
        for (target, link) in &self.behind_symlinks {
            if let Ok(below) = path.strip_prefix(target) {
                names.push(link.iter().chain(below).collect());
            }
        }
        tables.extend(self.hiding_links(path, &names, git));

        if let Some(inode) = linked
            && let Some(name) = self.hard_linked().get(&inode)
        {
            tables.extend(self.hiding_name(name, git));
        }
        tables
    }

    /// Whether a hidden file has another name, so that a file's path does not tell.
    pub fn has_hard_links(&self) -> bool {
        !self.hard_linked().is_empty()
    }

    fn hard_linked(&self) -> &HashMap<Inode, PathBuf> {
        self.hard_linked.get_or_init(|| self.find_hard_linked())
    }

    /// The tables that hide one of `names`, which lead to `path` through symlinks.
    pub fn hiding_links(
        &self,
        path: &Path,
        names: &[PathBuf],
        git: Option<&JoinedRepos>,
    ) -> Vec<&Hide> {
        // A file of the worktree's own stays readable, although another checkout links to it.
        let is_own = || self.checkouts.iter().any(|own| path.starts_with(&own.root));
        if names.is_empty() || is_own() || self.is_allowed(path) {
            return Vec::new();
        }
        let tables = names.iter().flat_map(|name| self.hiding_name(name, git));
        tables.collect()
    }

    /// The tables with an entry below `dir`. Moving `dir` would bring that entry out from under its
    /// table.
    pub fn hiding_below(&self, dir: &Path) -> Vec<&Hide> {
        let mut tables = Vec::new();
        for (entry, index) in self.hidden.entries() {
            let path = entry.path();
            if path.starts_with(dir)
                && !self.is_allowed(path)
                && (entry.shape == Shape::Pattern || path.exists())
            {
                tables.extend(self.hidden.tables.get(*index));
            }
        }
        tables
    }

    fn is_allowed(&self, path: &Path) -> bool {
        self.allowed.iter().any(|grant| grant.holds(path))
    }

    fn hiding_name(&self, path: &Path, git: Option<&JoinedRepos>) -> Vec<&Hide> {
        let indexes = self
            .hidden
            .hiding(path, || self.is_anothers_ignored(path, git));
        if indexes.is_empty() || self.is_allowed(path) {
            return Vec::new();
        }
        indexes
            .into_iter()
            .filter_map(|index| self.hidden.tables.get(index))
            .collect()
    }

    fn has_hidden_name(&self, path: &Path) -> bool {
        !self.hiding_name(path, None).is_empty()
    }

    /// Dotfile managers keep the files elsewhere, and a call is judged by where it leads.
    fn find_behind_symlinks(&self) -> Vec<(PathBuf, PathBuf)> {
        let mut found = Vec::new();
        for entry in self.entries_near_hidden_paths() {
            if !entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
                continue;
            }
            let link = entry.path();
            if self.has_hidden_name(&link)
                && let Ok(target) = link.canonicalize()
                && !self.is_needed(&target)
            {
                found.push((target, link));
            }
        }
        found
    }

    /// Whether hiding all of `target` would take away what every program needs.
    fn is_needed(&self, target: &Path) -> bool {
        let mut around = vec![PathBuf::from("/tmp")];
        around.extend(env::directory("HOME").and_then(|home| resolve(&home).ok()));
        for own in &self.checkouts {
            around.extend([own.root.clone(), own.repo.common.clone()]);
        }
        SYSTEM_DIRECTORIES.iter().any(|dir| target.starts_with(dir))
            || around.iter().any(|dir| dir.starts_with(target))
    }

    fn find_hard_linked(&self) -> HashMap<Inode, PathBuf> {
        let files = self
            .hidden
            .entries()
            .filter(|(entry, _)| entry.shape == Shape::File);
        let mut candidates: Vec<_> = files.map(|(entry, _)| entry.path().to_owned()).collect();
        candidates.extend(
            self.entries_near_hidden_paths()
                .iter()
                .map(fs::DirEntry::path),
        );

        let mut found = HashMap::new();
        for path in candidates {
            if let Ok(file) = fs::metadata(&path)
                && file.is_file()
                && file.nlink() > 1
                && self.has_hidden_name(&path)
            {
                found.insert((file.dev(), file.ino()), path);
            }
        }
        found
    }

    /// What lies in the hidden directories, beside the patterns, and at the top of
    /// each main checkout.
    fn entries_near_hidden_paths(&self) -> Vec<fs::DirEntry> {
        let mut tops = self
            .repos()
            .map(|repo| (repo.main_checkout(), 1))
            .collect::<Vec<_>>();
        for (entry, _) in self.hidden.entries() {
            match (entry.shape, entry.path().parent()) {
                (Shape::Directory, _) => tops.push((entry.path(), LINK_DEPTH)),
                (Shape::Pattern, Some(dir)) => tops.push((dir, 1)),
                _ => {}
            }
        }
        tops.sort();
        tops.dedup();

        tops.into_iter()
            .flat_map(|(top, depth)| entries_below(top, depth))
            .collect()
    }

    fn repos(&self) -> impl Iterator<Item = &Repo> {
        self.checkouts.iter().map(|own| &own.repo)
    }

    /// Whether `path` is in another of a repository's checkouts, which ignores it. A checkout
    /// that cannot be asked is taken to.
    fn is_anothers_ignored(&self, path: &Path, git: Option<&JoinedRepos>) -> bool {
        if self.shared.iter().any(|shared| path.starts_with(shared)) {
            return false;
        }

        let mut innermost = None;
        for dir in path.ancestors().skip(1) {
            if self.checkouts.iter().any(|own| dir == own.root) {
                return false;
            }
            let has_checkout_here =
                |repo: &Repo| dir == repo.main_checkout() || repo.has_worktree_at(dir);
            let checkout = match checkout_at(dir) {
                Ok(Some(checkout)) => checkout,
                Err(_) if self.repos().any(has_checkout_here) => return true,
                // A broken checkout of some other repository says nothing about this one.
                Ok(None) | Err(_) => continue,
            };

            let innermost: &Checkout = innermost.get_or_insert_with(|| checkout.clone());
            if self.repos().any(|repo| repo.common == checkout.repo.common) {
                let is_jails_own = checkout
                    .admin()
                    .zip(git)
                    .is_some_and(|(admin, git)| git.at(admin).owns_admin(admin));
                let relative = path.strip_prefix(&innermost.root).unwrap_or(path);
                return !is_jails_own && is_ignored(innermost, relative).unwrap_or(true);
            }
        }
        false
    }
}

/// A directory that cannot be listed is passed over: the jail has the same user, and cannot list it
/// either.
fn entries_below(top: &Path, depth: usize) -> Vec<fs::DirEntry> {
    let mut pending = vec![(top.to_owned(), depth)];
    let mut found = Vec::new();
    while found.len() < MAX_FILES_OF_AN_ENTRY
        && let Some((dir, depth)) = pending.pop()
    {
        let Ok(entries) = fs::read_dir(dir) else {
            continue;
        };
        for entry in entries.flatten() {
            if depth > 1 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push((entry.path(), depth - 1));
            }
            found.push(entry);
        }
    }
    found
}
