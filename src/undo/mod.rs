//! Putting a checkpoint's files back in their worktree.
//!
//! It reads what `observers::checkpoint` stored, and first saves there whatever it replaces. It can
//! run outside any jail, on a worktree that a jail has written, so it follows no symlink and runs
//! no program.

mod content;
mod request;
mod restore;
#[cfg(test)]
mod tests;

pub use request::{UndoRequest, Undone};
