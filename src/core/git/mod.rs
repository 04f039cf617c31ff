//! The git rules, applied to calls in the shared git directory. `judge` has the rules, and
//! `dispatch` carries them out.

pub mod config;
mod dispatch;
mod divert;
mod facts;
mod git_call;
mod head;
mod held;
mod in_place;
mod inspect;
mod judge;
mod launch_branch;
mod mark;
mod owner;
pub mod packed;
pub mod path;
mod reason;
mod refs;
mod rules;
mod session;
mod settings;
pub mod shallow;
mod stand_in;
mod standing;
mod submodule_dirs;

pub use mark::forget as forget_worktree;
pub use reason::{GitRefusal, Reason};
pub use rules::GitRules;
pub use session::{Announcement, RefTerms, recover};
pub use standing::{Foreign, Standing};
