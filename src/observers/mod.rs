//! Observers look at a run, and change nothing of it.

pub mod checkpoint;
pub mod drift;
pub mod log;
