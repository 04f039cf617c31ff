//! Builds a plan from each repository's checkouts and a policy's lists.
//!
//! Entries are added in order of `Precedence`, weakest first, so that of two for one path the
//! stronger stays. No grant may open a checkout from above, or wtjail's own state.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::companions::companion_globs;
use super::{Access, Denial, Plan};
use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::core::repo::{Checkout, CheckoutKind, Main, Repo, jj};
use crate::core::store::{StateDir, is_tmpdir_name};
use crate::core::terms::{Grant, Origin, Precedence, Shape};

/// One of the jail's worktrees, with the other worktrees of its repository.
pub struct Family {
    pub checkout: Checkout,
    /// Without any that this worktree's jails made for themselves.
    pub siblings: Vec<PathBuf>,
}

/// What a plan is made from, beside the first repository's checkouts.
#[derive(Default)]
pub struct PlanInput<'a> {
    pub write: &'a [Grant],
    pub protect: &'a [Grant],
    pub shared: &'a [Grant],
    pub tmpdir: Option<&'a Path>,
    pub further: &'a [Family],
    pub folder: Option<&'a Path>,
}

impl Plan {
    pub fn new(first: &Family, input: &PlanInput<'_>) -> Result<Self> {
        let families = || [first].into_iter().chain(input.further);
        let siblings: Vec<&Path> = families()
            .flat_map(|family| &family.siblings)
            .map(PathBuf::as_path)
            .collect();
        let further = input.further.iter().map(|family| family.checkout.clone());
        let shared_dirs = input
            .shared
            .iter()
            .filter(|dir| matches!(dir.shape, Shape::Directory | Shape::Missing));
        let mut plan = Self {
            checkout: first.checkout.clone(),
            further: further.collect(),
            territory: HashMap::default(),
            folder: input.folder.map(Path::to_owned),
            regions: HashMap::default(),
            patterns: HashMap::default(),
            islands: Vec::new(),
            shared: shared_dirs.map(|dir| dir.path().to_owned()).collect(),
            late_devices: Vec::new(),
        };

        for rank in Precedence::ALL {
            match rank {
                Precedence::Repository => {
                    for (index, family) in families().enumerate() {
                        plan.close_repository(index, family);
                    }
                    // Other checkouts may lie in it, or come to, so Landlock cannot grant it.
                    if let Some(folder) = input.folder {
                        plan.set(folder, Access::Served);
                    }
                }
                Precedence::BuiltInGrant | Precedence::UsersGrant => {
                    plan.add_grants(rank, input, &siblings)?
                }
                Precedence::Protect => plan.protect(input.protect),
                Precedence::Own => {
                    for family in families() {
                        plan.open_own_dirs(&family.checkout, input.tmpdir);
                    }
                }
                Precedence::Link => plan.close_links(&siblings),
            }
        }
        plan.find_islands();
        Ok(plan)
    }

    /// Lets Landlock grant the existing directories in a served one, where nothing in them is
    /// closed. They are faster that way, and can hold sockets. `list` gives the subdirectories.
    pub fn grant_subdirectories(&mut self, list: impl Fn(&Path) -> Vec<PathBuf>) {
        let mut pending: Vec<_> = self
            .served()
            .filter(|root| self.island_below(root).is_some())
            .map(Path::to_owned)
            .collect();
        pending.sort();

        while let Some(parent) = pending.pop() {
            for dir in list(&parent) {
                if self.classify(&dir) != Access::Served {
                    continue;
                }
                if self.island_below(&dir).is_none() {
                    self.set(&dir, Access::Direct);
                } else if !self.is_root(&dir) {
                    pending.push(dir);
                }
            }
        }
    }

