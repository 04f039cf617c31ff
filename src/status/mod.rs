//! What has changed in a checkout. It is all read in process: nothing of git's is written or locked, and no program runs.

mod changes;
pub mod commits;
pub mod compare;
pub mod content;
mod deep;
mod files;
pub mod hashes;
mod holdings;
mod ignores;
mod includes;
mod inventory;
mod staged;
pub mod versions;

pub use changes::{Baseline, Work, work};
pub use commits::{Commits, Difference};
pub use compare::{is_emptied, is_ignored, tip_of};
pub use files::DOOMED;
pub use hashes::HashCaching;
pub use holdings::{FileStanding, Holdings};
pub use inventory::{Uncommitted, inventory};
pub use versions::Blob;
