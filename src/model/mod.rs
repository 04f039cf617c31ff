//! The words that every layer shares: errors, events, the report, and how bytes become text.

pub mod bytes;
mod deadline;
pub mod diagnostics;
mod drift;
pub mod env;
mod error;
mod event;
pub mod files;
mod history;
mod lock;
pub mod program;
mod report;
pub mod text;
mod time;
mod violation;

pub use deadline::{Deadline, TIMED_OUT};
pub use diagnostics::Ignore;
pub(crate) use diagnostics::debug;
pub use drift::{Changed, Commit, Drift, PathDrift, PathState};
pub use error::{Context, Error, ErrorKind, Result};
pub use event::{Allowed, Ending, Event, EventKind, Process, Start};
pub use history::History;
pub use lock::lock;
pub use program::Program;
pub use report::{Changes, Enforcement, Exit, Mode, Report, Run, RunId, RunState};
pub use time::Time;
pub use violation::{Code, Violation, Zone};
