//! Putting a checkpoint's files back.

mod restore;

pub use restore::{Undo, Undone};
