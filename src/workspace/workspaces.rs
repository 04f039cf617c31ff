//! Where a repository's workspaces are, and finding a worktree by its name.
//!
//! It relies on the `[workspace]` settings and on each workspace's record, and changes nothing.

use std::fs;
use std::path::{Path, PathBuf};

use super::name::Name;
use super::notes::Notes;
use super::record::WorkspaceRecord;
use super::worktrees::{Occupant, linked_roots, occupant, valid_checkout};
use crate::core::base::bytes::{Bytes, as_path, of_path};
use crate::core::base::files::{digest, resolve};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::repo::{Checkout, Repo, name_of};
use crate::env::variable;
use crate::policy::config::WorkspaceSettings;
use crate::policy::expand::expand;
use crate::wording::nearest;

/// The workspaces of one repository.
pub struct Workspaces {
    pub repo: Repo,
    pub(super) settings: WorkspaceSettings,
    pub(super) notes: Notes,
    /// It holds one directory for each project. The path is resolved, and need not exist.
    pub(super) dir: PathBuf,
    project: Name,
}

/// What the name of a worktree leads to.
pub enum NameMatch {
    /// A finished workspace, or else the only other linked worktree of that name.
    Usable(Box<Checkout>),
    /// No worktree of that name can be used. These are the roots that have the name, if any do.
    /// Each is damaged, is still being made, shares its name with another, or is the main checkout.
    Unusable(Vec<PathBuf>),
}

impl NameMatch {
    pub fn usable(self) -> Option<Checkout> {
        match self {
            Self::Usable(checkout) => Some(*checkout),
            Self::Unusable(_) => None,
        }
    }
}

impl Workspaces {
    pub fn of(repo: Repo, settings: WorkspaceSettings, notes: Notes) -> Result<Self> {
        let dir = configured_dir(&repo, &settings, notes)?;
        let project = match &settings.project {
            Some(project) => project
                .parse()
                .map_err(|why| Error::config(format!("workspace.project `{project}`: {why}")))?,
            None => Name::of_project(repo.main_checkout(), &repo.main),
        };
        Ok(Self {
            repo,
            settings,
            notes,
            dir,
            project,
        })
    }

    /// Finds a worktree by the name that `wtjail list` shows. Every command looks names up here.
    pub fn find(&self, name: &str) -> Result<NameMatch> {
        if let Ok(name) = name.parse()
            && let Some(workspace) = self.finished(&name)?
        {
            return Ok(NameMatch::Usable(Box::new(workspace)));
        }

        let mut roots = linked_roots(&self.repo)?;
        roots.retain(|root| show(name_of(root)) == name);

        // A worktree in the project's directory is a workspace, which was found unusable above.
        let others: Vec<_> = roots
            .iter()
            .filter(|root| root.parent() != Some(&self.project_dir()))
            .collect();
        if let [only] = others[..]
            && let Some(checkout) = valid_checkout(&self.repo, only)
        {
            return Ok(NameMatch::Usable(Box::new(checkout)));
        }

        let main = self.repo.main_checkout();
        if show(name_of(main)) == name {
            roots.push(main.to_owned());
        }
        Ok(NameMatch::Unusable(roots))
    }

    /// The error for a `name` that no worktree has. `noun` is what was looked for.
    pub fn not_found(&self, noun: &str, name: &str) -> Error {
        let message = format!("there is no {noun} named {name}{}", self.nearest_to(name));
        Error::repository(message).remedy("see them all:  wtjail list")
    }

    /// The end of a message that says which other worktree's name is most like `name`, if any is.
    pub fn nearest_to(&self, name: &str) -> String {
        let roots = linked_roots(&self.repo).ignore("listing the worktrees");
        let mut names: Vec<_> = roots
            .iter()
            .flatten()
            .map(|root| show(name_of(root)))
            .collect();
        if names.iter().any(|known| known == name) {
            names.clear();
        }
        match nearest(name, names.iter().map(String::as_str)) {
            Some(near) => format!("; the nearest is {near}"),
            None => String::new(),
        }
    }

