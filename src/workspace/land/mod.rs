//! `wtjail land`: the only command that changes the main checkout.
//!
//! The merge is made of objects alone, and is checked in a jail. Moving the target branch is the
//! one step that lands it. What has to follow that step is recorded before it, so that running the
//! command again finishes the job.

mod advance;
mod check;
mod commit;
mod files;
mod holder;
mod not_landed;
mod obstacles;
mod records;
mod steps;
mod updater;

pub use check::LandingCheck;
pub use commit::Style;
pub use not_landed::{LandingCode, NotLanded};
pub use steps::{Landing, land};
