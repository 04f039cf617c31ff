//! The broker answers the jail's trapped calls: it passes them to Landlock, makes them itself, or refuses them.
//!
//! The caller can rewrite its arguments and swap any path at any moment. So passing grants nothing, since Landlock
//! looks again; and whatever is served is made from the broker's own copy of the arguments, on a descriptor that was
//! pinned before the path was judged. What a caller says about itself chooses only hints and silence.
//!
//! Hidden files, servers, hosts and pushes have no such second look. The broker alone refuses those, so they stop
//! mistakes and ordinary commands, and not a program that races it.

pub mod answer;
pub mod cause;
pub mod checkpoints;
pub mod decide;
#[cfg(test)]
pub mod decide_tests;
pub mod execute;
pub mod guarded;
pub mod inner;
pub mod jail;
pub mod made;
pub mod opened;
pub mod pushes;
pub mod reach;
pub mod readers;
pub mod reserved;
pub mod saves;
pub mod secrets;
pub mod shared;
pub mod sockets;
pub mod workers;

pub use answer::Broker;
pub use jail::Jail;
pub use jail::Jail as Assembly;
pub use jail::is_plainly_inside;
pub use pushes::TRACE;
pub use saves::Saves;
