//! Where a repository's workspaces are, and finding one by its name.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::name::Name;
use super::record::WorkspaceRecord;
use super::wait::{self, LONG_STEP, SHORT_STEP};
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::{digest, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Checkout, CheckoutKind, Repo};
use crate::core::store::StateDir;
use crate::env::variable;
use crate::policy::config::WorkspaceSettings;
use crate::policy::expand::expand;
use crate::wording::warn;

/// Whose valid checkout a directory is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occupant {
    ThisRepository,
    OtherRepository,
    /// It may still hold files, such as those of a damaged worktree.
    Nobody,
}

/// The workspaces of one repository.
pub struct Workspaces {
    pub(super) repo: Repo,
    pub(super) settings: WorkspaceSettings,
    /// Holds one directory for each project. It is resolved, and need not exist.
    pub(super) dir: PathBuf,
    project: Name,
    pub(super) quiet: bool,
}

impl Workspaces {
    pub fn of(repo: Repo, settings: WorkspaceSettings, quiet: bool) -> Result<Self> {
        let written = settings.dir.as_deref().unwrap_or("~/.worktrees");
        let expanded = expand(written, &variable).map_err(|error| {
            error
                .at("workspace.dir")
                .remedy("or set dir under [workspace] in .wtjail.toml")
        })?;
        let expanded = expanded.filter(|dir| !dir.trim_ascii().is_empty());
        let expanded = expanded.ok_or_else(|| {
            Error::config("workspace.dir is blank").remedy("name a directory, or leave the key out")
        })?;
        let dir = resolve(&repo.main_checkout().join(as_path(&expanded)))
            .context(|| format!("cannot resolve workspace.dir `{written}`"))?;
        if as_path(&expanded).is_relative() && !quiet {
            warn(format!(
                "workspace.dir `{written}` is relative, so it starts from the meta-root {}: {}",
                show(repo.main_checkout()),
                show(&dir)
            ));
        }
        let project = match &settings.project {
            Some(project) => project
                .parse()
                .map_err(|why| Error::config(format!("workspace.project `{project}`: {why}")))?,
            None => Name::of_project(repo.main_checkout(), &repo.main),
        };
        Ok(Self {
            repo,
            settings,
            dir,
            project,
            quiet,
        })
    }

    /// The valid working tree that the workspace `name` has now.
    pub fn find(&self, name: &Name) -> Result<Option<Checkout>> {
        let is_finished =
            WorkspaceRecord::read(&self.repo, name)?.is_none_or(|record| record.stage.is_none());
        Ok(self
            .checkout_at(&self.path_of(name)?)
            .filter(|_| is_finished))
    }

    /// The same, or else the one other worktree that `list` gives this name, which need not be a workspace's.
    pub fn find_any(&self, name: &str) -> Result<Option<Checkout>> {
        if let Some(workspace) = name
            .parse()
            .ok()
            .map(|name| self.find(&name))
            .transpose()?
            .flatten()
        {
            return Ok(Some(workspace));
        }
        let mut others = self.roots()?;
        others.retain(|root| {
            root.file_name().map(show).as_deref() == Some(name)
                && root.parent() != Some(&self.project_dir())
        });
        Ok(others
            .first()
            .filter(|_| others.len() == 1)
            .and_then(|root| self.checkout_at(root)))
    }

    /// The name of the workspace at `root`, if it is one.
    pub(super) fn name_at(&self, root: &Path) -> Option<Name> {
        Name::of_worktree(root).filter(|name| self.path_of(name).is_ok_and(|path| path == root))
    }

    /// The root of the worktree that `list` names so; or else where the workspace of that name is, or was.
    pub fn root_of(&self, name: &Name) -> Result<PathBuf> {
        self.find_any(name.as_str())?
            .map_or_else(|| self.path_of(name), |checkout| Ok(checkout.root))
    }

    /// The roots of all linked worktrees and further Jujutsu workspaces, whoever made them.
    pub fn roots(&self) -> Result<Vec<PathBuf>> {
        let mut roots: Vec<_> = self
            .repo
            .worktrees()?
            .into_iter()
            .map(|worktree| worktree.root)
            .collect();
        if let Some(jj) = &self.repo.jj {
            roots.extend(
                crate::discover::jj::workspace_roots(jj)?
                    .into_iter()
                    .filter(|root| root != self.repo.main_checkout()),
            );
        }
        roots.sort();
        roots.dedup();
        Ok(roots)
    }

