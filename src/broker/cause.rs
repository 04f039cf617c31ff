//! Whose doing a call is: an agent's program's, or that of a command which a model asked for.

use crate::agents::{self, cause::Cause};
use crate::call::Caller;
use crate::log::Audience;
use crate::model::Ignore;
use crate::model::files::read_if_present;

const MAX_ENVIRONMENT: u64 = 8 << 20;

/// By the caller's own account.
pub fn of(caller: &Caller<'_>) -> Option<Cause> {
    let environment = read_if_present(format!("/proc/{}/environ", caller.thread).as_ref(), MAX_ENVIRONMENT);
    let environment = environment.ignore("reading a caller's variables").flatten().unwrap_or_default();
    let mut variables = environment.split(|&byte| byte == 0);
    let value = variables.find_map(|variable| variable.strip_prefix(Cause::VARIABLE.as_bytes())?.strip_prefix(b"="));
    let is_agent = || caller.is_one_of(&agents::ALL.map(|agent| agent.name().to_owned()));
    value.and_then(Cause::parse).or_else(|| is_agent().then_some(Cause::Program))
}

/// Who is to hear that the caller was refused.
pub fn audience(caller: &Caller<'_>) -> Audience {
    match of(caller) {
        Some(Cause::Program) => Audience::User,
        Some(Cause::Command(agent)) => Audience::UserAnd(agent),
        None => Audience::UserAndAgent,
    }
}
