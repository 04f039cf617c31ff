//! Workspaces: linked worktrees that wtjail makes, finds and removes by name.

mod create;
mod fetch;
pub mod git;
mod hide;
mod list;
mod name;
mod progress;
mod record;
mod remove;
mod share;
pub mod subagent;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

pub use create::{Existing, Start};
pub use list::{Listed, list};
pub use name::Name;

use crate::drift::{self, Baseline};
use crate::model::bytes::{as_path, of_path};
use crate::model::env::variable;
use crate::model::files::{digest, resolve};
use crate::model::text::{show, warn};
use crate::model::{Changes, Context, Error, Result};
use crate::policy::config::WorkspaceSettings;
use crate::policy::expand::expand;
use crate::repo::{Checkout, Kind, Main, Repo};
use crate::state::StateDir;
use record::Record;

/// The workspaces of one repository.
pub struct Workspaces {
    repo: Repo,
    settings: WorkspaceSettings,
    /// Holds one directory for each project. It is resolved, and need not exist.
    dir: PathBuf,
    project: Name,
    quiet: bool,
}

impl Workspaces {
    pub fn of(repo: Repo, settings: WorkspaceSettings, quiet: bool) -> Result<Self> {
        let written = settings.dir.as_deref().unwrap_or("~/.worktrees");
        let expanded = expand(written, &variable)
            .map_err(|error| error.at("workspace.dir").remedy("or set dir under [workspace] in .wtjail.toml"))?;
        let expanded = expanded.filter(|dir| !dir.trim_ascii().is_empty());
        let expanded = expanded
            .ok_or_else(|| Error::config("workspace.dir is blank").remedy("name a directory, or leave the key out"))?;
        let dir = resolve(&repo.meta_root().join(as_path(&expanded)))
            .context(|| format!("cannot resolve workspace.dir `{written}`"))?;
        if as_path(&expanded).is_relative() && !quiet {
            warn(format!(
                "workspace.dir `{written}` is relative, so it starts from the meta-root {}: {}",
                show(repo.meta_root()),
                show(&dir)
            ));
        }
        let project = match &settings.project {
            Some(project) => {
                project.parse().map_err(|why| Error::config(format!("workspace.project `{project}`: {why}")))?
            }
            None => Name::of_project(repo.meta_root(), repo.main == Main::Bare),
        };
        Ok(Self { repo, settings, dir, project, quiet })
    }

    /// The valid working tree that the workspace `name` has now.
    pub fn find(&self, name: &Name) -> Result<Option<Checkout>> {
        let is_finished = Record::read(&self.repo, name)?.is_none_or(|record| record.stage.is_none());
        Ok(self.checkout_at(&self.path_of(name)?).filter(|_| is_finished))
    }

    /// The same, or else the one other worktree that `list` gives this name.
    pub fn find_any(&self, name: &Name) -> Result<Option<Checkout>> {
        let mut others = list::roots(&self.repo);
        others.retain(|root| root.ends_with(name.as_str()) && root.parent() != Some(&self.project_dir()));
        Ok(self.find(name)?.or_else(|| self.checkout_at(others.first().filter(|_| others.len() == 1)?)))
    }

    fn checkout_at(&self, root: &Path) -> Option<Checkout> {
        let checkout = Checkout::at(root).ok()??;
        let has_head = checkout.git_dir().is_none_or(|git_dir| self.repo.refs.head(git_dir).is_ok());
        (checkout.repo.common == self.repo.common && checkout.kind != Kind::Main && has_head && !root.is_symlink())
            .then_some(checkout)
    }

    /// Where the workspace is, or would be. One that was made under other settings stays where it is.
    fn path_of(&self, name: &Name) -> Result<PathBuf> {
        let recorded = Record::read(&self.repo, name)?.map(|record| record.path.as_path().to_owned());
        Ok(recorded
            .filter(|path| self.repo.has_worktree_at(path))
            .unwrap_or_else(|| self.project_dir().join(name.as_str())))
    }

    /// The first repository with a name gets it plain. While its workspaces are there, the others add a digest.
    fn project_dir(&self) -> PathBuf {
        let resolved = |name: &str| resolve(&self.dir.join(name)).unwrap_or_else(|_| self.dir.join(name));
        let plain = resolved(self.project.as_str());
        let distinct = resolved(&format!("{}-{}", self.project, &digest(of_path(&self.repo.common))[..8]));
        let mut entries = fs::read_dir(&plain).into_iter().flatten().flatten();
        let is_taken =
            || plain.join(".git").exists() || entries.find_map(|entry| self.is_anothers(&entry.path())) == Some(true);
        if distinct.exists() || { is_taken }() { distinct } else { plain }
    }

    /// Whether `root` is a checkout of another repository; `None` if it is nobody's.
    fn is_anothers(&self, root: &Path) -> Option<bool> {
        match self.repo.has_worktree_at(root) {
            true => Some(false),
            false => Checkout::at(root).ok()?.map(|_| true),
        }
    }

    /// Keeps other wtjails off the workspace until the result is dropped.
    fn lock(&self, name: &Name) -> Result<File> {
        // A fixed set of locks, since one that is removed with its workspace could not be waited for.
        let stripe = format!("locks/{}", &digest(name.as_str().as_bytes())[..2]);
        self.lock_state(&stripe)
    }

    fn lock_state(&self, name: &str) -> Result<File> {
        StateDir::of(&self.repo.common).lock(name).context(|| format!("cannot write in {}", show(&self.repo.common)))
    }

    fn note(&self, text: impl AsRef<str>) {
        if !self.quiet {
            warn(text);
        }
    }
}

/// A worktree against its base: the one that it was made from, else the default branch.
pub fn changes(checkout: &Checkout, default_branch: Option<String>) -> Result<Changes> {
    let name = checkout.root.file_name().and_then(|name| name.to_str()?.parse().ok());
    let record = name.map(|name| Record::read(&checkout.repo, &name)).transpose()?.flatten();
    let base = record.filter(|record| record.path.as_path() == checkout.root).and_then(|record| record.base);
    let (reference, commit) =
        base.map_or((None, None), |base| (base.reference.map(|name| name.0), base.commit.parse().ok()));
    drift::changes(checkout, &Baseline { reference, commit, default_branch })
}
