//! A workspace's submodules, at any depth, copied from a checkout that has them. No network is
//! used.
//!
//! Git does the work in a jail, since `.gitmodules` comes with the project's code.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::WrittenWorktree;
use super::probe::{has_content, has_no_symlinks, inside_checkout};
use crate::core::base::Result;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::text::show;
use crate::core::repo::{name_of, read_config};
use crate::wording::{shell_word, warn};

const SCRIPT: &str = include_str!("submodule.sh");

struct Submodule {
    name: Bytes,
    /// From the root of its superproject.
    path: PathBuf,
}

pub(super) struct SubmoduleCopier<'a> {
    pub worktree: WrittenWorktree<'a>,
    /// Whether to warn of one that no source has checked out.
    pub wants_all: bool,
    /// Whether one that is checked out already is brought to its commit. It must hold no work.
    pub updates: bool,
}

impl SubmoduleCopier<'_> {
    /// `sources` are the roots of other checkouts. What cannot be had is only a warning.
    pub fn copy_from(&self, sources: &[PathBuf]) {
        self.copy_below(Path::new(""), sources);
    }

    /// `parent` is the superproject, from the worktree's root. `sources` are its counterparts.
    fn copy_below(&self, parent: &Path, sources: &[PathBuf]) {
        let dir = self.worktree.root.join(parent);
        let listed = match listed_in(&dir) {
            Ok(listed) => listed,
            Err(error) => return warn(format!("submodules are left out: {}", error.message)),
        };
        if listed.is_empty() {
            return;
        }
        let checked_out: Vec<_> = sources
            .iter()
            .flat_map(|root| checked_out_in(root))
            .collect();

        for Submodule { name, path } in listed {
            let relative = parent.join(&path);
            let own = dir.join(&path);
            // Git makes a directory for each submodule of the commit, unless it is sparse.
            if !own.is_dir() || !has_no_symlinks(&own) {
                continue;
            }
            let copies = checked_out.iter().filter(|(other, _)| *other == name);
            let copies: Vec<_> = copies.map(|(_, root)| root.clone()).collect();

            let is_there = own.join(".git").exists();
            let is_due = if is_there {
                self.updates
            } else {
                !has_content(&own)
            };
            if is_due && copies.is_empty() && self.wants_all && !is_there {
                self.warn_of(&relative, "the main checkout does not have it");
            } else if is_due
                && !copies.is_empty()
                && let Err(error) = self.check_out(parent, &name, &path, &copies)
            {
                self.warn_of(&relative, &error.message);
            }
            self.copy_below(&relative, &copies);
        }
    }

    fn check_out(
        &self,
        parent: &Path,
        name: &Bytes,
        path: &Path,
        copies: &[PathBuf],
    ) -> Result<()> {
        let depth = if parent.as_os_str().is_empty() {
            "top"
        } else {
            "nested"
        };
        let mut command = ["sh", "-c", SCRIPT, "submodule"].map(OsStr::new).to_vec();
        command.extend([
            parent.as_os_str(),
            depth.as_ref(),
            OsStr::from_bytes(name),
            path.as_os_str(),
        ]);
        command.extend(copies.iter().map(|root| root.as_os_str()));
        self.worktree.run(&command)
    }

    fn warn_of(&self, path: &Path, why: &str) {
        let name = shell_word(&show(name_of(self.worktree.root)));
        warn(format!(
            "the submodule {} is left out: {why}; to fetch it:  \
             wtjail --worktree {name} -- git submodule update --init --recursive",
            show(path)
        ));
    }
}

/// The submodules that the checkout at `root` has checked out, each by its name and its own root.
pub(super) fn checked_out_in(root: &Path) -> Vec<(Bytes, PathBuf)> {
    // A source whose list cannot be read offers nothing.
    let listed = listed_in(root).into_iter().flatten();
    let found = listed.map(|submodule| (submodule.name, root.join(submodule.path)));
    found.filter(|(_, dir)| dir.join(".git").exists()).collect()
}

/// What `.gitmodules` lists, without an entry whose name or path leads elsewhere.
fn listed_in(root: &Path) -> Result<Vec<Submodule>> {
    let config = read_config(&root.join(".gitmodules"))?;
    let mut listed = Vec::new();
    for section in config.sections_by_name("submodule").into_iter().flatten() {
        if let Some(name) = section.header().subsection_name()
            && gix::validate::submodule::name(name).is_ok()
            && let Some(path) = section.value("path")
            && let Some(path) = inside_checkout(as_path(&path))
        {
            let name = Bytes(name.to_vec());
            listed.push(Submodule { name, path });
        }
    }
    Ok(listed)
}
