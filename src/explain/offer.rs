//! The grants that a hint offers for a path, chosen so that one more try is enough.
//!
//! A tool that was refused its first file will want others, so it is offered its whole directory.

use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;

use crate::core::base::text::show;
use crate::core::broker::{Jail, Wanted};
use crate::core::call::{Call, Op};
use crate::core::plan::{Access, Denial, Plan, file_of_companion};
use crate::core::store::is_tmpdir_name;
use crate::discover::{directories_near, is_git_dir};
use crate::policy::Offerable;

/// What `call` needs for `path` and for its other end. It is empty unless all of that can be
/// offered.
pub fn grants(jail: &Jail, path: &Path, call: Option<&Call>) -> Vec<Wanted> {
    let op = call.map(|call| &call.op);
    let ends = call
        .into_iter()
        .flat_map(|call| call.destination.iter().chain([&call.target]));
    let other_ends = ends
        .map(|end| end.path.as_path())
        .filter(|end| *end != path && matches!(jail.access(end), Access::Denied(_)));
    let closed: Vec<_> = [path].into_iter().chain(other_ends).collect();

    let plan = jail.plan();
    let each = closed.into_iter().map(|end| grant_for(&plan, end, op));
    let mut grants: Vec<_> = each.collect::<Option<_>>().unwrap_or_default();
    grants.dedup();
    grants.into_iter().map(Wanted::Path).collect()
}

fn grant_for(plan: &Plan, path: &Path, op: Option<&Op>) -> Option<PathBuf> {
    let lists = Offerable::get()?;
    if plan.classify(path) != Access::Denied(Denial::Outside) || is_in_a_checkout(lists, path) {
        return None;
    }
    let needed = narrowest_grant(path, op)?;

    // What is deleted or moved seldom goes alone.
    let takes_a_name = matches!(op, Some(Op::Unlink | Op::Rename { .. }));
    // A private directory may be one of `mkdtemp`'s, even if its name reads like a word.
    let may_be_temporary = op.is_some_and(makes_a_private_directory);
    let remote = path.ancestors().find(|dir| is_git_dir(dir));
    let parent = path.parent().filter(|_| takes_a_name || may_be_temporary);
    let widest = remote.or(lists.tool_of(&needed)).or(parent);

    let within = |dir: &&Path| *dir == needed || widest.is_some_and(|top| dir.starts_with(top));
    let choices: Vec<_> = needed.ancestors().take_while(within).collect();
    // Inside a directory that may not be offered, a file that is harmless alone may be.
    let can_offer = |choice: &&Path| lists.allows(choice) && !opens_others_work(plan, choice);
    choices
        .into_iter()
        .rev()
        .find(can_offer)
        .map(Path::to_owned)
}

/// The narrowest `--allow` with which `op` on `path` would work.
fn narrowest_grant(path: &Path, op: Option<&Op>) -> Option<PathBuf> {
    if let Some(file) = file_of_companion(path) {
        return Some(file);
    }
    // The next try has another name; or `--allow` would follow the link. Either way, only the
    // directory helps.
    let is_temporary = |op| opens_like_mkstemp(op) || has_random_name(op, path);
    if op.is_some_and(is_temporary) || path.is_symlink() {
        return path.parent().map(Path::to_owned);
    }
    let mut ancestors = path.ancestors();
    let highest_missing = ancestors.find(|path| path.parent().is_none_or(Path::exists));
    highest_missing.map(Path::to_owned)
}

/// A home directory that is kept in git is no checkout to its user.
fn is_in_a_checkout(lists: &Offerable, path: &Path) -> bool {
    let holds_home = |dir: &Path| {
        lists
            .home
            .as_ref()
            .is_some_and(|home| home.starts_with(dir))
    };
    path.ancestors()
        .take_while(|dir| !holds_home(dir))
        .any(is_checkout)
}

/// A bare repository counts once it has worktrees. Without, it is a remote.
fn is_checkout(dir: &Path) -> bool {
    dir.join(".git").exists() || (is_git_dir(dir) && dir.join("worktrees").exists())
}

/// Whether it holds a checkout or a shared directory, or is in another jail's TMPDIR.
fn opens_others_work(plan: &Plan, grant: &Path) -> bool {
    let mut shared = plan.shared.iter();
    let entry = plan.shared_entry(grant).and_then(Path::file_name);
    plan.holds_a_checkout(grant)
        || shared.any(|dir| dir.starts_with(grant))
        || entry.is_some_and(is_tmpdir_name)
        || directories_near(grant).iter().any(|dir| is_checkout(dir))
}

/// Programs that copy a private file open it only to write, so they do not count.
fn opens_like_mkstemp(op: &Op) -> bool {
    let Op::Open { flags, mode } = op else {
        return false;
    };
    flags.contains(OFlag::O_EXCL | OFlag::O_RDWR) && mode & 0o777 == 0o600
}

fn makes_a_private_directory(op: &Op) -> bool {
    matches!(op, Op::Mkdir { mode } if mode & 0o077 == 0)
}

/// Whether the name looks made up for this one call. A random name can also look like a word.
fn has_random_name(op: &Op, path: &Path) -> bool {
    let is_exclusive = match op {
        Op::Open { flags, .. } => flags.contains(OFlag::O_EXCL),
        _ => makes_a_private_directory(op),
    };
    let Some(name) = path.file_name().filter(|_| is_exclusive).map(show) else {
        return false;
    };

    let is_jumble =
        |word: &str| word.len() >= 6 && word.bytes().skip(1).any(|byte| !byte.is_ascii_lowercase());
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    name.trim_start_matches('.').starts_with("tmp") || words.any(is_jumble)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exclusive_create_with_a_jumbled_name_is_random() {
        let exclusive = Op::Open {
            flags: OFlag::O_CREAT | OFlag::O_EXCL,
            mode: 0o600,
        };
        let plain = Op::Open {
            flags: OFlag::O_CREAT,
            mode: 0o600,
        };

        assert!(has_random_name(&exclusive, Path::new("/a/sedAb12Cd")));
        assert!(!has_random_name(&exclusive, Path::new("/a/settings.json")));
        assert!(!has_random_name(&plain, Path::new("/a/sedAb12Cd")));
    }
}
