//! `wtjail land`: the one command that changes the main checkout.
//!
//! The merge is made of objects alone, and checked in a jail. Moving the branch is the one step that lands it. What
//! has to follow that step is on record before it, so that running the command again finishes the job.

mod advance;
mod check;
mod commit;
mod files;
mod records;
mod refusal;
mod steps;

pub use commit::Style;
pub use refusal::Refusal;
pub use steps::Landing;
