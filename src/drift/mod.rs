//! What has changed in a checkout. It is all read in process: nothing of git's is written or locked, and no program runs.

mod changes;
mod commits;
mod compare;
mod content;
mod deep;
mod files;
mod hashes;
mod holdings;
mod ignores;
mod includes;
mod inventory;
mod snapshot;
mod staged;
mod versions;

pub use changes::{Baseline, Work, work};
pub use commits::{Commits, Difference};
pub use compare::{is_emptied, is_ignored, tip_of};
pub use files::DOOMED;
pub use hashes::Memory;
pub use holdings::{Holdings, Standing};
pub use inventory::{Uncommitted, inventory};
pub use snapshot::Snapshot;
pub use versions::Blob;
