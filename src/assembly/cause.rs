//! Whose doing a call is: an agent's program's, or that of a command which a model asked for.

use crate::agents;
use crate::agents::cause::Cause;
use crate::core::call::Caller;
use crate::observers::log::Audience;

/// By the caller's own account.
pub fn of(caller: &Caller<'_>) -> Option<Cause> {
    let value = caller.variable(Cause::VARIABLE);
    let is_agent = || caller.is_one_of(&agents::ALL.map(|agent| agent.name().to_owned()));
    value
        .as_deref()
        .and_then(Cause::parse)
        .or_else(|| is_agent().then_some(Cause::Program))
}

/// Who is to hear that the caller was refused.
pub fn audience(caller: &Caller<'_>) -> Audience {
    match of(caller) {
        Some(Cause::Program) => Audience::User,
        Some(Cause::Command(agent)) => Audience::UserAnd(agent),
        None => Audience::UserAndAgent,
    }
}
