//! The git rules: what a jail may do in the git directory that all worktrees share. It may create
//! freely, and may change only what is its own.
//!
//! Landlock grants none of that directory but the worktree's admin dir, so the broker makes each
//! of these calls itself. Read the files in this order:
//!
//! 1. The policy. `path` says what a path is, and `judge` has every rule in one match. `reason`
//!    lists the grounds for a refusal.
//! 2. What a jail owns. `owner` works out the `standing` of a ref from the ledger, `locks` has the
//!    jail's locks and temporaries, and `live_facts` gives both to `judge`.
//! 3. The way of one call. It arrives in `rules`, is judged in `dispatch`, and is made in
//!    `git_call`. `repo_settings` has the part of git's config that these steps depend on.
//! 4. The changes that depend on content. `inspect` and `tables` read the new content, and check
//!    it with `refs`, `stash`, `packed`, `shallow`, `config` and `submodule_dirs`.
//! 5. The writes that are judged afterwards. `hooks` sends those to a hook to a `stand_in`, and
//!    `direct_writes` undoes those that a library made to a ref without git's lock.
//! 6. Switching branches, which must never gain a jail a branch: `head`, `run_journal`,
//!    `switch_mark` and `launch_branch`.
//! 7. The start and the end of a run: `enter`, `links`, `close` and `recover`.

mod close;
pub mod config;
mod direct_writes;
mod dispatch;
mod enter;
mod git_call;
mod head;
mod hooks;
mod inspect;
mod joined;
mod judge;
mod launch_branch;
mod links;
mod live_facts;
mod locks;
mod owner;
pub mod packed;
pub mod path;
mod reason;
mod recover;
mod refs;
mod repo_settings;
mod rules;
mod run_journal;
pub mod shallow;
mod stand_in;
mod standing;
mod stash;
mod submodule_dirs;
mod switch_mark;
mod tables;

pub use enter::{Announcement, RefTerms};
pub use joined::JoinedRepos;
pub use owner::Owner;
pub use reason::{GitRefusal, Reason};
pub use recover::recover;
pub use rules::GitRules;
pub use standing::{Foreign, Standing};
pub use switch_mark::forget as forget_worktree;
