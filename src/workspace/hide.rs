//! Keeps shared paths out of one worktree's `git status`.
//!
//! Git has no ignore file for a single worktree, and `info/exclude` would hide the meta-root's files too. So the
//! shared config gets an `includeIf` for this worktree alone, which sets `core.excludesFile`.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;

use super::git::{git, output};
use super::workspaces::Workspaces;
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::{IfPresent, read_if_present};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result, glob};
use crate::core::repo::{Checkout, MAX_GIT_FILE};
use crate::core::store::{StateDir, hiding_files};
use crate::env::directory_or;
use crate::status::is_ignored;

fn section(admin: &Path, rest: &str) -> OsString {
    OsString::from_vec(
        [
            b"includeIf.",
            &*glob::gitdir_condition(admin),
            rest.as_bytes(),
        ]
        .concat(),
    )
}

pub fn add(workspaces: &Workspaces, checkout: &Checkout, paths: &[PathBuf]) -> Result<()> {
    let Some(admin) = checkout.admin() else {
        return Ok(());
    };
    if paths
        .iter()
        .all(|path| is_ignored(checkout, path).is_ok_and(|ignored| ignored))
    {
        return Ok(());
    }
    let (repo, [config, ignore]) = (&checkout.repo, hiding_files(admin));
    // Git reads only one excludes file, so the user's patterns are copied into this one.
    let users = output(git(repo)?.args(["config", "--path", "core.excludesFile"]))
        .ignore("looking up core.excludesFile, which need not be set")
        .map(|path| checkout.root.join(as_path(&path)));
    let users =
        users.or_else(|| Some(directory_or("XDG_CONFIG_HOME", ".config")?.join("git/ignore")));
    // Git too goes on without a file that it cannot read.
    let mut patterns = users
        .and_then(|path| {
            read_if_present(&path, MAX_GIT_FILE).ignore("reading the user's ignore file")?
        })
        .unwrap_or_default();
    for path in paths {
        patterns.extend([b"\n/", &*glob::escape(of_path(path)).replace(" ", "\\ ")].concat());
    }
    patterns.push(b'\n');
    let state = StateDir::of(&repo.common);
    state
        .write(&ignore, &patterns)
        .context(|| format!("cannot write {}", show(state.path(&ignore))))?;
    let _exclusive = workspaces.lock_config()?;
    output(
        git(repo)?
            .args(["config", "--file"])
            .arg(state.path(&config))
            .arg("core.excludesFile")
            .arg(state.path(&ignore)),
    )?;
    output(
        git(repo)?
            .args(["config", "--local"])
            .arg(section(admin, ".path"))
            .arg(state.path(&config)),
    )
    .map(drop)
}

pub fn forget(workspaces: &Workspaces, admin: &Path) {
    let state = StateDir::of(&workspaces.repo.common);
    let files = hiding_files(admin).map(|file| state.path(file));
    if files.iter().any(|file| file.exists()) {
        let _exclusive = workspaces.lock_config().ignore("locking the config");
        // Git passes over an include whose file is gone, so a failure here is harmless.
        git(&workspaces.repo)
            .and_then(|mut git| {
                output(
                    git.args(["config", "--local", "--remove-section"])
                        .arg(section(admin, "")),
                )
            })
            .ignore("removing an include");
        for file in files {
            fs::remove_file(file)
                .if_present()
                .ignore("removing a file that hid shared paths");
        }
    }
}
