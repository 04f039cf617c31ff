//! The channel between a process in a jail and its broker: the messages, and the end that asks.
//!
//! A process gets its connection from a trapped ioctl, so there is no socket on disk, and the
//! broker knows which jail is asking. The broker's end is `assembly/control.rs`.

pub mod client;
pub mod protocol;
mod released;
