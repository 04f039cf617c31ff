//! What is told about a run: its events, and the report that they add up to.
//!
//! The library exports these types, and their JSON is a promise to users. They are plain data, and
//! rely on nothing that reads a repository.

mod drift;
mod event;
mod history;
mod offer;
mod outcome;
mod time;
mod violation;

pub use drift::{Changed, Commit, Drift, PathDrift, PathState};
pub use event::{Allowed, Ending, Event, EventKind, Process, Start};
pub use history::History;
pub use outcome::{
    Changes, Enforcement, Exit, Mode, OtherRepository, Report, Run, RunKind, RunState,
};
pub use time::Time;
pub use violation::Violation;
