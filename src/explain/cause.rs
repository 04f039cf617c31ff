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

    let is_agent = agents::PROFILES
        .iter()
        .any(|profile| caller.identity().is(profile.command));
    is_agent.then_some(Cause::Program)
}
