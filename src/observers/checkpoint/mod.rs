//! Saving what a command is about to destroy in its worktree, and putting it back.
//!
//! ```text
//! <common>/wtjail/checkpoints/UID/
//!     blobs/HASH                  content, stored once
//!     worktrees/KEY/ID.jsonl      one checkpoint: a header, then a line for each file and for each undo
//! ```

pub mod blobs;
pub mod manifest;
pub mod place;
mod prune;
pub mod saver;
pub mod store;
pub mod writer;

pub use manifest::{Checkpoint, Purpose};
pub use saver::{Harm, Pace, RunningCommand, Saver};
pub use store::Store;
