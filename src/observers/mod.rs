//! Observers look at a run and record what they see. None can change what a jail may do, or what it
//! is told.
//!
//! `losses` and `refusals` hear from the broker through the core's `Observer`. They keep their
//! records with `checkpoint` and `log`. `drift` compares the main checkout before and after a run.

mod borrowed;
pub mod checkpoint;
mod commands;
pub mod drift;
pub mod launchers;
pub mod log;
mod losses;
mod refusals;

pub use borrowed::{borrowed_code, files_with_own_paths};
pub use losses::{Checkpoints, LossObserver};
pub use refusals::Reporter;
