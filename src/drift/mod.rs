//! What has changed in a checkout. It is all read in process: nothing is written or locked, and no program is run.

mod changes;
mod compare;
mod content;
mod files;
mod snapshot;
mod staged;
mod versions;

pub use changes::{Baseline, changes};
pub use compare::{differences, is_ignored, tip_of};
pub use files::UnreadableDir;
pub use snapshot::Snapshot;
