//! wtjail runs a command so that it can write only in its own git worktree.
//!
//! The supported interface is the command line and its JSON. `docs/architecture.md` describes the modules.

mod broker;
mod call;
mod cli;
mod confine;
mod doctor;
mod drift;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gitguard;
mod hook;
mod model;
mod policy;
mod repo;
mod rules;
mod run;
mod state;
mod sys;
mod workspace;

pub use cli::{command, main};
