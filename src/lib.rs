//! wtjail runs a command so that it can write only in its own git worktree.
//!
//! This library is for programs that start such jails. A [`Job`] spawns the `wtjail` binary, and its [`Worker`] yields
//! the run's [`Event`]s and then its [`Report`]. A [`Spec`] says what the jail may do. The same types read the JSON of
//! `--report`, `--events` and `wtjail log`.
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
mod broker;
mod call;
mod checkpoint;
mod cli;
mod client;
mod confine;
mod doctor;
mod drift;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
mod gitguard;
mod hook;
mod log;
mod model;
mod net;
mod policy;
mod repo;
mod rules;
mod run;
mod state;
mod sys;
mod workspace;

pub use cli::{command, main};
pub use client::{Job, Worker};
pub use model::{
    Allowed, Changed, Changes, Commit, Drift, Ending, Enforcement, Error, ErrorKind, Event, EventKind, Exit, Mode,
    PathDrift, PathState, Process, Report, Result, Run, RunId, RunState, Start, Time, Violation, Zone,
};
pub use policy::limits::Limits;
pub use policy::{
    Answer, Grant, Hide, Network, Origin, Policy, Pushes, Quiet, Reserve, Retention, Setting, Shape, Spec,
};
