//! Finding the other repositories that the user's grants open. No git rules hold in those.
//!
//! It looks only near the top of each grant, since a launch cannot wait for a whole tree.

use std::path::Path;

use super::request::Launch;
use crate::core::base::text::show;
use crate::core::repo::{Checkout, CheckoutKind};
use crate::core::terms::{Grant, Shape};
use crate::discover::{checkout_at, directories_near, is_git_dir};
use crate::wording::shell_word;

pub struct GrantNote {
    pub text: String,
    /// A bare repository without worktrees is most likely a remote, and granted on purpose.
    pub is_surprise: bool,
}

/// One note for each grant that holds another repository, or a worktree of one.
pub fn notes(launch: &Launch) -> Vec<GrantNote> {
    let policy = &launch.spec.policy;
    let is_users_directory =
        |grant: &&Grant| grant.origin.is_users() && grant.shape == Shape::Directory;
    let grants = policy.write.iter().filter(is_users_directory);
    grants.filter_map(|grant| note_on(grant, launch)).collect()
}

fn note_on(grant: &Grant, launch: &Launch) -> Option<GrantNote> {
    let is_the_jails = |common: &Path| launch.checkouts().any(|own| own.repo.common == common);
    let granted = format!("{} grants {}", grant.origin, grant.path);
    let unprotected = |git_dir: &Path| GrantNote {
        text: format!(
            "{granted}, which opens the repository {}, so its branches are not protected; \
             for that, pass a linked worktree of it with --with",
            show(git_dir)
        ),
        is_surprise: ["index", "worktrees"]
            .iter()
            .any(|name| git_dir.join(name).exists()),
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
    Some(GrantNote {
        text: format!(
            "{granted}, but git cannot commit in the worktree {root}; for that, pass --with {root}"
        ),
        is_surprise: true,
    })
}
