//! What has changed in a checkout. It is all read in process: nothing is written or locked, and no program is run.

mod changes;
mod compare;
mod content;
mod deep;
mod files;
mod holdings;
mod ignores;
mod includes;
mod inventory;
mod snapshot;
mod staged;
mod versions;

pub use changes::{Baseline, changes};
pub use compare::{is_emptied, is_ignored};
pub use files::DOOMED;
pub use holdings::{Holdings, Standing};
pub use inventory::{Uncommitted, inventory};
pub use snapshot::Snapshot;
