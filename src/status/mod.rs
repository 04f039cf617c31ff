//! Reading a checkout against git: what `git status` would say of it, and what git holds of it.
//!
//! Everything is read in this process. Nothing of git's is written or locked, and no program runs,
//! because a jail may have written the checkout and its index. A comparison must stay as fast as
//! `git status`.

mod changes;
mod commits;
mod compare;
mod content;
mod convert;
mod deep;
mod emptied;
mod files;
mod hashes;
mod holdings;
mod ignores;
mod includes;
mod index;
mod inventory;
mod open;
mod queue;
#[cfg(test)]
pub mod repo_for_tests;
mod staged;
#[cfg(test)]
mod tests;
mod versions;
mod walk;

pub use changes::{Baseline, Work, work};
pub use commits::{Commits, Difference};
pub use compare::dirty_paths;
pub use emptied::is_emptied;
pub use files::DOOMED;
pub use hashes::HashCaching;
pub use holdings::{FileStanding, Holdings};
pub use ignores::is_ignored;
pub use inventory::{Uncommitted, inventory};
pub use open::tip_of;
pub use versions::{Blob, DirtyPaths, Fingerprint};
