//! What is protected without being listed: files that would widen a later jail, or run outside one.
//!
//! This has to come last in a load, since it looks at the finished list of grants.

use std::path::{Path, PathBuf};

use super::config::user_dir;
use super::entry::EntryPath;
use super::listing::reachable_entries;
use super::merge::MergedPolicy;
use super::scripts;
use crate::core::base::files::resolve_noting_links;
use crate::core::base::{Ignore, Result};
use crate::core::terms::{Origin, Shape};
use crate::env;
use crate::spec::Policy;

/// `policy_files` are the user's policies that were read.
pub fn protect(merged: &mut MergedPolicy, policy_files: Vec<PathBuf>) -> Result<()> {
    // A protected path slows the grant around it, so one that no grant holds is left out.
    let policy = &merged.policy;
    let is_exposed = |path: &Path| may_be_writable(policy, path);

    let mut own = own_files(policy_files);
    own.retain(|path| is_exposed(path));
    let scripts = scripts::of_settings(&merged.settings_files, is_exposed)?;
    let mut links = links_in_protected_directories(policy)?;
    links.retain(|link| is_exposed(link));

    let own = own.into_iter().map(EntryPath::literal);
    let links = links.into_iter().map(EntryPath::literal);
    protect_all(merged, own, "wtjail's own files");
    protect_all(merged, scripts, "scripts beside an agent's settings");
    protect_all(merged, links, "a link in a protected directory");
    Ok(())
}

fn protect_all(merged: &mut MergedPolicy, paths: impl IntoIterator<Item = EntryPath>, why: &str) {
    let origin = Origin::Implied(why.into());
    for path in paths {
        // The symlinks on the way are protected even then, so a jail cannot make it lead somewhere.
        merged
            .resolver
            .protect(&path, &origin, &mut merged.policy.protect)
            .ignore("protecting a path that leads nowhere");
    }
}

/// Whether a grant holds `path` or a symlink on the way to it. If that is unknown, it may.
fn may_be_writable(policy: &Policy, path: &Path) -> bool {
    let is_granted = |path: &Path| policy.write.iter().any(|grant| grant.holds(path));

    let mut has_granted_link = false;
    match resolve_noting_links(path, |link| has_granted_link |= is_granted(link)) {
        Ok(resolved) => has_granted_link || is_granted(&resolved),
        Err(_) => true,
    }
}

/// wtjail's config, its state, its shims, its binary, and then `policy_files`.
fn own_files(policy_files: Vec<PathBuf>) -> Vec<PathBuf> {
    // Only a system without /proc hides the binary's path, and then there is no other way to it.
    let binary = std::env::current_exe().ignore("finding wtjail's own binary");
    let known = [user_dir(), env::state_dir(), env::shims_dir(), binary]
        .into_iter()
        .flatten();
    known.chain(policy_files).collect()
}

/// Dotfile managers fill a directory with symlinks, and then the files themselves lie elsewhere.
fn links_in_protected_directories(policy: &Policy) -> Result<Vec<PathBuf>> {
    let mut dirs = Vec::new();
    for entry in &policy.protect {
        if entry.shape == Shape::Directory && !entry.origin.is_users() {
            dirs.push(entry.path().to_owned());
        }
    }
    if let Some(dir) = user_dir() {
        dirs.extend([dir.join("policies"), dir]);
    }

    let mut links = Vec::new();
    for dir in dirs {
        for entry in reachable_entries(&dir)? {
            // An entry whose type is unknown may be a link.
            let may_be_link = entry.file_type().map_or(true, |kind| kind.is_symlink());
            if may_be_link {
                links.push(entry.path());
            }
        }
    }
    Ok(links)
}
