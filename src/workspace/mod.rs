//! Workspaces: linked worktrees that wtjail makes, finds and removes by name.
//!
//! [`Workspaces`] says where they are. Each operation on them is a function in a file of its own.
//! All of them run git through `git.rs`, which keeps an unconfined git away from settings that a
//! jail may have written.

mod beside;
mod branch;
mod changes;
mod check_out;
mod copy;
mod create;
mod discard;
mod env_files;
mod fetch;
mod furnish;
pub mod git;
mod held;
mod hide;
mod history;
mod included;
mod inferred;
mod interrupted;
pub mod land;
mod list;
mod locks;
mod loss;
mod manifests;
mod merge;
mod merge_place;
mod merge_settings;
mod name;
mod notes;
mod position;
mod probe;
mod record;
mod refresh;
mod remove;
mod retire;
mod running_check;
mod saving;
mod scratch;
mod set_up;
mod share;
mod start;
pub mod steer;
pub mod subagent;
mod submodules;
mod surprises;
#[cfg(test)]
mod tests;
mod venv;
mod wait;
mod workspaces;
mod worktrees;

pub use changes::{changes, patch, progress};
pub use create::{Existing, NewWorkspace, create};
pub use inferred::Inferred;
pub use list::{ListedWorktree, list};
pub use name::Name;
pub use notes::Notes;
pub use remove::{Caution, Removal, RemovalTerms, remove};
pub use retire::{merged, remove_with_branch};
pub use start::BranchStart;
pub use workspaces::{NameMatch, Workspaces};
pub use worktrees::linked_roots;
