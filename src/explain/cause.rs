//! Whose doing a call is: that of an agent's own program, or that of a command which its model
//! asked for.
//!
//! It goes by a variable that the caller inherited, so it is the caller's own account.

use crate::agents::{self, cause::Cause};
use crate::core::call::Caller;
use crate::processes;

/// Returns `None` for a caller that has nothing to do with an agent.
pub fn cause_of(caller: &Caller<'_>) -> Option<Cause> {
    if let Some(value) = processes::variable(caller, Cause::VARIABLE)
        && let Some(cause) = Cause::parse(&value)
    {
        return Some(cause);
    }

    is_agent(caller).then_some(Cause::Program)
}

/// Whether the process runs the program of a known agent.
pub fn is_agent(process: &Caller<'_>) -> bool {
    let mut profiles = agents::PROFILES.iter();
    profiles.any(|profile| process.identity().is(profile.command))
}
