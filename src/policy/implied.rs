//! What is protected without being listed: files that would widen a later jail, or run outside one.

use std::fs;
use std::path::{Path, PathBuf};

use super::config::user_dir;
use super::entry::{Named, Resolver};
use super::scripts;
use crate::core::base::Ignore;
use crate::core::base::files::resolve_noting_links;
use crate::core::terms::{Origin, Shape};
use crate::env;
use crate::spec::Policy;

/// `files` are the user's policies that were read, and `settings` the entries of `protect_scripts_of`.
pub fn protect(
    policy: &mut Policy,
    resolver: &mut Resolver,
    files: Vec<PathBuf>,
    settings: &[PathBuf],
) {
    // A protected path slows the grant around it, so one that no grant holds is left out.
    let matters = |path: &Path| {
        let mut is_granted = false;
        let mut look =
            |path: &Path| is_granted |= policy.write.iter().any(|grant| grant.holds(path));
        resolve_noting_links(path, &mut look)
            .inspect(|resolved| look(resolved))
            .is_err()
            || is_granted
    };
    let file = |path: PathBuf| Named {
        path,
        is_pattern: false,
    };
    let own = [user_dir(), env::state_dir(), std::env::current_exe().ok()]
        .into_iter()
        .flatten();
    let own: Vec<_> = own
        .chain(files)
        .filter(|path| matters(path))
        .map(file)
        .collect();
    let found = scripts::of_settings(settings, matters);
    let patterns = found.patterns.into_iter().map(|path| Named {
        path,
        is_pattern: true,
    });
    let scripts = found.files.into_iter().map(file).chain(patterns).collect();
    let linked = links_in_protected_directories(policy)
        .filter(|link| matters(link))
        .map(file)
        .collect();
    let reasons = [
        "wtjail's own files",
        "scripts beside an agent's settings",
        "a link in a protected directory",
    ];
    for (paths, reason) in [own, scripts, linked].into_iter().zip(reasons) {
        for named in paths {
            let origin = Origin::Implied(reason.into());
            resolver
                .protect(&named, &origin, &mut policy.protect)
                .ignore("protecting a path that leads nowhere");
        }
    }
}

/// Dotfile managers fill a directory with symlinks, and then the files themselves lie elsewhere.
fn links_in_protected_directories(policy: &Policy) -> impl Iterator<Item = PathBuf> {
    let built_in = policy
        .protect
        .iter()
        .filter(|entry| entry.shape == Shape::Directory && !entry.origin.is_users());
    let own = user_dir()
        .into_iter()
        .flat_map(|dir| [dir.join("policies"), dir]);
    let entries = built_in
        .map(|entry| entry.path().to_owned())
        .chain(own)
        .flat_map(fs::read_dir)
        .flatten()
        .flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| entry.path())
}
