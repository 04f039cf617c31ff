//! Saving what a command is about to destroy in its worktree.
//!
//! This module only reads the worktree, and writes only in its own store. `undo` puts files back.
//! It relies on `status` to say what git holds, and on no jail being able to write the store:
//!
//! ```text
//! <common>/wtjail/checkpoints/UID/
//!     blobs/HASH                content, stored once
//!     worktrees/KEY/ID.jsonl    one checkpoint: a header, then a line for each file and each undo
//! ```

mod blobs;
mod command;
mod group;
mod groups;
mod manifest;
mod place;
mod prune;
#[cfg(test)]
mod prune_tests;
mod saver;
#[cfg(test)]
mod saver_tests;
mod select;
mod store;
mod writer;

pub use blobs::Blobs;
pub use command::{Harm, Pace, RunningCommand};
pub use manifest::{Checkpoint, Content, Purpose, SavedEntry};
pub use place::{WorktreePlace, is_directory, permissions_of};
pub use saver::CheckpointSaver;
pub use store::Store;
pub use writer::Writer;
