//! Hints for what the git rules refused.

use std::path::Path;

use super::stash::hint_on_dropping;
use super::tried::Hint;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::broker::{Jail, Wanted};
use crate::core::call::Claim;
use crate::core::git::path::STASH;
use crate::core::git::{Foreign, GitRefusal, Reason};
use crate::core::repo::Repo;
use crate::wording::shell_word;

const MAINTENANCE_COMMANDS: [&str; 6] = [
    "gc",
    "prune",
    "prune-packed",
    "pack-refs",
    "repack",
    "maintenance",
];
const HOOK_INSTALLERS: [&str; 4] = ["lefthook", "pre-commit", "prek", "git-lfs"];
const MAINTENANCE: &str =
    "maintenance rewrites what all worktrees share; run it outside the jail, in the main checkout";

/// The ref that was to be changed, if the refusal is about one.
pub fn reference(refusal: &GitRefusal) -> Option<Bytes> {
    match &refusal.reason {
        Reason::Ref(name, _) | Reason::BadTarget(name) => Some(name.clone()),
        Reason::Stash => Some(STASH.into()),
        _ => refusal.reference.clone(),
    }
}

pub fn config_key(refusal: &GitRefusal) -> Option<&str> {
    match &refusal.reason {
        Reason::ConfigKey(key) => Some(key),
        _ => None,
    }
}

pub fn hint(jail: &Jail, refusal: &GitRefusal, claim: &Claim) -> Hint {
    if claim.is_git(&MAINTENANCE_COMMANDS) {
        return Hint::plain(MAINTENANCE);
    }
    if refusal.reason == Reason::Stash && claim.is_git(&["stash"]) {
        let has_applied = has_applied_a_stash(claim);
        return Hint::plain(hint_on_dropping(jail, &refusal.path, has_applied));
    }
    // No grant lets a ref become symbolic.
    let wanted = wanted_ref(&refusal.reason).filter(|_| !claim.is_git(&["symbolic-ref"]));
    Hint {
        text: text(&refusal.reason, claim, &refusal.worktree),
        wanted: Vec::from_iter(wanted.map(Wanted::Ref)),
    }
}

/// The ref that would have to be allowed.
fn wanted_ref(reason: &Reason) -> Option<String> {
    match reason {
        // Moving such a branch changes another checkout.
        Reason::Ref(_, Foreign::Default | Foreign::CheckedOut(_)) => None,
        Reason::Ref(name, _) if name.starts_with(b"refs/") => Some(name.to_string()),
        Reason::ConfigKey(key) if !names_a_program(key) => {
            let (branch, _) = key.strip_prefix("branch.")?.rsplit_once('.')?;
            Some(format!("refs/heads/{branch}"))
        }
        _ => None,
    }
}

fn text(reason: &Reason, claim: &Claim, worktree: &Path) -> String {
    let instead = format!("run git in this worktree, {}", show(worktree));
    let fixed = match reason {
        Reason::Ref(name, _) if !name.starts_with(b"refs/") => {
            return format!("this is the main checkout's {name}; {instead}");
        }
        Reason::Ref(name, why) => return ref_hint(name, why, claim),
        Reason::ConfigKey(key) => return config_hint(key),
        Reason::MainCheckout => {
            return format!("this is the main checkout's own git state; {instead}");
        }
        Reason::Sibling => return format!("this is another worktree's git state; {instead}"),
        Reason::BadTarget(name) => {
            return format!(
                "{name} must hold the id of an object; only a remote's HEAD may be symbolic, \
                 within that remote; use git update-ref"
            );
        }
        Reason::Damaged(error) => {
            let cause = &error.message;
            return format!("the change cannot be checked: {cause}; make it with a git command");
        }
        Reason::NotPutBack(error) => {
            return format!(
                "what was written here is not allowed, and cannot be undone ({error}); run git \
                 fsck outside the jail"
            );
        }

        Reason::Maintenance => MAINTENANCE,
        Reason::Stash => {
            "all worktrees share the stash, and this would drop another's entry, so it was kept; \
             find your own with git stash list, and name it:  git stash drop stash@{N}"
        }
        Reason::Shallow => {
            "this would cut history that other worktrees can reach; fetch without --depth, or \
             with --deepen, or clone into $TMPDIR"
        }
        Reason::ByHand => {
            "this shared file changes only through git's own commands, such as git update-ref and \
             git config"
        }
        Reason::Objects => {
            "all worktrees share the objects, so git may add to them but nothing may be removed \
             or rewritten; clean up outside the jail"
        }
        Reason::OthersLock => {
            "another process made this lock or temporary; wait and try again, and if it is stale, \
             remove it outside the jail"
        }
        Reason::OthersFile => {
            "this worktree's jails did not make this file; use another name, or remove it outside \
             the jail"
        }
        Reason::Resolution => {
            "another worktree recorded this resolution; resolve the conflict by hand with git -c \
             rerere.enabled=false, or forget it outside the jail"
        }
        Reason::Hooks if claim.name == "git-lfs" => {
            "git-lfs has no hooks here, and without them a push uploads no files; run outside the \
             jail:  git lfs install"
        }
        Reason::Hooks => {
            "hooks run in every worktree, outside the jail too; install them from outside"
        }
        Reason::NotRegular => {
            "only git's regular files and directories belong in the shared git directory"
        }
        Reason::SharedState => {
            "all worktrees share this part of the git directory; change it outside the jail (to \
             ignore files, use .gitignore)"
        }
    };
    fixed.to_owned()
}

