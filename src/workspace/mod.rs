//! Workspaces: linked worktrees that wtjail makes, finds and removes by name.

mod branch;
mod changes;
mod create;
mod fetch;
pub mod git;
mod hide;
mod history;
mod included;
mod inferred;
mod interrupted;
pub mod land;
mod list;
mod loss;
mod merge;
mod name;
mod position;
mod progress;
mod record;
mod remove;
mod retire;
mod scratch;
mod share;
pub mod steer;
pub mod subagent;
mod wait;
mod workspaces;

pub use changes::{changes, patch};
pub use create::{Existing, Start};
pub use inferred::Inferred;
pub use list::{Listed, list};
pub use name::Name;
pub use remove::{Caution, Removal};
pub use workspaces::Workspaces;
