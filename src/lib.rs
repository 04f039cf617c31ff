//! wtjail runs a command so that it can write only in its own git worktree.
//!
//! The supported interface is the command line and its JSON. `docs/architecture.md` describes the modules.

mod broker;
mod call;
mod confine;
mod drift;
mod gitguard;
mod model;
mod policy;
mod repo;
mod state;
mod sys;
