//! Reading a checkout against git: what `git status` would say of it, and what git holds of it.
//!
//! Everything is read in this process. Nothing of git's is written or locked, and no program runs,
//! because a jail may have written the checkout and its index. A comparison must stay as fast as
//! `git status`.

mod attributes;
mod changes;
mod commits;
mod compare;
mod content;
mod convert;
mod deep;
mod emptied;
mod files;
mod form;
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
mod resets;
mod staged;
#[cfg(test)]
mod tests;
mod tree_reader;
mod versions;
mod walk;
mod watched_index;

pub use attributes::MAX_ATTRIBUTE_FILE;
pub use changes::{Baseline, Work, work};
pub use commits::{Commits, Difference};
pub use compare::dirty_paths;
pub use content::sha256;
pub use emptied::is_emptied;
pub use files::DOOMED;
pub use form::{CheckoutForm, LfsObject, with_crlf};
pub use hashes::HashCaching;
pub use holdings::{FileStanding, Holdings};
pub use ignores::{PathKind, is_ignored};
pub use index::copy_index_whole;
pub use inventory::{Uncommitted, inventory};
pub use open::tip_of;
pub use resets::LeftBehind;
pub use versions::{Blob, DirtyPaths, Fingerprint};
pub use watched_index::IndexStamp;
