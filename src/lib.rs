//! wtjail runs a command so that it can write only in its own git worktree.
//!
//! This library is for programs that start such jails. A [`Job`] spawns the `wtjail` binary, and
//! its [`Worker`] yields the run's [`Event`]s and then its [`Report`]. A [`Spec`] says what the
//! jail may do. The same types read the JSON of `--report`, `--events` and `wtjail log`.
//!
//! ```no_run
//! use wtjail::{EventKind, Job, Network, Spec};
//!
//! let mut spec = Spec::for_command(".", "cargo", &[])?;
//! spec.network = Network::Only(vec![443]);
//! let mut worker = Job::new(["cargo", "test"]).workspace("tests").spec(spec).spawn()?;
//! for event in &mut worker {
//!     if let EventKind::Refused(violation) = event.kind {
//!         println!("{:?}: {:?}", violation.path, violation.hint);
//!     }
//! }
//! assert!(worker.wait()?.exit.succeeded());
//! # Ok::<(), wtjail::Error>(())
//! ```

mod agents;
mod assembly;
mod channel;
mod cli;
mod client;
mod core;
mod discover;
mod doctor;
mod env;
mod explain;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod guards;
mod hook;
mod net;
mod observers;
mod policy;
mod processes;
mod report;
mod rules;
mod run;
mod spec;
mod state;
mod status;
mod supervise;
mod undo;
mod wording;
mod workspace;

pub use self::core::base::{Error, ErrorKind, Result};
pub use self::core::terms::{Answer, Grant, Network, Origin, Quiet, RunId, Shape, Zone};
pub use cli::{command, main};
pub use client::{Job, Worker};
pub use report::{
    Allowed, Changed, Changes, Commit, Drift, Ending, Enforcement, Event, EventKind, Exit, Mode,
    PathDrift, PathState, Process, Report, Run, RunState, Start, Time, Violation,
};
pub use spec::{Hide, Limits, Policy, Pushes, Reserve, Retention, Setting, Spec};