    /// `None` also for one that is damaged.
    pub(super) fn checkout_at(&self, root: &Path) -> Option<Checkout> {
        let checkout = crate::discover::checkout_at(root).ignore("opening a workspace")??;
        let has_head = checkout
            .git_dir()
            .is_none_or(|git_dir| self.repo.refs.head(git_dir).is_ok());
        (checkout.repo.common == self.repo.common
            && checkout.kind != CheckoutKind::Main
            && has_head
            && !root.is_symlink())
        .then_some(checkout)
    }

    /// Where the workspace is, or would be. One that was made under other settings stays where it is.
    pub(super) fn path_of(&self, name: &Name) -> Result<PathBuf> {
        let recorded =
            WorkspaceRecord::read(&self.repo, name)?.map(|record| record.path.as_path().to_owned());
        Ok(recorded
            .filter(|path| self.repo.has_worktree_at(path))
            .unwrap_or_else(|| self.project_dir().join(name.as_str())))
    }

    /// It is named after the project, with a digest added when another repository of that name is already there.
    pub(super) fn project_dir(&self) -> PathBuf {
        let resolved =
            |name: &str| resolve(&self.dir.join(name)).unwrap_or_else(|_| self.dir.join(name));
        let plain = resolved(self.project.as_str());
        let distinct = resolved(&format!(
            "{}-{}",
            self.project,
            &digest(of_path(&self.repo.common))[..8]
        ));
        // This only chooses a name. Whatever is at a workspace's path is looked at again before it is touched.
        let is_taken = || {
            let entries = fs::read_dir(&plain).into_iter().flatten().flatten();
            let mut occupants = entries.map(|entry| self.occupant(&entry.path()));
            plain.join(".git").exists()
                || occupants.find(|found| *found != Occupant::Nobody)
                    == Some(Occupant::OtherRepository)
        };
        if distinct.exists() || is_taken() {
            distinct
        } else {
            plain
        }
    }

    /// Where `land` makes the worktree in which it checks a merge. No workspace can have this name.
    pub(super) fn checks_dir(&self) -> PathBuf {
        self.project_dir().join(".landing")
    }

    pub(super) fn occupant(&self, root: &Path) -> Occupant {
        if self.repo.has_worktree_at(root) {
            Occupant::ThisRepository
        } else if crate::discover::checkout_at(root)
            .ignore("opening a checkout")
            .flatten()
            .is_some()
        {
            Occupant::OtherRepository
        } else {
            Occupant::Nobody
        }
    }

    /// Keeps other wtjails off the workspace until the result is dropped.
    pub(super) fn lock(&self, name: &Name) -> Result<File> {
        // A fixed set of locks, since one that is removed with its workspace could not be waited for.
        let stripe = format!("locks/{}", &digest(name.as_str().as_bytes())[..2]);
        self.lock_state(
            &stripe,
            &format!("making or removing {name}, or a workspace that shares its lock"),
            LONG_STEP,
        )
    }

    /// Two repositories must not both take a project's name, and git's own `worktree add` trips over another one.
    pub(super) fn turn_to_add(&self) -> Result<File> {
        let dir = fs::create_dir_all(&self.dir).and_then(|()| File::open(&self.dir));
        let activity = format!("adding a worktree in {}", show(&self.dir));
        wait::lock(
            dir.context(|| format!("cannot make {}", show(&self.dir)))?,
            &activity,
            SHORT_STEP,
            self.quiet,
        )
    }

    pub(super) fn lock_config(&self) -> Result<File> {
        self.lock_state("locks/config", "changing git's config", SHORT_STEP)
    }

    pub(super) fn lock_state(
        &self,
        name: &str,
        activity: &str,
        patience: Duration,
    ) -> Result<File> {
        let dir = StateDir::of(&self.repo.common).open_dir(name);
        wait::lock(
            dir.context(|| format!("cannot write in {}", show(&self.repo.common)))?,
            activity,
            patience,
            self.quiet,
        )
    }

    pub(super) fn note(&self, text: impl AsRef<str>) {
        if !self.quiet {
            warn(text);
        }
    }
}
