//! `push`: judging what a jail pushes, whatever was typed and whichever transport carries it.
//!
//! It relies on git writing each packet to its trace before it sends it. A jail's trace is
//! `/dev/null`. When a git that may push opens that, it is given a descriptor whose writes are
//! trapped, so it waits while each ref is judged. To refuse a ref, the broker takes git's
//! connections away, and git fails on its next write with nothing sent.

pub mod packet;
mod rule;
mod watch;

use std::sync::Arc;

use nix::fcntl::OFlag;

use crate::core::base::bytes::of_path;
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling, Wanted, Warning};
use crate::core::call::{Action, Caller, Claim, Op};
use crate::core::terms::Code;
use crate::processes;
use crate::spec::Pushes;
use packet::RefUpdate;
use watch::Traced;

pub use rule::{PushRule, remote_hosts};
pub use watch::PushWatch;

/// The variable that turns git's packet trace on.
pub const TRACE_VARIABLE: &str = "GIT_TRACE_PACKET";
/// The value that a jail gets for it.
pub const TRACE_FILE: &str = "/dev/null";

/// Any other subcommand is watched, since git may take a misspelling for `push`.
const NEVER_PUSH: [&str; 8] = [
    "fetch",
    "pull",
    "clone",
    "ls-remote",
    "remote",
    "fetch-pack",
    "upload-pack",
    "receive-pack",
];

/// Every jail has one. Under `Pushes::Any` it refuses nothing, but still claims new refs, for later
/// guarded runs.
pub struct PushGuard {
    pub pushes: Pushes,
    /// Whether this jail or one around it has `Pushes::Own`.
    pub is_chain_limited: bool,
    pub rule: Arc<PushRule>,
    pub watch: Arc<PushWatch>,
}

impl Guard for PushGuard {
    fn check(&self, own: &Jail, case: &Case<'_>) -> Option<Ruling> {
        let is_limited = self.pushes == Pushes::Own;
        if let Action::Trace(memory) = &case.request.action
            && is_limited
        {
            return match self.watch.read(case.caller, memory) {
                Traced::Unreadable => Some(Ruling::Kill),
                Traced::Update { remote, update } => {
                    let why = self.rule.objection(&own.git, &remote, &update)?;
                    Some(Ruling::Disconnect(update_objection(&remote, &update, why)))
                }
                _ => None,
            };
        }

        let flags = flags_of_opening_the_trace(case)?;
        // Every git opens `/dev/null` for reading and writing when it starts.
        if is_limited && flags.contains(OFlag::O_RDWR) {
            return objection_to_unwatched(case.caller).map(Ruling::Refuse);
        }
        match (starts_tracing(flags, case.caller), is_limited) {
            (false, _) => None,
            (true, false) => Some(Ruling::Trace),
            (true, true) => Some(Ruling::TraceOrKill),
        }
    }

    fn note_allowed(&self, own: &Jail, case: &Case<'_>) {
        let Action::Trace(memory) = &case.request.action else {
            if flags_of_opening_the_trace(case)
                .is_some_and(|flags| starts_tracing(flags, case.caller))
            {
                self.watch.start(case.caller);
            }
            return;
        };

        let traced = self.watch.read(case.caller, memory);
        self.watch.remember(case.caller, &traced);
        let Traced::Update { remote, update } = traced else {
            return;
        };

        let is_callers_jail = std::ptr::eq(own, case.jail);
        if is_callers_jail
            && !self.is_chain_limited
            && let Some(why) = self.rule.objection(&own.git, &remote, &update)
        {
            let name = &update.name;
            own.warn(&Warning::Remark(format!(
                "the jail pushed to {name}, which {why}; --policy guarded refuses such a push"
            )));
        }
        self.rule.claim(&own.git, &remote, &update);
    }
}

fn flags_of_opening_the_trace(case: &Case<'_>) -> Option<OFlag> {
    let call = case.request.call()?;
    match call.op {
        Op::Open { flags, .. } if of_path(&call.target.path) == TRACE_FILE.as_bytes() => {
            Some(flags)
        }
        _ => None,
    }
}

/// Whether an open with these flags is that of a git which may push, for its trace.
fn starts_tracing(flags: OFlag, caller: &Caller<'_>) -> bool {
    let may_push = |word: &str| !NEVER_PUSH.contains(&word) && !word.starts_with("remote-");
    flags.contains(OFlag::O_APPEND)
        && git_subcommand(&caller.identity().claim).is_some_and(may_push)
}

fn git_subcommand(claim: &Claim) -> Option<&str> {
    if claim.name == "git" {
        Some(&claim.subcommand)
    } else {
        claim.name.strip_prefix("git-")
    }
}

/// The objection to a git that is starting to push and could not be watched.
fn objection_to_unwatched(caller: &Caller<'_>) -> Option<Box<Objection>> {
    let has_trace =
        || processes::variable(caller, TRACE_VARIABLE).as_deref() == Some(TRACE_FILE.as_bytes());
    let hint = match git_subcommand(&caller.identity().claim)? {
        "push" | "send-pack" if !has_trace() => format!(
            "a push is checked through {TRACE_VARIABLE}={TRACE_FILE}, which this git was not \
             given; leave that variable as it is"
        ),
        "http-push" => "a push over WebDAV cannot be checked; ask the user to make it".to_owned(),
        _ => return None,
    };

    let mut objection = Objection::new(Code::Push, "a remote".as_ref(), &hint);
    objection.notice = Some(hint);
    Some(objection)
}

fn update_objection(remote: &str, update: &RefUpdate, why: &str) -> Box<Objection> {
    let name = &update.name;
    let hint = format!(
        "{name} {why}, so nothing was pushed; push this worktree's own branch (git push origin \
         HEAD) or a new one"
    );

    let mut objection = Objection::new(Code::Push, remote.as_ref(), &hint);
    objection.reference = Some(name.clone());
    objection.wanted = Some(Wanted::Ref(name.to_string()));
    objection.notice = Some(format!("{}: {hint}", Code::Push.name()));
    objection
}