    /// The workspace at `path_of(name)`, if it is a valid working tree and its set-up is done.
    pub fn finished(&self, name: &Name) -> Result<Option<Checkout>> {
        let record = WorkspaceRecord::read(&self.repo, name)?;
        if record.is_some_and(|record| record.stage.is_some()) {
            return Ok(None);
        }
        Ok(valid_checkout(&self.repo, &self.path_of(name)?))
    }

    /// Where the workspace is, or would be. One that was made under other settings stays there.
    pub fn path_of(&self, name: &Name) -> Result<PathBuf> {
        if let Some(record) = WorkspaceRecord::read(&self.repo, name)?
            && self.repo.has_worktree_at(record.path.as_path())
        {
            return Ok(record.path.as_path().to_owned());
        }
        Ok(self.project_dir().join(name.as_str()))
    }

    /// The name of the workspace at `root`, if that worktree is a workspace.
    pub(super) fn name_at(&self, root: &Path) -> Option<Name> {
        let name = Name::if_valid(name_of(root))?;
        // Callers remove only what has a name, so an unreadable record keeps the worktree.
        let path = self.path_of(&name).ok()?;
        (path == root).then_some(name)
    }

    /// Where `land` makes the worktree in which it checks a merge. No workspace can have this name.
    pub(super) fn checks_dir(&self) -> PathBuf {
        self.project_dir().join(".landing")
    }

    /// The short name of the branch that workspaces start from and land on.
    pub(super) fn default_branch(&self) -> Result<Option<Bytes>> {
        self.repo
            .default_branch(self.settings.default_branch.as_deref())
    }

    /// The directory of this repository's workspaces.
    ///
    /// It is named after the project, with a digest added if another repository has that name.
    /// Errors are passed over here, because this only chooses a name. Whatever is at a workspace's
    /// path is looked at again before it is touched.
    fn project_dir(&self) -> PathBuf {
        let plain = self.resolved(self.project.as_str());
        let suffix = &digest(of_path(&self.repo.common))[..8];
        let distinct = self.resolved(&format!("{}-{suffix}", self.project));

        if distinct.exists() || self.is_taken(&plain) {
            distinct
        } else {
            plain
        }
    }

    fn resolved(&self, project: &str) -> PathBuf {
        let path = self.dir.join(project);
        resolve(&path).unwrap_or(path)
    }

    /// Whether `project_dir` is a checkout itself, or holds another repository's worktrees.
    fn is_taken(&self, project_dir: &Path) -> bool {
        if project_dir.join(".git").exists() {
            return true;
        }
        let Ok(entries) = fs::read_dir(project_dir) else {
            return false;
        };
        // A link there is to a dependency, which may be any repository.
        for entry in entries.flatten().filter(|entry| !entry.path().is_symlink()) {
            match occupant(&self.repo, &entry.path()) {
                Occupant::ThisRepository => return false,
                Occupant::OtherRepository => return true,
                Occupant::Nobody => {}
            }
        }
        false
    }
}

/// The setting `workspace.dir`, expanded and resolved.
fn configured_dir(repo: &Repo, settings: &WorkspaceSettings, notes: Notes) -> Result<PathBuf> {
    let written = settings.dir.as_deref().unwrap_or("~/.worktrees");
    let expanded = match expand(written, &variable) {
        Ok(Some(expanded)) if !expanded.trim_ascii().is_empty() => expanded,
        Ok(_) => {
            let remedy = "name a directory, or leave the key out";
            return Err(Error::config("workspace.dir is blank").remedy(remedy));
        }
        Err(error) => {
            let remedy = "or set dir under [workspace] in .wtjail.toml";
            return Err(error.at("workspace.dir").remedy(remedy));
        }
    };

    let main = repo.main_checkout();
    let dir = resolve(&main.join(as_path(&expanded)))
        .context(|| format!("cannot resolve workspace.dir `{written}`"))?;
    if as_path(&expanded).is_relative() {
        notes.print(format!(
            "workspace.dir `{written}` is relative, so it starts from the main checkout {}: {}",
            show(main),
            show(&dir)
        ));
    }
    Ok(dir)
}
