//! `classify`: what a write to a resolved path meets. It is pure, and the broker, `check` and the
//! hook all use it.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use crate::core::base::bytes::{Bytes, as_path, of_path};
use crate::core::base::text::show;
use crate::core::base::{Error, Result, glob};
use crate::core::repo::{Checkout, CheckoutKind, Main, jj};
use crate::core::store::StateDir;
use crate::core::terms::{Grant, Origin, Precedence, Shape, Zone};

/// What goes with a file that a policy names: its lock, its temporaries, and SQLite's side files.
const COMPANIONS: [&str; 7] = [
    ".lock", ".tmp", ".tmp.*", ".tmp-*", "-journal", "-wal", "-shm",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// Landlock grants it.
    Direct,
    /// Landlock grants writing to it, but it cannot be replaced or have its mode changed.
    Device,
    /// The broker makes the call.
    Served,
    /// The git rules decide.
    Git,
    Denied(Denial),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Denial {
    MainCheckout,
    Sibling,
    /// One of the files that tie a worktree to its repository.
    Link,
    /// A policy's `protect` names it.
    Protected,
    Outside,
}

/// What a plan is made from, beside the repository's checkouts.
#[derive(Default)]
pub struct PlanInput<'a> {
    pub write: &'a [Grant],
    pub protect: &'a [Grant],
    pub shared: &'a [Grant],
    pub tmpdir: Option<&'a Path>,
}

#[derive(Clone, Debug)]
pub struct Plan {
    pub checkout: Checkout,
    /// The deepest of these that holds a path decides.
    regions: HashMap<Bytes, Access>,
    /// For a directory, globs over the names in it.
    patterns: HashMap<Bytes, Vec<(Bytes, Access)>>,
    /// Regions that lie inside a writable one with other rules. Renaming a directory above one
    /// would carry it away.
    islands: Vec<PathBuf>,
    /// The directories in which ownership decides, wherever nothing else does.
    pub shared: Vec<PathBuf>,
    /// Devices that were granted after the launch, so that only the broker can open them.
    late_devices: Vec<PathBuf>,
}

impl Plan {
    /// `siblings` are the other worktrees, without any that this worktree's jails made for
    /// themselves.
    pub fn build(checkout: Checkout, siblings: &[PathBuf], input: &PlanInput<'_>) -> Result<Self> {
        let shared = input
            .shared
            .iter()
            .filter(|dir| dir.shape == Shape::Directory)
            .map(|dir| dir.path().to_owned())
            .collect();
        let mut plan = Self {
            checkout,
            regions: HashMap::default(),
            patterns: HashMap::default(),
            islands: Vec::new(),
            shared,
            late_devices: Vec::new(),
        };
        for precedence in Precedence::ALL {
            plan.apply(precedence, siblings, input)?;
        }
        plan.find_islands();
        Ok(plan)
    }

    /// Adds the entries of one rank, over those that are there.
    fn apply(
        &mut self,
        rank: Precedence,
        siblings: &[PathBuf],
        input: &PlanInput<'_>,
    ) -> Result<()> {
        let checkout = self.checkout.clone();
        let repo = &checkout.repo;
        match rank {
            Precedence::Repository => {
                if let Main::Checkout(meta_root) = &repo.main {
                    self.set(meta_root, Access::Denied(Denial::MainCheckout));
                }
                siblings
                    .iter()
                    .for_each(|sibling| self.set(sibling, Access::Denied(Denial::Sibling)));
                self.set(&repo.common, Access::Git);
            }
            Precedence::BuiltInGrant | Precedence::UsersGrant => {
                let mut grants = input
                    .write
                    .iter()
                    .filter(|grant| grant.is_in_force(input.protect))
                    .filter(|grant| grant.origin.precedence_of_grant() == rank);
                let state = StateDir::of(&repo.common).path("");
                grants.try_for_each(|grant| self.grant(grant, siblings, &state))?;
            }
            Precedence::Protect => {
                let is_own = |entry: &Grant| {
                    matches!(entry.origin, Origin::Implied(_))
                        && entry.path().starts_with(&checkout.root)
                };
                for entry in input.protect.iter().filter(|entry| !is_own(entry)) {
                    self.add(entry, Access::Denied(Denial::Protected));
                }
            }
            Precedence::Own => {
                let own = [
                    Some(checkout.root.as_path()),
                    checkout.admin(),
                    input.tmpdir,
                ]
                .into_iter()
                .flatten();
                let shared_by_jj = repo
                    .jj
                    .iter()
                    .flat_map(|repo| jj::SHARED_STATE.map(|dir| repo.join(dir)));
                own.map(Path::to_owned)
                    .chain(shared_by_jj)
                    .for_each(|dir| self.set(&dir, Access::Direct));
            }
            Precedence::Link => {
                let granted = siblings
                    .iter()
                    .filter(|sibling| self.classify(sibling) == Access::Direct);
                let links: Vec<_> = granted
                    .map(|sibling| sibling.join(".git"))
                    .chain(checkout.links())
                    .collect();
                links
                    .iter()
                    .for_each(|link| self.set(link, Access::Denied(Denial::Link)));
            }
        }
        Ok(())
    }

