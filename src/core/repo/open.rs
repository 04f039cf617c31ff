//! Opening a repository with gix.
//!
//! gix waits for ever on a FIFO and fails without a current directory, so both are ruled out first.
//! That relies on the lists here naming every file that gix reads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use gix::open::{Options, Permissions, permissions};
use gix::sec::{Permission, Trust};

use super::git_file::{is_enabled, read_config, read_link_file, refuse_special};
use crate::core::base::bytes::as_path;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};

/// What gix reads in a checkout's own git dir, beside its config.
const OWN_FILES: [&str; 3] = ["HEAD", "commondir", "gitdir"];
/// What gix reads in the common dir, beside its config.
const SHARED_FILES: [&str; 5] = [
    "packed-refs",
    "shallow",
    "objects/info/alternates",
    "info/exclude",
    "info/attributes",
];

/// Opens a repository for its objects and settings. Variables such as `GIT_DIR` are not read.
pub fn open_git_dir(git_dir: &Path) -> Result<gix::Repository> {
    let failed = || format!("cannot open the repository {}", show(git_dir));
    refuse_special_files(git_dir).map_err(|error| error.at(failed()))?;
    if env::current_dir().is_err() {
        // Nothing can be made in /proc, so a write to a relative path still fails, as it did in
        // the removed directory.
        env::set_current_dir("/proc").context(failed)?;
    }

    let mut allowed = Permissions::isolated();
    allowed.env.home = Permission::Allow;
    allowed.env.xdg_config_home = Permission::Allow;
    allowed.env.git_prefix = Permission::Allow;
    allowed.config = permissions::Config::all();
    allowed.config.git_binary = false;
    allowed.attributes.git = true;

    // Trust decides whether settings may name programs to run, and wtjail runs none.
    let options = Options::default()
        .permissions(allowed)
        .open_path_as_is(true)
        .with_enforced_trust(Trust::Full);
    gix::open_opts(git_dir, options).context(failed)
}

fn refuse_special_files(git_dir: &Path) -> Result<()> {
    for name in OWN_FILES {
        refuse_special(&git_dir.join(name))?;
    }

    let common = read_link_file(&git_dir.join("commondir"))?;
    let common = common.as_deref().unwrap_or(git_dir);
    for name in SHARED_FILES {
        refuse_special(&common.join(name))?;
    }
    refuse_special_configs(git_dir, common)
}

/// Checks the repository's config, and every file that it includes or names.
fn refuse_special_configs(git_dir: &Path, common: &Path) -> Result<()> {
    let mut pending = vec![common.join("config")];
    let mut seen = HashSet::new();

    while let Some(path) = pending.pop() {
        refuse_special(&path)?;
        // Includes may form a circle. Whatever else is wrong with a file is for gix to report.
        let is_new = fs::canonicalize(&path).is_ok_and(|real| seen.insert(real));
        if !is_new {
            continue;
        }
        let Some(config) = read_config(&path).ignore("looking for includes") else {
            continue;
        };

        if is_enabled(&config, "extensions.worktreeConfig") {
            pending.push(git_dir.join("config.worktree"));
        }
        for name in ["include", "includeIf"] {
            for section in config.sections_by_name(name).into_iter().flatten() {
                for value in section.values("path") {
                    pending.push(path.with_file_name("").join(path_from_setting(&value)));
                }
            }
        }
        for key in ["core.excludesFile", "core.attributesFile"] {
            if let Some(value) = config.string(key) {
                refuse_special(&path_from_setting(&value))?;
            }
        }
    }
    Ok(())
}

/// A path from git's config, with a leading `~/` expanded.
pub fn path_from_setting(value: &[u8]) -> PathBuf {
    match (value.strip_prefix(b"~/"), env::home_dir()) {
        (Some(rest), Some(home)) => home.join(as_path(rest)),
        _ => as_path(value).to_owned(),
    }
}
