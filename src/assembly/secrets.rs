//! `[[hide]]`: whether a call would let a jail read a secret.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use crate::core::base::Ignore;
use crate::core::base::files::resolve;
use crate::core::base::text::show;
use crate::core::git::GitGuard;
use crate::core::repo::Checkout;
use crate::core::terms::{Code, Grant, Shape};
use crate::explain::Refusal;
use crate::spec::{HiddenPaths, Hide, Policy};
use crate::status::is_ignored;
use crate::wording::shell_word;

/// A browser's profile has far more files than are worth knowing by their inodes.
const MOST_FILES_OF_AN_ENTRY: usize = 200;

pub struct Secrets {
    checkout: Checkout,
    hidden: HiddenPaths,
    allowed: Vec<Grant>,
    /// What `[workspace]` shares, resolved.
    shared: Vec<PathBuf>,
    /// The hidden files that have other names too, by device and inode. Most runs never ask.
    linked: OnceLock<HashMap<(u64, u64), PathBuf>>,
    /// The files that hidden symlinks lead to, each with its link.
    behind_links: HashMap<PathBuf, PathBuf>,
}

impl Secrets {
    /// `None` if the policy hides nothing.
    pub fn of(checkout: &Checkout, policy: &Policy) -> Option<Self> {
        if policy.hide.is_empty() {
            return None;
        }
        let main = checkout.repo.main_checkout();
        let shared = policy
            .workspace_shares
            .iter()
            .flat_map(|path| [Some(main.join(path)), resolve(&main.join(path)).ok()]);
        let mut secrets = Self {
            checkout: checkout.clone(),
            hidden: HiddenPaths::new(policy.hide.clone()),
            allowed: policy.allow_read.clone(),
            shared: shared.flatten().collect(),
            linked: OnceLock::new(),
            behind_links: HashMap::new(),
        };
        // Dotfile managers keep the files elsewhere, and a call is judged by where it leads.
        let links = secrets
            .near_entries(1)
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let links = links
            .map(|link| link.path())
            .filter(|link| !secrets.by_name(link, None).is_empty());
        secrets.behind_links = links
            .filter_map(|link| {
                Some((
                    link.canonicalize().ok().filter(|file| file.is_file())?,
                    link,
                ))
            })
            .collect();
        Some(secrets)
    }

