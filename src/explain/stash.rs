//! Hints for the stash, which name the entry that the jail should take.

use crate::core::base::Result;
use crate::core::broker::Jail;

/// What to do instead of `git stash ACTION` on another's entry. `owned` says of each entry, newest
/// first, whether it is the jail's.
pub fn stash_hint(action: &str, owned: Result<Vec<bool>>) -> String {
    let owned = match owned {
        Ok(owned) => owned,
        Err(error) => return format!("the stash cannot be read: {}", error.message),
    };
    let instead = match owned.iter().position(|&is_own| is_own) {
        Some(own) => {
            format!("this worktree's newest is stash@{{{own}}}:  git stash {action} {own}")
        }
        None => "this worktree has none; to use another's and keep it, name it in git stash apply"
            .to_owned(),
    };
    format!("all worktrees share the stash, and that entry is another's; {instead}")
}

/// The same for a command that the git rules stopped as it was about to drop one.
pub(super) fn hint_on_dropping(jail: &Jail, path: &std::path::Path, has_applied: bool) -> String {
    let hint = stash_hint("drop", jail.git.at(path).owned_stash_entries());
    if has_applied {
        return format!("an entry WAS applied, so check git diff; but it was not dropped: {hint}");
    }
    hint
}
