//! The set-up that a project's own files suggest, for `wtjail init`.

use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::git::{Session, git, output_within};
use super::wait::LONG_STEP;
use crate::core::base::{Context, Result};
use crate::core::repo::{Main, Repo};
use crate::policy::builtin;

#[derive(Serialize)]
pub struct Inferred {
    pub post_create: Vec<String>,
    pub symlinks: Vec<String>,
}

#[derive(Deserialize)]
struct Installers {
    groups: Vec<Vec<Installer>>,
}

#[derive(Deserialize)]
struct Installer {
    files: Vec<String>,
    command: String,
}

impl Inferred {
    pub fn of(repo: &Repo) -> Result<Self> {
        Ok(Self {
            post_create: install_commands(repo)?,
            symlinks: if repo.main == Main::Bare {
                Vec::new()
            } else {
                env_files(repo)?
            },
        })
    }
}

/// A lock file counts only if it is committed, since a workspace would lack it otherwise.
fn install_commands(repo: &Repo) -> Result<Vec<String>> {
    let (objects, failed) = (repo.open()?, || "cannot read the main checkout's commit");
    let Some(head) = repo.refs.head_id(&repo.common)? else {
        return Ok(Vec::new());
    };
    let tree = objects
        .find_commit(head)
        .context(failed)?
        .tree()
        .context(failed)?;
    let Installers { groups } = toml::from_str(builtin::INSTALL)
        .context(|| "the built-in list of lock files is damaged")?;
    let fits = |installer: &Installer| {
        installer
            .files
            .iter()
            .all(|file| tree.find_entry(file.as_str()).is_some())
    };
    Ok(groups
        .into_iter()
        .filter_map(|group| group.into_iter().find(fits))
        .map(|installer| installer.command)
        .collect())
}

/// Those for production are left out: no worker should get them without being meant to.
fn env_files(repo: &Repo) -> Result<Vec<String>> {
    let mut list = git(repo)?;
    list.args([
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]);
    let ignored = output_within(&mut list, LONG_STEP, Session::Shared)?;
    let is_wanted = |path: &&str| {
        let name = path.rsplit('/').next().unwrap_or_default();
        (name == ".env" || name.starts_with(".env."))
            && !name.contains("prod")
            && !path.contains('\n')
    };
    Ok(ignored
        .split_str("\0")
        .flat_map(std::str::from_utf8)
        .filter(is_wanted)
        .map(str::to_owned)
        .collect())
}
