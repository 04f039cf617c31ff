//! Workspaces: linked worktrees that wtjail makes, finds and removes by name.

mod changes;
mod create;
mod fetch;
pub mod git;
mod hide;
mod history;
mod included;
mod interrupted;
mod list;
mod loss;
mod name;
mod progress;
mod record;
mod remove;
mod share;
pub mod subagent;
mod wait;
mod workspaces;

pub use changes::changes;
pub use create::{Existing, Start};
pub use list::{Listed, list};
pub use name::Name;
pub use remove::{Caution, Removal};
pub use workspaces::Workspaces;
