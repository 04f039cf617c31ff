//! Opening a repository with gix, which waits for ever on a FIFO and fails without a current directory.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::git_file::{read_config, read_link_file, refuse_special};
use crate::core::base::bytes::as_path;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};

/// What gix reads in a checkout's own git dir, and in the common dir, beside their settings.
const OWN_FILES: [&str; 3] = ["HEAD", "commondir", "gitdir"];
const SHARED_FILES: [&str; 5] = [
    "packed-refs",
    "shallow",
    "objects/info/alternates",
    "info/exclude",
    "info/attributes",
];

/// Opens a repository for its objects and settings. The environment's `GIT_DIR` and its kin are not read.
pub fn open_git_dir(git_dir: &Path) -> Result<gix::Repository> {
    let failed = || format!("cannot open the repository {}", show(git_dir));
    refuse_special_files(git_dir).map_err(|error| error.at(failed()))?;
    if std::env::current_dir().is_err() {
        // Nothing can be made in /proc, so a write to a relative path fails as it did in the removed directory.
        std::env::set_current_dir("/proc").context(failed)?;
    }
    let mut permissions = gix::open::Permissions::isolated();
    permissions.env.home = gix::sec::Permission::Allow;
    permissions.env.xdg_config_home = gix::sec::Permission::Allow;
    permissions.env.git_prefix = gix::sec::Permission::Allow;
    permissions.config = gix::open::permissions::Config {
        git_binary: false,
        ..gix::open::permissions::Config::all()
    };
    permissions.attributes.git = true;
    // Trust decides whether settings may name programs to run, and wtjail runs none.
    let options = gix::open::Options::default()
        .permissions(permissions)
        .open_path_as_is(true)
        .with_enforced_trust(gix::sec::Trust::Full);
    gix::open_opts(git_dir, options).context(failed)
}

fn refuse_special_files(git_dir: &Path) -> Result<()> {
    OWN_FILES
        .iter()
        .try_for_each(|name| refuse_special(&git_dir.join(name)))?;
    let common = read_link_file(&git_dir.join("commondir"))?.unwrap_or_else(|| git_dir.to_owned());
    SHARED_FILES
        .iter()
        .try_for_each(|name| refuse_special(&common.join(name)))?;
    let (mut configs, mut seen) = (vec![common.join("config")], HashSet::new());
    while let Some(path) = configs.pop() {
        refuse_special(&path)?;
        // Includes may form a circle. What else is wrong with a file is for gix to judge.
        let is_new = fs::canonicalize(&path).is_ok_and(|real| seen.insert(real));
        let Some(config) = is_new
            .then(|| read_config(&path).ignore("looking for includes"))
            .flatten()
        else {
            continue;
        };
        if config.boolean("extensions.worktreeConfig").ok().flatten() == Some(true) {
            configs.push(git_dir.join("config.worktree"));
        }
        let includes = ["include", "includeIf"]
            .into_iter()
            .filter_map(|name| config.sections_by_name(name))
            .flatten();
        let included = includes.flat_map(|section| section.values("path"));
        configs.extend(included.map(|value| path.with_file_name("").join(with_home(&value))));
        for value in ["core.excludesFile", "core.attributesFile"]
            .into_iter()
            .filter_map(|key| config.string(key))
        {
            refuse_special(&with_home(&value))?;
        }
    }
    Ok(())
}

/// A path from git's config, with a leading `~/` expanded.
pub fn with_home(value: &[u8]) -> PathBuf {
    match (value.strip_prefix(b"~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(as_path(rest)),
        _ => as_path(value).to_owned(),
    }
}
