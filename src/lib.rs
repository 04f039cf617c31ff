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
//! let job = Job::new(["cargo", "test"]).workspace("tests").spec(spec);
//! let mut worker = job.spawn()?;
//! for event in &mut worker {
//!     if let EventKind::Refused(violation) = event.kind {
//!         println!("{:?}: {:?}", violation.path, violation.hint);
//!     }
//! }
//! assert!(worker.wait()?.exit.succeeded());
//! # Ok::<(), wtjail::Error>(())
//! ```
//!
//! The default feature `launcher` holds the program itself. Without it the crate is only this
//! client and its types, and does not depend on gix.

// Most of what the client's modules offer is for the launcher. The full build finds dead code.
#![cfg_attr(not(feature = "launcher"), allow(dead_code, unused_imports))]

mod client;
mod core;
mod env;
mod report;
mod spec;
mod wording;

#[cfg(feature = "launcher")]
mod agents;
#[cfg(feature = "launcher")]
mod assembly;
#[cfg(feature = "launcher")]
mod budgets;
#[cfg(feature = "launcher")]
mod channel;
#[cfg(feature = "launcher")]
mod cli;
#[cfg(feature = "launcher")]
mod discover;
#[cfg(feature = "launcher")]
mod doctor;
#[cfg(feature = "launcher")]
mod explain;
#[cfg(feature = "launcher")]
mod guards;
#[cfg(feature = "launcher")]
mod hook;
#[cfg(feature = "launcher")]
mod net;
#[cfg(feature = "launcher")]
mod observers;
#[cfg(feature = "launcher")]
mod policy;
#[cfg(feature = "launcher")]
mod processes;
#[cfg(feature = "launcher")]
mod rules;
#[cfg(feature = "launcher")]
mod run;
#[cfg(feature = "launcher")]
mod shims;
#[cfg(feature = "launcher")]
mod state;
#[cfg(feature = "launcher")]
mod status;
#[cfg(feature = "launcher")]
mod supervise;
#[cfg(feature = "launcher")]
mod undo;
#[cfg(feature = "launcher")]
mod workspace;

#[cfg(all(feature = "launcher", any(test, fuzzing)))]
#[doc(hidden)]
pub mod fuzz;

pub use self::core::base::{Error, ErrorKind, Result};
pub use self::core::terms::{Answer, Grant, Network, Origin, Quiet, RunId, Shape, Zone};
#[cfg(feature = "launcher")]
pub use cli::{command, main};
pub use client::{Job, Worker};
pub use report::{
    Allowed, Changed, Changes, Commit, Drift, Ending, Enforcement, Event, EventKind, Exit, Mode,
    OtherRepository, PathDrift, PathState, Process, Report, Run, RunKind, RunState, Start, Time,
    Violation,
};
pub use spec::{Hide, Limits, Policy, Ports, Pushes, Reserve, Retention, Setting, Spec};