    pub fn classify(&self, path: &Path) -> Access {
        let mut path = of_path(path);
        loop {
            if let Some(&access) = self.regions.get(path) {
                return access;
            }
            let Some(slash) = path
                .iter()
                .rposition(|&byte| byte == b'/')
                .filter(|_| path.len() > 1)
            else {
                return Access::Denied(Denial::Outside);
            };
            let name = &path[slash + 1..];
            path = &path[..slash.max(1)];
            let mut patterns = self.patterns.get(path).into_iter().flatten().rev();
            if let Some(&(_, access)) =
                patterns.find(|(pattern, _)| glob::matches_name(pattern, name))
            {
                return access;
            }
        }
    }

    /// The entry of a shared directory that is `path` or holds it. Whoever owns that owns all that
    /// is in it.
    pub fn shared_entry<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|entry| {
            entry
                .parent()
                .is_some_and(|dir| self.shared.iter().any(|shared| shared == dir))
        })
    }

    /// Whether a grant of `dir` would be refused for opening a checkout or the git directory.
    pub fn holds_a_checkout(&self, dir: &Path) -> bool {
        let is_checkout = |access: &Access| {
            matches!(
                access,
                Access::Git | Access::Denied(Denial::MainCheckout | Denial::Sibling)
            )
        };
        self.checkout.root.starts_with(dir)
            || self
                .regions
                .iter()
                .any(|(root, access)| is_checkout(access) && root.as_path().starts_with(dir))
    }

    /// The root of the deepest region that holds `path`.
    pub fn region_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors().find(|ancestor| self.is_root(ancestor))
    }

    pub fn is_root(&self, path: &Path) -> bool {
        self.regions.contains_key(of_path(path))
    }

    /// Whether `path` is the worktree or its admin dir, which must stay where they are.
    pub fn is_anchor(&self, path: &Path) -> bool {
        path == self.checkout.root || Some(path) == self.checkout.admin()
    }

    /// Something strictly below `dir` that may not be moved or replaced along with it.
    pub fn island_below(&self, dir: &Path) -> Option<&Path> {
        let dir = of_path(dir);
        let is_below = |island: &&PathBuf| {
            of_path(island)
                .strip_prefix(dir)
                .is_some_and(|rest| rest.starts_with(b"/"))
        };
        self.islands.iter().find(is_below).map(PathBuf::as_path)
    }

    /// Whether a missing directory has to be made before a grant below it can be used, as
    /// `~/.cache` may.
    pub fn leads_to_grant(&self, dir: &Path) -> bool {
        self.regions
            .iter()
            .any(|(root, &access)| access == Access::Served && root.as_path().starts_with(dir))
    }

    /// The paths that Landlock has to grant.
    pub fn direct(&self) -> impl Iterator<Item = &Path> {
        let direct = self
            .regions
            .iter()
            .filter(|(_, access)| matches!(access, Access::Direct | Access::Device));
        direct.map(|(root, _)| root.as_path())
    }

    /// The paths that only the broker can grant.
    pub fn served(&self) -> impl Iterator<Item = &Path> {
        self.regions
            .iter()
            .filter(|(_, access)| **access == Access::Served)
            .map(|(root, _)| root.as_path())
    }

    pub fn zone(&self, path: &Path) -> Zone {
        let repo = &self.checkout.repo;
        let zone_at = |dir: &Path| match self.regions.get(of_path(dir)) {
            Some(Access::Denied(Denial::Link)) => Some(Zone::GitDir),
            Some(Access::Denied(Denial::Sibling)) => Some(Zone::SiblingWorktree),
            _ if dir == repo.common || Some(dir) == repo.jj.as_deref() => Some(Zone::GitDir),
            _ => (dir == repo.main_checkout()).then_some(Zone::MetaRoot),
        };
        path.ancestors().find_map(zone_at).unwrap_or(Zone::Outside)
    }

    /// Adds a worktree that somebody else made after the launch.
    pub fn add_sibling(&mut self, root: &Path) {
        if !self.is_root(root) {
            self.set(root, Access::Denied(Denial::Sibling));
            if root.parent().is_some_and(|parent| {
                !matches!(self.classify(parent), Access::Denied(_))
                    || self.shared_entry(parent).is_some()
            }) {
                self.islands.push(root.to_owned());
            }
        }
    }

    /// Landlock's rule is tied to a directory's inode, so one that is removed and made again has to
    /// be served.
    pub fn serve_instead(&mut self, root: &Path) {
        if let Some(access @ Access::Direct) = self.regions.get_mut(of_path(root)) {
            *access = Access::Served;
        }
    }

    /// Becomes `wider`, in a jail that is running. Landlock's rules are fixed by then, so what is
    /// new is served.
    pub fn widen_to(&mut self, mut wider: Self) {
        for (root, access) in &mut wider.regions {
            match (*access, self.classify(root.as_path())) {
                (_, Access::Direct) => {}
                (Access::Direct, _) => *access = Access::Served,
                (Access::Device, Access::Device) if !self.is_late_device(root.as_path()) => {}
                (Access::Device, _) => wider.late_devices.push(root.as_path().to_owned()),
                _ => {}
            }
        }
        *self = wider;
    }

    pub fn is_late_device(&self, path: &Path) -> bool {
        self.late_devices.iter().any(|device| device == path)
    }

    /// Whether `path` may be written, leaving aside what the git rules would say.
    pub fn is_writable(&self, path: &Path) -> bool {
        matches!(
            self.classify(path),
            Access::Direct | Access::Device | Access::Served
        )
    }

    fn set(&mut self, root: &Path, access: Access) {
        self.regions.insert(root.into(), access);
    }

    fn add(&mut self, entry: &Grant, access: Access) {
        let path = entry.path();
        let (Some(dir), Some(name)) = (
            path.parent(),
            path.file_name().map(|name| of_path(name.as_ref())),
        ) else {
            return self.set(path, access);
        };
        let names: Vec<_> = match entry.shape {
            Shape::Pattern => vec![name.to_vec()],
            Shape::File | Shape::Missing => COMPANIONS
                .map(|suffix| [&glob::escape(name), suffix.as_bytes()].concat())
                .into(),
            Shape::Directory | Shape::Device => Vec::new(),
        };
        if !names.is_empty() {
            self.patterns
                .entry(dir.into())
                .or_default()
                .extend(names.into_iter().map(|name| (Bytes(name), access)));
        }
        if entry.shape != Shape::Pattern {
            self.set(path, access);
        }
    }

    /// `state` holds the log, and the record of what each jail owns.
    fn grant(&mut self, grant: &Grant, siblings: &[PathBuf], state: &Path) -> Result<()> {
        let path = grant.path();
        let repo = &self.checkout.repo;
        let was_asked_for = grant.origin.was_asked_for();
        if path.starts_with(state)
            || (grant.shape == Shape::Pattern
                && path.parent() == Some(&repo.common)
                && grant.holds(state))
        {
            return if was_asked_for {
                Err(opens_state(grant))
            } else {
                Ok(())
            };
        }
        let checkouts = [repo.main_checkout(), &self.checkout.root]
            .into_iter()
            .chain(siblings.iter().map(PathBuf::as_path));
        let above: Vec<_> = checkouts
            .filter(|checkout| *checkout != path && grant.holds(checkout))
            .collect();
        let in_place = self.checkout.kind == CheckoutKind::Main && path == self.checkout.root;
        // Other jails' scratch worktrees come and go in the temporary directory.
        let held = above
            .into_iter()
            .find(|checkout| !is_in_private_tmpdir(checkout));
        let held =
            held.or_else(|| (grant.holds(&repo.common) && !in_place).then_some(&repo.common));
        let access = match (held, grant.shape) {
            (Some(held), _) if was_asked_for => return Err(too_wide(grant, held)),
            (Some(_), _) if self.is_root(path) => return Ok(()),
            (None, Shape::Directory) => Access::Direct,
            (None, Shape::Device) => Access::Device,
            _ => Access::Served,
        };
        let is_checkout = matches!(
            self.regions.get(of_path(path)),
            Some(Access::Denied(Denial::MainCheckout | Denial::Sibling))
        );
        if was_asked_for || !(is_checkout || path.starts_with(&self.checkout.root)) {
            self.add(grant, access);
        }
        Ok(())
    }

    /// Landlock cannot take anything out of a granted directory, so one with a protected path in it
    /// is served.
    fn find_islands(&mut self) {
        let is_closed = |access: &Access| matches!(access, Access::Denied(_) | Access::Git);
        let closed = self.regions.iter().filter(|(_, access)| is_closed(access));
        let closed_names = self.patterns.iter().flat_map(|(dir, names)| {
            names
                .iter()
                .filter(|(_, access)| is_closed(access))
                .map(|(name, access)| (dir.as_path().join(name.as_path()), *access))
        });
        let mut islands: Vec<_> = closed
            .map(|(root, access)| (root.as_path().to_owned(), *access))
            .chain(closed_names)
            .collect();
        islands.retain(|(island, _)| {
            island.parent().is_some_and(|parent| {
                self.is_writable(parent) || self.shared_entry(parent).is_some()
            })
        });
        for (island, access) in islands {
            if access == Access::Denied(Denial::Protected)
                && !island.starts_with(&self.checkout.root)
            {
                island
                    .ancestors()
                    .skip(1)
                    .for_each(|above| self.serve_instead(above));
            }
            self.islands.push(island);
        }
    }

    /// Grants the directories that already exist in a served one directly, where nothing in them is
    /// closed. They are faster that way, and can hold sockets.
    pub fn grant_subdirectories(&mut self, list: impl Fn(&Path) -> Vec<PathBuf>) {
        let mut served: Vec<_> = self
            .served()
            .filter(|root| self.island_below(root).is_some())
            .map(Path::to_owned)
            .collect();
        served.sort();
        while let Some(above) = served.pop() {
            for dir in list(&above) {
                match (self.classify(&dir), self.island_below(&dir)) {
                    (Access::Served, None) => self.set(&dir, Access::Direct),
                    (Access::Served, Some(_)) if !self.is_root(&dir) => served.push(dir),
                    _ => {}
                }
            }
        }
    }
}

