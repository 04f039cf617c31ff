//! The broker answers the jail's trapped calls: it passes them to Landlock, makes them itself, or refuses them.
//!
//! The caller can rewrite its arguments and swap any path at any moment. So passing grants nothing, since Landlock
//! looks again; and whatever is served is made from the broker's own copy of the arguments, on a descriptor that was
//! pinned before the path was judged. What a caller says about itself chooses only hints and silence.

mod answer;
mod cause;
mod checkpoints;
pub mod client;
mod control;
mod decide;
#[cfg(test)]
mod decide_tests;
mod execute;
mod inner;
mod jail;
mod made;
pub mod protocol;
mod released;
mod reserved;
mod saves;
mod shared;
mod workers;

pub use answer::Broker;
pub use jail::Jail;
pub use saves::Saves;
