//! The agent's hook. A process jail cannot tell one process's subagents apart, and this can.
//!
//! The agent starts a new wtjail for each event and for each shell command, so all that is
//! remembered between them is on disk, in `sessions` and `commands`. The hook relies on the agent
//! calling it and heeding its answer. It is the jail around the agent that enforces the boundary.

mod commands;
mod confinement;
mod context;
pub mod conversation;
#[cfg(test)]
mod fixture_for_tests;
mod gate;
mod handler;
mod isolation;
mod notices;
mod sessions;
#[cfg(test)]
mod sessions_tests;
pub mod shell;
mod storage;
mod subagent;
mod tool_call;

pub use handler::answer;
