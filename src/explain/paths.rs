//! Hints for a path that a jail's plan closes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::offer;
use super::tried::{Hint, Tried};
use crate::core::base::text::show;
use crate::core::broker::{Jail, Wanted};
use crate::core::call::Claim;
use crate::core::plan::{Denial, Plan};
use crate::core::store::is_tmpdir_name;
use crate::core::terms::Zone;
use crate::policy::{Offerable, profile_for};
use crate::{agents, env};

/// Parts of the names under which Chromium runs.
const CHROMIUM: [&str; 4] = ["chrom", "headless_shell", "electron", "msedge"];
/// The files in `/proc` that set up a user namespace.
const USER_MAPS: [&str; 3] = ["uid_map", "gid_map", "setgroups"];

/// `jail` is the one whose plan closes `path`.
pub fn hint(jail: &Jail, path: &Path, denial: Denial, tried: &Tried<'_>) -> Hint {
    let mut hint = match hint_for_program(path, tried.claim) {
        Some(text) => Hint::plain(text),
        None => hint_for_place(jail, path, denial, tried),
    };

    if let Some(entry) = jail.shared_entry(path) {
        // In a home directory that lies in /tmp, another name would not help.
        let is_in_home = env::directory("HOME")
            .is_some_and(|home| path.starts_with(&home) && home.starts_with(entry));
        if let Some(store) = entry.parent().filter(|dir| !is_for_everyone(dir)) {
            let store = show(store);
            hint.text = format!(
                "a jail may add to {store}, and change nothing that others have put there; do \
                 this outside the jail"
            );
        } else if !is_in_home {
            hint.text = format!(
                "{} {}; choose another name, {}",
                show(entry),
                whose(jail, entry),
                hint.text
            );
        }
    }
    hint
}

/// Some programs cannot work in any jail, and no grant would help them.
fn hint_for_program(path: &Path, claim: &Claim) -> Option<String> {
    if let Some(hint) = agents::sandbox_hint(&claim.name) {
        return Some(hint);
    }

    let maps_users = path.starts_with("/proc") && USER_MAPS.iter().any(|name| path.ends_with(name));
    let hint = if claim.name.starts_with("gpg-agent") {
        "gpg's agent cannot start in the jail; before the run, outside it:  gpgconf --launch \
         gpg-agent"
    } else if maps_users && CHROMIUM.iter().any(|name| claim.name.contains(name)) {
        "Chromium's own sandbox cannot start inside the jail, so it says \"No usable sandbox\"; \
         give it --no-sandbox, and wtjail still confines its writes"
    } else if maps_users {
        "a user namespace cannot be set up inside the jail; turn this program's own sandbox off, \
         or run it outside"
    } else {
        return None;
    };
    Some(hint.to_owned())
}

fn hint_for_place(jail: &Jail, path: &Path, denial: Denial, tried: &Tried<'_>) -> Hint {
    match denial {
        Denial::Link => Hint::plain(
            "this file ties the worktree to its repository, and stays as it is; to use another \
             repository, clone it into $TMPDIR",
        ),
        Denial::Protected => Hint::plain(
            "a policy protects this path, as it takes effect outside the jail; change it from \
             outside",
        ),
        Denial::MainCheckout if jail.plan().zone(path) == Zone::GitDir => Hint::plain(
            "this belongs to the whole Jujutsu repository; run the command outside the jail",
        ),
        Denial::MainCheckout | Denial::Sibling => Hint::plain(same_file_here(&jail.plan(), path)),
        Denial::Outside if path.starts_with("/proc") || path.starts_with("/sys") => Hint::plain(
            "a jail cannot change the kernel's settings, or another process's; do that outside",
        ),
        Denial::Outside if let Some(agent) = agent_of(path) => Hint {
            text: format!("this is one of {agent}'s own files; do without {agent}"),
            wanted: vec![Wanted::Policy(agent.into())],
        },
        Denial::Outside => {
            let roots: Vec<_> = jail.plan().checkouts().map(|own| show(&own.root)).collect();
            Hint {
                text: format!("write in {} or $TMPDIR", roots.join(", ")),
                wanted: offer::grants(jail, path, tried.call),
            }
        }
    }
}

fn agent_of(path: &Path) -> Option<&'static str> {
    let is_for_many = Offerable::get()?.holds_many_tools(path);
    profile_for(path).filter(|_| !is_for_many)
}

/// Points from a file in another checkout to its counterpart in the jail's worktree.
fn same_file_here(plan: &Plan, path: &Path) -> String {
    let worktree = &plan.checkout_for(path).root;
    let other_root = plan.region_of(path).unwrap_or(path);
    let relative = path.strip_prefix(other_root).unwrap_or(path);

    if relative.as_os_str().is_empty() {
        return format!("this worktree is {}", show(worktree));
    }
    match link_to(worktree, relative, path) {
        Some(link) => format!(
            "{} is a symlink to the main checkout's file, so it is read-only here; for a private \
             one, list it under `copy` instead of `symlinks` in [workspace]",
            show(link)
        ),
        None => format!(
            "the same file in this worktree is {}",
            show(worktree.join(relative))
        ),
    }
}

/// The symlink in `worktree` through which its own `relative` path is really `target`.
fn link_to(worktree: &Path, relative: &Path, target: &Path) -> Option<PathBuf> {
    for (part, target) in relative.ancestors().zip(target.ancestors()) {
        if part.as_os_str().is_empty() {
            break;
        }
        let link = worktree.join(part);
        if link.is_symlink() && link.canonicalize().is_ok_and(|resolved| resolved == target) {
            return Some(link);
        }
    }
    None
}

/// Whether it is like `/tmp`, and not a store of a tool's versions.
fn is_for_everyone(dir: &Path) -> bool {
    fs::metadata(dir).is_ok_and(|found| found.mode() & libc::S_IWOTH != 0)
}

/// Says whose an entry of a shared directory is, when it is not the jail's.
fn whose(jail: &Jail, entry: &Path) -> String {
    if let Some(worktree) = jail.shared.maker(entry) {
        if worktree.name.is_empty() {
            return "was made by a jail in the main checkout".to_owned();
        }
        return format!("was made by a jail in the worktree {}", worktree.name);
    }
    if entry.file_name().is_some_and(is_tmpdir_name) {
        return "is another jail's TMPDIR".to_owned();
    }

    match fs::symlink_metadata(entry).map(|found| found.uid()) {
        Ok(uid) if uid != geteuid().as_raw() => format!("belongs to the user with id {uid}"),
        _ => "is the user's, or another repository's: no jail in this worktree made it".to_owned(),
    }
}
