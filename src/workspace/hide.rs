//! Keeps shared paths out of one worktree's `git status`.
//!
//! Git has no ignore file for a single worktree, and `info/exclude` would hide the main checkout's
//! files too. So the shared config gets an `includeIf` for this worktree alone, which sets
//! `core.excludesFile` to a file in the state directory.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use super::git::{git, output};
use super::locks;
use super::notes::Notes;
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::{IfPresent, read_if_present};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result, glob};
use crate::core::repo::{Checkout, MAX_GIT_FILE, Repo};
use crate::core::store::{StateDir, hiding_files};
use crate::env::directory_or;
use crate::status::is_ignored;

/// Hides `paths`, which are relative to the root of `checkout`.
pub(super) fn add(checkout: &Checkout, paths: &[PathBuf], notes: Notes) -> Result<()> {
    let Some(admin) = checkout.admin() else {
        return Ok(());
    };
    // A path that cannot be shown to be ignored already is hidden, which does no harm.
    if paths
        .iter()
        .all(|path| matches!(is_ignored(checkout, path), Ok(true)))
    {
        return Ok(());
    }

    // Git reads only one excludes file, so the user's patterns are copied into this one.
    let mut patterns = users_patterns(checkout)?;
    for path in paths {
        patterns.extend(b"\n/");
        patterns.extend(glob::escape(of_path(path)).replace(" ", "\\ "));
    }
    patterns.push(b'\n');

    let repo = &checkout.repo;
    let state = StateDir::of(&repo.common);
    let [config_name, ignore_name] = hiding_files(admin);
    let config_file = state.path(config_name);
    let ignore_file = state.path(&ignore_name);
    state
        .write(&ignore_name, &patterns)
        .context(|| format!("cannot write {}", show(&ignore_file)))?;

    let _exclusive = locks::config(repo, notes)?;
    let mut set_excludes = git(repo)?;
    set_excludes.args(["config", "--file"]).arg(&config_file);
    set_excludes.arg("core.excludesFile").arg(&ignore_file);
    output(&mut set_excludes)?;

    let mut key = include_section(admin);
    key.push(".path");
    let mut include = git(repo)?;
    include.args(["config", "--local"]);
    include.arg(key).arg(&config_file);
    output(&mut include)?;
    Ok(())
}

/// The content of the excludes file that git would otherwise read.
fn users_patterns(checkout: &Checkout) -> Result<Vec<u8>> {
    let mut query = git(&checkout.repo)?;
    query.args(["config", "--path", "core.excludesFile"]);
    let configured =
        output(&mut query).ignore("looking up core.excludesFile, which need not be set");

    let file = if let Some(path) = configured {
        checkout.root.join(as_path(&path))
    } else if let Some(config_home) = directory_or("XDG_CONFIG_HOME", ".config") {
        config_home.join("git/ignore")
    } else {
        return Ok(Vec::new());
    };

    // Git too goes on without a file that it cannot read.
    match read_if_present(&file, MAX_GIT_FILE).ignore("reading the user's ignore file") {
        Some(Some(patterns)) => Ok(patterns),
        Some(None) | None => Ok(Vec::new()),
    }
}

/// Takes back `add` for the worktree of `admin`.
///
/// Git passes over an include whose file is gone, so a failure here is harmless.
pub(super) fn forget(repo: &Repo, admin: &Path, notes: Notes) {
    let state = StateDir::of(&repo.common);
    let files = hiding_files(admin).map(|file| state.path(file));
    if !files.iter().any(|file| file.exists()) {
        return;
    }

    let _exclusive = locks::config(repo, notes).ignore("locking the config");
    remove_include(repo, admin).ignore("removing an include");
    for file in files {
        fs::remove_file(file)
            .if_present()
            .ignore("removing a file that hid shared paths");
    }
}

fn remove_include(repo: &Repo, admin: &Path) -> Result<()> {
    let mut remove = git(repo)?;
    remove.args(["config", "--local", "--remove-section"]);
    remove.arg(include_section(admin));
    output(&mut remove)?;
    Ok(())
}

/// The section of the shared config that applies only to the worktree of `admin`.
fn include_section(admin: &Path) -> OsString {
    let condition = glob::gitdir_condition(admin);
    OsString::from_vec([b"includeIf.", &*condition].concat())
}
