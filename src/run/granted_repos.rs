//! Finding the other repositories that the user's grants open. No git rules hold in those.
//!
//! It looks only near the top of each grant, since a launch cannot wait for a whole tree.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use super::request::Launch;
use crate::core::base::text::show;
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::terms::{Grant, Shape};
use crate::discover::{checkout_at, is_git_dir};
use crate::wording::shell_word;

/// How many directories of one grant are looked at, nearest first.
const MAX_DIRECTORIES: usize = 100;
const MAX_DEPTH: usize = 2;

/// One note for each grant that holds another repository, or a worktree of one.
pub fn notes(launch: &Launch) -> Vec<String> {
    let policy = &launch.spec.policy;
    let is_users_directory =
        |grant: &&Grant| grant.origin.is_users() && grant.shape == Shape::Directory;
    let grants = policy.write.iter().filter(is_users_directory);
    grants.filter_map(|grant| note_on(grant, launch)).collect()
}

fn note_on(grant: &Grant, launch: &Launch) -> Option<String> {
    let is_the_jails = |common: &Path| launch.checkouts().any(|own| own.repo.common == common);
    let granted = format!("{} grants {}", grant.origin, grant.path);
    let unprotected = |git_dir: &Path| {
        format!(
            "{granted}, which opens the repository {}, so its branches are not protected; \
             for that, pass a linked worktree of it with --with",
            show(git_dir)
        )
    };

    if let Some(git_dir) = grant.path().ancestors().find(|dir| is_git_dir(dir)) {
        return (!is_the_jails(git_dir)).then(|| unprotected(git_dir));
    }

    let mut worktree: Option<Checkout> = None;
    for dir in directories_near(grant.path()) {
        if is_git_dir(&dir) && !is_the_jails(&dir) {
            return Some(unprotected(&dir));
        }
        // What cannot be read as a checkout is none to git either.
        if let Ok(Some(found)) = checkout_at(&dir)
            && !is_the_jails(&found.repo.common)
        {
            if grant.holds(&found.repo.common) {
                return Some(unprotected(&found.repo.common));
            }
            let is_linked = found.kind != CheckoutKind::Main;
            worktree = worktree.or(is_linked.then_some(found));
        }
    }

    let root = shell_word(&show(worktree?.root));
    Some(format!(
        "{granted}, but git cannot commit in the worktree {root}; for that, pass --with {root}"
    ))
}

/// `top`, and then the directories below it. What cannot be listed is passed over.
fn directories_near(top: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = VecDeque::from([(top.to_owned(), 0)]);
    while found.len() < MAX_DIRECTORIES
        && let Some((dir, depth)) = pending.pop_front()
    {
        if depth < MAX_DEPTH
            && pending.len() < MAX_DIRECTORIES
            && let Ok(entries) = fs::read_dir(&dir)
        {
            for entry in entries.flatten().take(10 * MAX_DIRECTORIES) {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push_back((entry.path(), depth + 1));
                }
            }
        }
        found.push(dir);
    }
    found
}
