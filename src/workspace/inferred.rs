//! The set-up that a project's own files suggest, for `wtjail init`.

use gix::bstr::ByteSlice;
use serde::Serialize;

use super::env_files::SecretFinder;
use super::furnish::CRYPT_KEYS;
use super::git::{GitSession, git, output_within};
use super::included;
use super::manifests::Manifests;
use super::submodules::checked_out_in;
use super::wait::LONG_STEP;
use crate::core::base::Result;
use crate::core::repo::{Main, Repo};
use crate::wording::counted;

/// Values for the `[workspace]` settings.
#[derive(Default, Serialize)]
pub struct Inferred {
    pub post_create: Vec<String>,
    pub symlinks: Vec<String>,
    /// The `.env` files that are left out of `symlinks` for what is in them.
    pub not_shared: Vec<NotShared>,
    pub copy: Vec<String>,
    pub check: Option<String>,
    /// What a workspace gets with no setting, in words.
    #[serde(skip)]
    pub unasked: Vec<String>,
}

#[derive(Serialize)]
pub struct NotShared {
    pub path: String,
    pub why: String,
}

impl Inferred {
    pub fn of(repo: &Repo) -> Result<Self> {
        let objects = repo.open()?;
        let manifests = Manifests::of(repo, &objects)?;
        let mut inferred = Self {
            post_create: manifests.install_commands()?,
            check: manifests.check()?,
            ..Self::default()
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
        inferred.symlinks.extend(manifests.dependencies_beside()?);
        inferred.copy = manifests.environments();
        inferred.unasked = given_unasked(repo);
        Ok(inferred)
    }
}

fn given_unasked(repo: &Repo) -> Vec<String> {
    let main = repo.main_checkout();
    let mut given = Vec::new();
    match checked_out_in(main).len() {
        0 => {}
        count => given.push(counted(count, "submodule")),
    }
    if main.join(included::LIST).is_file() {
        given.push(format!("the files in {}", included::LIST));
    }
    if repo.common.join(CRYPT_KEYS).is_dir() {
        given.push("git-crypt's keys".into());
    }
    given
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
