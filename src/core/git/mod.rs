//! The git rules, applied to calls in the shared git directory. `judge` has the rules, and `dispatch` carries them out.

pub mod config;
mod dispatch;
mod divert;
mod facts;
mod git_call;
mod guard;
mod head;
mod held;
mod in_place;
mod inspect;
mod judge;
mod launch_branch;
mod mark;
mod owner;
pub mod packed;
pub mod packet;
pub mod path;
mod push;
mod reason;
mod refs;
mod session;
mod settings;
pub mod shallow;
mod stand_in;
mod standing;
mod submodule_dirs;

pub use guard::GitGuard;
pub use mark::forget as forget_worktree;
pub use reason::Culprit;
pub use session::{Announcement, recover};
pub use settings::for_jailed_git;