    fn close_repository(&mut self, index: usize, family: &Family) {
        let Checkout { repo, root, .. } = &family.checkout;
        let mut close = |root: &Path, access| {
            self.set(root, access);
            self.territory.insert(root.into(), index);
        };

        if let Main::Checkout(main_checkout) = &repo.main {
            close(main_checkout, Access::Denied(Denial::MainCheckout));
        }
        for sibling in &family.siblings {
            close(sibling, Access::Denied(Denial::Sibling));
        }
        close(&repo.common, Access::Git);
        self.territory.insert(root.as_path().into(), index);
    }

    fn protect(&mut self, entries: &[Grant]) {
        for entry in entries {
            // What wtjail protects of its own accord stays writable if it lies in the worktree.
            let is_implied = matches!(entry.origin, Origin::Implied(_));
            if is_implied && self.is_in_worktree(entry.path()) {
                continue;
            }
            self.add(entry, Access::Denied(Denial::Protected));
        }
    }

    fn open_own_dirs(&mut self, checkout: &Checkout, tmpdir: Option<&Path>) {
        self.set(&checkout.root, Access::Direct);
        if let Some(admin) = checkout.admin() {
            self.set(admin, Access::Direct);
        }
        if let Some(tmpdir) = tmpdir {
            self.set(tmpdir, Access::Direct);
        }
        if let Some(jj_repo) = &checkout.repo.jj {
            for dir in jj::SHARED_STATE {
                self.set(&jj_repo.join(dir), Access::Direct);
            }
        }
    }

    /// Closes the links of the jail's own worktrees, and of any sibling that was granted.
    fn close_links(&mut self, siblings: &[&Path]) {
        let mut links = Vec::new();
        for sibling in siblings {
            if self.classify(sibling) == Access::Direct {
                links.push(sibling.join(".git"));
            }
        }
        links.extend(self.checkouts().flat_map(Checkout::links));

        for link in links {
            self.set(&link, Access::Denied(Denial::Link));
        }
    }

    fn add_grants(
        &mut self,
        rank: Precedence,
        input: &PlanInput<'_>,
        siblings: &[&Path],
    ) -> Result<()> {
        for grant in input.write {
            if grant.origin.precedence_of_grant() == rank && grant.is_in_force(input.protect) {
                self.add_grant(grant, siblings)?;
            }
        }
        Ok(())
    }

    /// A grant that is too wide is an error if somebody asked for it. Otherwise it makes way.
    fn add_grant(&mut self, grant: &Grant, siblings: &[&Path]) -> Result<()> {
        let path = grant.path();
        let was_asked_for = grant.origin.was_asked_for();
        if self
            .checkouts()
            .any(|own| opens_state_dir(grant, &own.repo))
        {
            if was_asked_for {
                return Err(state_dir_error(grant));
            }
            return Ok(());
        }

        // Landlock cannot leave a checkout out of a directory, so a grant above one is served.
        let access = match (self.checkout_opened_by(grant, siblings), grant.shape) {
            (Some(opened), _) if was_asked_for => return Err(too_wide_error(grant, opened)),
            (Some(_), _) if self.is_root(path) => return Ok(()),
            (None, Shape::Directory) => Access::Direct,
            (None, Shape::Device) => Access::Device,
            _ => Access::Served,
        };

        let is_another_checkout = matches!(
            self.regions.get(of_path(path)),
            Some(Access::Denied(Denial::MainCheckout | Denial::Sibling))
        );
        if was_asked_for || !(is_another_checkout || self.is_in_worktree(path)) {
            self.add(grant, access);
        }
        Ok(())
    }

