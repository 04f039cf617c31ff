//! The set-up that a project's own files suggest, for `wtjail init`.
//!
//! It relies on the built-in list of lock files and their install commands.

use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::env_files::SecretFinder;
use super::git::{GitSession, git, output_within};
use super::wait::LONG_STEP;
use crate::core::base::{Context, Result};
use crate::core::repo::{Main, Repo};
use crate::policy::builtin;

/// Values for two of the `[workspace]` settings.
#[derive(Serialize)]
pub struct Inferred {
    pub post_create: Vec<String>,
    pub symlinks: Vec<String>,
    /// The `.env` files that are left out of `symlinks` for what is in them.
    pub not_shared: Vec<NotShared>,
}

#[derive(Serialize)]
pub struct NotShared {
    pub path: String,
    pub why: String,
}

#[derive(Deserialize)]
struct Installers {
    /// The installers of one group are alternatives, and the first that fits is taken.
    groups: Vec<Vec<Installer>>,
}

#[derive(Deserialize)]
struct Installer {
    files: Vec<String>,
    command: String,
}

impl Installer {
    fn fits(&self, tree: &gix::Tree<'_>) -> bool {
        self.files
            .iter()
            .all(|file| tree.find_entry(file.as_str()).is_some())
    }
}

impl Inferred {
    pub fn of(repo: &Repo) -> Result<Self> {
        let mut inferred = Self {
            post_create: install_commands(repo)?,
            symlinks: Vec::new(),
            not_shared: Vec::new(),
        };
        if repo.main == Main::Bare {
            return Ok(inferred);
        }

        let finder = SecretFinder::new()?;
        for path in env_files(repo)? {
            match finder.objection(&repo.main_checkout().join(&path)) {
                Some(why) => inferred.not_shared.push(NotShared { path, why }),
                None => inferred.symlinks.push(path),
            }
        }
        Ok(inferred)
    }
}

/// A lock file counts only if it is committed, since a workspace would lack it otherwise.
fn install_commands(repo: &Repo) -> Result<Vec<String>> {
    let objects = repo.open()?;
    let Some(head) = repo.refs.head_id(&repo.common)? else {
        return Ok(Vec::new());
    };
    let failed = || "cannot read the main checkout's commit";
    let commit = objects.find_commit(head).context(failed)?;
    let tree = commit.tree().context(failed)?;

    let installers: Installers = toml::from_str(builtin::INSTALL)
        .context(|| "the built-in list of lock files is damaged")?;
    let mut commands = Vec::new();
    for group in installers.groups {
        if let Some(installer) = group.into_iter().find(|installer| installer.fits(&tree)) {
            commands.push(installer.command);
        }
    }
    Ok(commands)
}

/// The ignored `.env` files of the main checkout.
fn env_files(repo: &Repo) -> Result<Vec<String>> {
    let mut list = git(repo)?;
    list.args(["ls-files", "-z", "--others", "--ignored"]);
    list.args(["--exclude-standard", "--directory"]);
    let ignored = output_within(&mut list, LONG_STEP, GitSession::Shared)?;

    let mut files = Vec::new();
    for path in ignored.split_str("\0") {
        // The config file cannot name a path that is not UTF-8, or that has a line break.
        if let Ok(path) = std::str::from_utf8(path)
            && !path.contains('\n')
            && is_shareable_env_file(path)
        {
            files.push(path.to_owned());
        }
    }
    Ok(files)
}

/// Files for production are left out, because no worker should get them by accident.
fn is_shareable_env_file(path: &str) -> bool {
    let name = path.rsplit_once('/').map_or(path, |(_, name)| name);
    (name == ".env" || name.starts_with(".env.")) && !name.contains("prod")
}
