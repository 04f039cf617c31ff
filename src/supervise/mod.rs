//! Standing in for the command, and keeping to the timeout.

mod deadline;
mod supervisor;

pub use deadline::{Deadline, TIMED_OUT};
pub use supervisor::{Operator, Supervisor};
