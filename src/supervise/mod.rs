//! Watching over a running command: passing on its signals, and keeping to the timeout.
//!
//! Nothing here confines the command. It relies on `core::confine` to have started it in its jail.

mod deadline;
mod signals;
mod supervisor;

pub use deadline::{Deadline, TIMED_OUT};
pub use supervisor::{Operator, Supervisor};