    /// What lies in the hidden directories down to `depth`, beside the patterns, and at the top of the main checkout.
    fn near_entries(&self, depth: usize) -> impl Iterator<Item = fs::DirEntry> {
        let dirs = self
            .hidden
            .entries()
            .filter_map(move |(entry, _)| match entry.shape {
                Shape::Directory => Some((entry.path().to_owned(), depth)),
                Shape::Pattern => Some((entry.path().parent()?.to_owned(), 1)),
                _ => None,
            });
        let mut dirs: Vec<_> = dirs
            .chain([(self.checkout.repo.main_checkout().to_owned(), 1)])
            .collect();
        dirs.sort();
        dirs.dedup();
        dirs.into_iter().flat_map(|top| {
            let (mut pending, mut found) = (vec![top], Vec::new());
            while let Some((dir, depth)) = pending
                .pop()
                .filter(|_| found.len() < MOST_FILES_OF_AN_ENTRY)
            {
                for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                    pending.extend(
                        (depth > 1 && entry.file_type().is_ok_and(|kind| kind.is_dir()))
                            .then(|| (entry.path(), depth - 1)),
                    );
                    found.push(entry);
                }
            }
            found
        })
    }

    /// The tables that hide the file at the resolved `path`. `linked` is its device and inode, if it has other names.
    pub fn hiding(
        &self,
        path: &Path,
        linked: Option<(u64, u64)>,
        guard: Option<&GitGuard>,
    ) -> Vec<&Hide> {
        if self.is_allowed(path) {
            return Vec::new();
        }
        let by_inode =
            linked.and_then(|id| self.linked.get_or_init(|| self.find_linked()).get(&id));
        // A file of the worktree's own stays readable, although another checkout links to it.
        let other_names = self
            .behind_links
            .get(path)
            .filter(|_| !path.starts_with(&self.checkout.root))
            .into_iter()
            .chain(by_inode);
        let mut tables = self.by_name(path, guard);
        tables.extend(other_names.flat_map(|name| self.by_name(name, guard)));
        tables
    }

    fn is_allowed(&self, path: &Path) -> bool {
        self.allowed.iter().any(|grant| grant.holds(path))
    }

    fn by_name(&self, path: &Path, guard: Option<&GitGuard>) -> Vec<&Hide> {
        let tables = self
            .hidden
            .hiding(path, || self.is_anothers_ignored(path, guard));
        tables
            .into_iter()
            .filter(|_| !self.is_allowed(path))
            .filter_map(|index| self.hidden.tables.get(index))
            .collect()
    }

    fn find_linked(&self) -> HashMap<(u64, u64), PathBuf> {
        let named = self
            .hidden
            .entries()
            .filter(|(entry, _)| entry.shape == Shape::File)
            .map(|(entry, _)| entry.path().to_owned());
        let identify = |path: PathBuf| {
            let found = fs::metadata(&path)
                .ok()
                .filter(|found| found.is_file() && found.nlink() > 1)?;
            (!self.by_name(&path, None).is_empty()).then(|| ((found.dev(), found.ino()), path))
        };
        named
            .chain(self.near_entries(3).map(|entry| entry.path()))
            .filter_map(identify)
            .collect()
    }

    /// Whether it is in another of the repository's checkouts, which ignores it. One that cannot be asked does.
    fn is_anothers_ignored(&self, path: &Path, guard: Option<&GitGuard>) -> bool {
        let mut around = path
            .ancestors()
            .skip(1)
            .filter_map(|dir| crate::discover::checkout_at(dir).ignore("opening a checkout")?)
            .peekable();
        let Some(innermost) = around.peek().cloned() else {
            return false;
        };
        let is_own = |checkout: &Checkout| {
            checkout.root == self.checkout.root
                || checkout
                    .admin()
                    .zip(guard)
                    .is_some_and(|(admin, guard)| guard.owns_admin(admin))
        };
        let ignores = || {
            is_ignored(
                &innermost,
                path.strip_prefix(&innermost.root).unwrap_or(path),
            )
            .unwrap_or(true)
        };
        !self.shared.iter().any(|shared| path.starts_with(shared))
            && around
                .find(|checkout| checkout.repo.common == self.checkout.repo.common)
                .is_some_and(|checkout| !is_own(&checkout))
            && ignores()
    }

    /// The tables with an entry below `dir`, which moving it would bring out from under them.
    pub fn hiding_below(&self, dir: &Path) -> Vec<&Hide> {
        let below = self
            .hidden
            .entries()
            .filter(|(entry, _)| entry.path().starts_with(dir) && !self.is_allowed(entry.path()));
        let present =
            below.filter(|(entry, _)| entry.shape == Shape::Pattern || entry.path().exists());
        present
            .filter_map(|(_, index)| self.hidden.tables.get(*index))
            .collect()
    }
}

pub fn refusal(path: &Path, table: &Hide) -> Refusal {
    let instead = match table.readers.first() {
        Some(reader) => format!(
            "{} can use it without showing it",
            reader.trim_end_matches('*')
        ),
        None if !table.ignored.is_empty() => {
            "the user can share it under [workspace] in .wtjail.toml".to_owned()
        }
        None => "ask the user for what you need of it".to_owned(),
    };
    let hint = format!(
        "{} hides this as a secret; {instead}, or run with --allow-read {}",
        table.origin,
        shell_word(&show(path))
    );
    Refusal {
        code: Code::Secret,
        ..Refusal::new(path, hint)
    }
}
