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
mod calls;
mod command;
mod group;
mod groups;
mod links;
mod manifest;
mod names;
mod news;
mod origins;
mod place;
mod prune;
#[cfg(test)]
mod prune_tests;
mod regions;
mod removal;
mod repositories;
mod saver;
#[cfg(test)]
mod saver_tests;
mod select;
mod store;
mod unsaved;
mod version;
mod writer;

pub use blobs::Blobs;
pub use calls::{CallMaker, CallWatcher, harm_of};
pub use command::{Harm, Pace, RunningCommand, Taker};
pub use manifest::{Checkpoint, Content, Purpose, SavedEntry};
pub use origins::Origins;
pub use place::{WorktreePlace, is_directory, permissions_of};
pub use removal::{NotSaved, OwnSaver, StagedVersion};
pub use saver::CheckpointSaver;
#[cfg(test)]
pub use saver::Destruction;
pub use store::Store;
pub use version::SavedVersion;
pub use writer::Writer;
