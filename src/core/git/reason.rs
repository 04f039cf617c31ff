//! Why the git rules refused something, and what to do instead.

use std::path::{Path, PathBuf};

use super::path::STASH;
use super::standing::Foreign;
use crate::core::base::Error;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::show;
use crate::core::call::Program;
use crate::explain::Refusal;
use crate::spec::Wanted;
use crate::wording::shell_word;

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Ref(Bytes, Foreign),
    BadTarget(Bytes),
    Stash,
    ConfigKey(String),
    /// The new content could not be read, or makes no sense.
    Damaged(Error),
    Shallow,
    ByHand,
    Objects,
    OthersLock,
    OthersFile,
    /// A write in place had to be undone, and this is why it could not be.
    NotPutBack(String),
    Resolution,
    Hooks,
    Maintenance,
    MainCheckout,
    Sibling,
    NotRegular,
    SharedState,
}

/// Who made a call, kept for when its result can be judged.
pub struct Culprit {
    pub operation: &'static str,
    pub program: Program,
}

/// A write that the program saw succeed, and that was dropped or undone afterwards.
pub struct LateRefusal {
    pub reason: Reason,
    pub path: PathBuf,
    pub culprit: Culprit,
}

impl From<Error> for Reason {
    fn from(error: Error) -> Self {
        Self::Damaged(error)
    }
}

const MAINTENANCE: &str =
    "maintenance rewrites what all worktrees share; run it outside the jail, in the main checkout";

impl Reason {
    pub fn refusal(
        self,
        path: &Path,
        reference: Option<&[u8]>,
        program: &Program,
        worktree: &Path,
    ) -> Refusal {
        let mut refusal = Refusal::new(path, self.hint(program, worktree));
        refusal.reference = reference.map(Bytes::from);
        refusal.wanted = self
            .wanted_ref()
            .filter(|_| refusal.hint != MAINTENANCE)
            .map(Wanted::Ref);
        match self {
            Self::Ref(name, _) | Self::BadTarget(name) => refusal.reference = Some(name),
            Self::Stash => refusal.reference = Some(STASH.into()),
            Self::ConfigKey(key) => refusal.key = Some(key),
            _ => {}
        }
        refusal
    }

    /// The ref that would have to be allowed.
    fn wanted_ref(&self) -> Option<String> {
        match self {
            Self::Ref(name, _) if name.starts_with(b"refs/") => Some(name.to_string()),
            Self::ConfigKey(key) => Some(format!(
                "refs/heads/{}",
                key.strip_prefix("branch.")?.rsplit_once('.')?.0
            )),
            _ => None,
        }
    }

    fn hint(&self, program: &Program, worktree: &Path) -> String {
        let in_worktree = || format!("run git in this worktree, {}", show(worktree));
        match self {
            _ if program.is_git(&["gc", "prune", "prune-packed", "pack-refs", "repack", "maintenance"]) => MAINTENANCE.into(),
            Self::Maintenance => MAINTENANCE.into(),
            Self::Ref(name, _) if !name.starts_with(b"refs/") => format!("this is the meta-root's {name}; {}", in_worktree()),
            Self::Ref(name, why) => ref_hint(name, why, program),
            Self::BadTarget(name) => format!(
                "{name} must hold the id of an object; only a remote's HEAD may be symbolic, within that remote; use git \
                 update-ref"
            ),
            Self::Stash if program.is_git(&["stash"]) && program.command.split(' ').any(|word| word == "pop" || word == "branch") => {
                "that stash entry is another worktree's, and it was kept; but its changes WERE applied to this worktree, \
                 so check git status and git diff, and undo them with git restore; find your own entry with git stash \
                 list, and name it"
                    .into()
            }
            Self::Stash => "all worktrees share the stash, and this would drop another's entry, so it was kept; find your \
                            own with git stash list, and name it:  git stash drop stash@{N}"
                .into(),
            Self::ConfigKey(key) => config_hint(key),
            Self::Damaged(error) => format!("the change cannot be checked: {}; make it with a git command", error.message),
            Self::Shallow => "this would cut history that other worktrees can reach; fetch without --depth, or with \
                              --deepen, or clone into $TMPDIR"
                .into(),
            Self::ByHand => "this shared file changes only through git's own commands, such as git update-ref and git config".into(),
            Self::Objects => "all worktrees share the objects, so git may add to them but nothing may be removed or \
                              rewritten; clean up outside the jail"
                .into(),
            Self::OthersLock => "another process made this lock or temporary; wait and try again, and if it is stale, \
                                 remove it outside the jail"
                .into(),
            Self::OthersFile => "this worktree's jails did not make this file; use another name, or remove it outside \
                                 the jail"
                .into(),
            Self::NotPutBack(error) => format!(
                "what was written here is not allowed, and cannot be undone ({error}); run git fsck outside the jail"
            ),
            Self::Resolution => "another worktree recorded this resolution; resolve the conflict by hand with git -c \
                                 rerere.enabled=false, or forget it outside the jail"
                .into(),
            Self::Hooks if program.name == "git-lfs" => "git-lfs has no hooks here, and without them a push uploads no \
                                                         files; run outside the jail:  git lfs install"
                .into(),
            Self::Hooks => "hooks run in every worktree, outside the jail too; install them from outside".into(),
            Self::MainCheckout => format!("this is the meta-root's own git state; {}", in_worktree()),
            Self::Sibling => format!("this is another worktree's git state; {}", in_worktree()),
            Self::NotRegular => "only git's regular files and directories belong in the shared git directory".into(),
            Self::SharedState => "all worktrees share this part of the git directory; change it outside the jail (to \
                                  ignore files, use .gitignore)"
                .into(),
        }
    }
}

