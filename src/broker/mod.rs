//! The broker answers the jail's trapped calls: it passes them to Landlock, makes them itself, or refuses them.
//!
//! The caller can rewrite its arguments and swap any path at any moment. So passing grants nothing, since Landlock
//! looks again; and whatever is served is made from the broker's own copy of the arguments, on a descriptor that was
//! pinned before the path was judged. What a caller says about itself chooses only hints and silence.
//!
//! Hidden files, servers, hosts and pushes have no such second look. The broker alone refuses those, so they stop
//! mistakes and ordinary commands, and not a program that races it.

mod answer;
mod cause;
mod checkpoints;
pub mod client;
mod control;
mod decide;
#[cfg(test)]
mod decide_tests;
mod execute;
mod guarded;
mod inner;
mod jail;
mod made;
mod opened;
pub mod protocol;
mod pushes;
mod reach;
mod readers;
mod released;
mod reserved;
mod saves;
mod secrets;
mod shared;
mod sockets;
mod workers;

pub use answer::Broker;
pub use jail::Jail;
pub use pushes::TRACE;
pub use saves::Saves;
