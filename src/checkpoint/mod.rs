//! Saving what a command is about to destroy in its worktree, and putting it back.
//!
//! ```text
//! <common>/wtjail/checkpoints/UID/
//!     blobs/HASH                  content, stored once
//!     worktrees/KEY/ID.jsonl      one checkpoint: a header, then a line for each file and for each undo
//! ```

mod blobs;
mod manifest;
mod place;
mod prune;
mod saver;
mod store;
mod undo;
mod writer;

pub use manifest::{Checkpoint, Purpose};
pub use saver::{Command, Harm, Pace, Saver};
pub use store::Store;
pub use undo::{Undo, Undone};