/// These commands apply an entry first, and only then try to drop it. A sibling may have stashed
/// in between.
fn has_applied_a_stash(claim: &Claim) -> bool {
    claim
        .command
        .split(' ')
        .any(|word| word == "pop" || word == "branch")
}

fn ref_hint(name: &Bytes, why: &Foreign, claim: &Claim) -> String {
    let cause = match why {
        Foreign::Theirs => "is not this worktree's".to_owned(),
        Foreign::Default => "is the default branch".to_owned(),
        Foreign::CheckedOut(root) => format!("is checked out in {}", show(root)),
        Foreign::Shadows(other) => format!("would shadow {other}"),
        Foreign::Reserved => "would change what every worktree sees".to_owned(),
        Foreign::Unreadable(error) => format!("cannot be checked ({})", error.message),
    };

    let is_fetch = claim.is_git(&["fetch"]);
    let instead = if is_fetch && name.starts_with(b"refs/tags/") {
        "fetch with --no-tags"
    } else if is_fetch {
        "fetch into refs/remotes"
    } else if name.starts_with(b"refs/notes/") {
        "keep notes of your own with git notes --ref NAME"
    } else if matches!(why, Foreign::Shadows(_)) {
        "choose another name"
    } else if name.starts_with(b"refs/heads/") {
        "work on a branch of your own (git switch -c NAME)"
    } else {
        "make a ref with a new name"
    };
    format!("{name} {cause}; {instead}")
}

/// Whether a branch's setting can, which no grant lets through.
fn names_a_program(key: &str) -> bool {
    let names = ["remote", "pushremote", "mergeoptions"];
    names.iter().any(|name| key.ends_with(name))
}

fn config_hint(key: &str) -> String {
    let word = shell_word(key);
    let (section, rest) = key.split_once('.').unwrap_or((key, ""));
    let has_subsection = rest.contains('.');

    let instead = match section {
        "user" | "author" | "committer" => {
            &format!("use git -c {word}=VALUE, or the GIT_AUTHOR_* and GIT_COMMITTER_* variables")
        }
        "extensions" if key.ends_with("worktreeconfig") => {
            "here it also moves core.bare or core.worktree, so turn it on first, outside the \
             jail:  git sparse-checkout disable"
        }
        // Git reads these before it looks at its command line.
        "extensions" => "set it outside the jail",
        "branch" if has_subsection && names_a_program(key) => {
            "it may name no remote helper or merge strategy; if the branch is another's, use your \
             own"
        }
        "branch" if has_subsection => "that branch is not this worktree's; use your own",
        "remote" if has_subsection => {
            "add a remote under a new name, with an ordinary URL, that fetches into its own \
             refs/remotes"
        }
        _ => &format!("set it for one command with git -c {word}=VALUE, or outside the jail"),
    };
    format!("all worktrees share {key}; {instead}")
}

/// A note for the report, if `refusal` kept hooks from being installed. An installer may take that
/// in silence. The same hooks may be there already under another path, which cannot be told here.
///
/// The command in it is never the jail's own words, since the user is to run it unconfined.
pub fn missing_hooks_note(refusal: &GitRefusal, claim: &Claim, repo: &Repo) -> Option<String> {
    let is_hook_setting = |key: &str| key == "core.hookspath" || key.starts_with("hook.");
    if !refusal.path.starts_with(repo.common.join("hooks"))
        && !config_key(refusal).is_some_and(is_hook_setting)
    {
        return None;
    }

    // An interpreter may come before the installer's name.
    let is_run = |name: &&str| {
        claim
            .command
            .split(' ')
            .take(2)
            .any(|word| Path::new(word).ends_with(name))
    };
    let command = match HOOK_INSTALLERS.into_iter().find(is_run) {
        Some("git-lfs") => "git lfs install",
        Some(name) if claim.command.contains(" install") || name == claim.name => {
            &format!("{name} install")
        }
        _ if claim.command.contains(".husky") => "npx husky",
        _ => "the project's hook installer",
    };

    let main = show(repo.main_checkout());
    Some(format!(
        "git hooks could not be installed, so unless they are there already, commits here skip \
         them; to install them, go to the main checkout, {main}, and run {command}"
    ))
}
