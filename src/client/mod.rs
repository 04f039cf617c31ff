//! The library's client, which runs jails for another program.
//!
//! It spawns the `wtjail` binary, and confines or forks nothing in the caller's process. It relies
//! on that binary being of the library's version.

#[cfg(not(feature = "launcher"))]
mod for_command;
mod handover;
mod job;
mod worker;

pub use handover::{PRINT_SPEC_FLAG, give_spec};
pub use job::Job;
pub use worker::Worker;