/// The file whose grant would bring `path` along, as its temporary or side file.
pub fn file_of_companion(path: &Path) -> Option<PathBuf> {
    let name = of_path(path.file_name()?.as_ref());
    let is_suffix = |rest: &[u8]| {
        COMPANIONS
            .iter()
            .any(|suffix| glob::matches_name(suffix.as_bytes(), rest))
    };
    let stem = (1..name.len())
        .map(|length| name.split_at(length))
        .find(|(_, rest)| is_suffix(rest))?
        .0;
    Some(path.with_file_name(as_path(stem))).filter(|file| !file.is_dir())
}

fn is_in_private_tmpdir(path: &Path) -> bool {
    path.parent()
        .is_some_and(|parent| parent.iter().any(crate::core::store::is_tmpdir_name))
}

fn too_wide(grant: &Grant, held: &Path) -> Error {
    let path = grant.path();
    let relation = if path == held {
        "is the shared git directory".to_owned()
    } else {
        format!("holds {}", show(held))
    };
    Error::config(format!("{} grants {}, which {relation}", grant.origin, show(path)))
        .remedy("a grant above a checkout or over the git directory would open what the jail is there to protect")
        .remedy("name the directories or files that are needed; for temporary files, use $TMPDIR")
}

fn opens_state(grant: &Grant) -> Error {
    Error::config(format!(
        "{} grants {}, where wtjail keeps its log and what each jail owns",
        grant.origin, grant.path
    ))
    .remedy("no jail may write there; take that grant out")
}

#[cfg(test)]
mod tests;
