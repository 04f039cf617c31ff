//! The channel between a process in a jail and its broker.

pub mod client;
pub mod control;
pub mod protocol;
mod released;