    /// A checkout that lies strictly below the grant, or else a git directory that is in there.
    fn checkout_opened_by<'a>(&'a self, grant: &Grant, siblings: &[&'a Path]) -> Option<&'a Path> {
        let path = grant.path();
        let roots = self
            .checkouts()
            .flat_map(|own| [own.repo.main_checkout(), &own.root]);
        for root in roots.chain(siblings.iter().copied()) {
            // Other jails' scratch worktrees come and go in the temporary directory.
            if root != path && grant.holds(root) && !is_in_private_tmpdir(root) {
                return Some(root);
            }
        }

        let opened = self.checkouts().find(|own| {
            let is_own_main_checkout = own.kind == CheckoutKind::Main && path == own.root;
            grant.holds(&own.repo.common) && !is_own_main_checkout
        });
        opened.map(|own| own.repo.common.as_path())
    }

    /// Gives `access` to an entry of a policy, and to a file's companions.
    fn add(&mut self, entry: &Grant, access: Access) {
        let path = entry.path();
        let (Some(dir), Some(name)) = (path.parent(), path.file_name()) else {
            self.set(path, access);
            return;
        };
        let name = of_path(name.as_ref());

        match entry.shape {
            Shape::Directory | Shape::Device => self.set(path, access),
            Shape::Pattern => self.add_patterns(dir, vec![name.into()], access),
            Shape::File | Shape::Missing => {
                self.add_patterns(dir, companion_globs(name), access);
                self.set(path, access);
            }
        }
    }

    fn add_patterns(&mut self, dir: &Path, globs: Vec<Bytes>, access: Access) {
        let patterns = self.patterns.entry(dir.into()).or_default();
        for glob in globs {
            patterns.push((glob, access));
        }
    }

    fn find_islands(&mut self) {
        for (path, access) in self.closed_entries() {
            let Some(parent) = path.parent() else {
                continue;
            };
            if !self.is_writable(parent) && self.shared_entry(parent).is_none() {
                continue;
            }

            // Landlock cannot take anything out of a granted directory, so one with a protected
            // path in it is served. The worktree itself stays with Landlock.
            let is_protected = access == Access::Denied(Denial::Protected);
            if is_protected && !self.is_in_worktree(&path) {
                for above in parent.ancestors() {
                    self.serve_instead(above);
                }
            }
            self.islands.push(path);
        }
    }

    /// The regions and the patterns that the jail may not write freely.
    fn closed_entries(&self) -> Vec<(PathBuf, Access)> {
        let mut closed = Vec::new();
        for (root, &access) in &self.regions {
            if is_closed(access) {
                closed.push((root.as_path().to_owned(), access));
            }
        }
        for (dir, patterns) in &self.patterns {
            for (glob, access) in patterns {
                if is_closed(*access) {
                    closed.push((dir.as_path().join(glob.as_path()), *access));
                }
            }
        }
        closed
    }
}

/// The state directory holds the log, and the record of what each jail owns.
fn opens_state_dir(grant: &Grant, repo: &Repo) -> bool {
    let path = grant.path();
    let state_dir = || StateDir::of(&repo.common).path("");
    let is_glob_in_git_dir = grant.shape == Shape::Pattern && path.parent() == Some(&repo.common);
    path.starts_with(&repo.common)
        && (path.starts_with(state_dir()) || (is_glob_in_git_dir && grant.holds(&state_dir())))
}

fn is_closed(access: Access) -> bool {
    matches!(access, Access::Denied(_) | Access::Git)
}

fn is_in_private_tmpdir(path: &Path) -> bool {
    path.parent()
        .is_some_and(|parent| parent.iter().any(is_tmpdir_name))
}

fn too_wide_error(grant: &Grant, opened: &Path) -> Error {
    let path = grant.path();
    let relation = if path == opened {
        "is the shared git directory".to_owned()
    } else {
        format!("holds {}", show(opened))
    };

    let message = format!("{} grants {}, which {relation}", grant.origin, show(path));
    Error::config(message)
        .remedy(
            "a grant above a checkout or over the git directory would open what the jail is there \
             to protect",
        )
        .remedy("name the directories or files that are needed; for temporary files, use $TMPDIR")
}

fn state_dir_error(grant: &Grant) -> Error {
    let message = format!(
        "{} grants {}, where wtjail keeps its log and what each jail owns",
        grant.origin, grant.path
    );
    Error::config(message).remedy("no jail may write there; take that grant out")
}