/// The command is never the jail's own words, since the user is to run it unconfined.
pub fn missing_hooks_note(program: &Program, meta_root: &Path) -> String {
    // An interpreter may come before the installer's name.
    let is_run = |name: &&str| {
        program
            .command
            .split(' ')
            .take(2)
            .any(|word| Path::new(word).ends_with(name))
    };
    let command = match ["lefthook", "pre-commit", "prek", "git-lfs"]
        .into_iter()
        .find(is_run)
    {
        Some("git-lfs") => "git lfs install".into(),
        Some(name) if program.command.contains(" install") || name == program.name => {
            format!("{name} install")
        }
        _ if program.command.contains(".husky") => "npx husky".into(),
        _ => "the project's hook installer".into(),
    };
    format!(
        "git hooks could not be installed, so commits here skip them; in the main checkout, {}, run {command}",
        show(meta_root)
    )
}

fn ref_hint(name: &Bytes, why: &Foreign, program: &Program) -> String {
    let cause = match why {
        Foreign::Theirs => "is not this worktree's".to_owned(),
        Foreign::Default => "is the default branch".to_owned(),
        Foreign::CheckedOut(root) => format!("is checked out in {}", show(root)),
        Foreign::Shadows(other) => format!("would shadow {other}"),
        Foreign::Reserved => "would change what every worktree sees".to_owned(),
        Foreign::Unreadable(error) => format!("cannot be checked ({})", error.message),
    };
    let instead = match why {
        _ if program.is_git(&["fetch"]) && name.starts_with(b"refs/tags/") => {
            "fetch with --no-tags"
        }
        _ if program.is_git(&["fetch"]) => "fetch into refs/remotes",
        _ if name.starts_with(b"refs/notes/") => "keep notes of your own with git notes --ref NAME",
        Foreign::Shadows(_) => "choose another name",
        _ if name.starts_with(b"refs/heads/") => {
            "work on a branch of your own (git switch -c NAME)"
        }
        _ => "make a ref with a new name",
    };
    format!("{name} {cause}; {instead}")
}

fn for_one_command(key: &str) -> String {
    format!(
        "set it for one command with git -c {}=VALUE, or outside the jail",
        shell_word(key)
    )
}

fn config_hint(key: &str) -> String {
    let instead = match key.split('.').next().unwrap_or_default() {
        "user" | "author" | "committer" => {
            format!("use git -c {}=VALUE, or the GIT_AUTHOR_* and GIT_COMMITTER_* variables", shell_word(key))
        }
        "extensions" if key.ends_with("worktreeconfig") => {
            "here it also moves core.bare or core.worktree, so turn it on \
                                                            first, outside the jail:  git sparse-checkout disable"
                .to_owned()
        }
        // Git reads these before it looks at its command line.
        "extensions" => "set it outside the jail".to_owned(),
        "branch" if key.matches('.').count() < 2 => for_one_command(key),
        "branch" if ["remote", "pushremote", "mergeoptions"].iter().any(|name| key.ends_with(name)) => {
            "it may name no remote helper or merge strategy; if the branch is another's, use your own".to_owned()
        }
        "branch" => "that branch is not this worktree's; use your own".to_owned(),
        "remote" if key.matches('.').count() >= 2 => {
            "add a remote under a new name, with an ordinary URL, that fetches into its own refs/remotes".to_owned()
        }
        _ => for_one_command(key),
    };
    format!("all worktrees share {key}; {instead}")
}
