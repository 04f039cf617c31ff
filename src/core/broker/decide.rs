//! What becomes of a trapped call. This is pure: it asks `Facts`, and `execute` acts on the answer.

use nix::errno::Errno;

use super::decide_file::decide_file;
use super::facts::{Decision, Fact, Facts};
use super::refusal::Warning;
use super::ruling::Ruling;
use crate::core::call::{Action, Failure, Stage};

pub fn decide<P>(action: &Action<P>, ruling: Option<Ruling>, facts: &impl Facts) -> Decision {
    let needs_a_jail = matches!(action, Action::File(_) | Action::Send | Action::Trace(_));
    if needs_a_jail && facts.holds(Fact::JailHasEnded) {
        return Decision::Fail(Errno::EACCES);
    }

    let objection = match ruling {
        Some(Ruling::Kill) => return Decision::Kill,
        Some(Ruling::Refuse(objection)) => return Decision::Refuse(objection.into()),
        // The write goes on afterwards, so only a write to the trace may get this far.
        Some(Ruling::Disconnect(objection)) if matches!(action, Action::Trace(_)) => {
            return Decision::Disconnect(objection);
        }
        Some(Ruling::Disconnect(objection)) => return Decision::Refuse(objection.into()),
        // Landlock does not judge the calls that the broker makes.
        Some(Ruling::Redirect(port)) if facts.holds(Fact::KernelAllowsPort) => {
            return Decision::Redirect(port);
        }
        Some(Ruling::Trace) => return Decision::Trace,
        Some(Ruling::TraceOrKill) => return Decision::TraceOrKill,
        Some(Ruling::RefuseIfAllowed(objection)) => Some(objection.into()),
        Some(Ruling::Redirect(_)) | None => None,
    };

    match action {
        Action::File(call) => decide_file(&call.op, objection, facts),
        _ if let Some(refusal) = objection => Decision::Refuse(refusal),
        Action::Nothing | Action::Send | Action::Trace(_) => Decision::Pass,
        Action::OpenFile(_) => Decision::Serve,
        Action::ChildHandler(address) => Decision::AddRestartFlag(*address),
        Action::Unsupported(errno) => Decision::Fail(*errno),
        Action::Unread(failure) => decide_unread(failure, facts),
    }
}

/// A call that could not be decoded or resolved is passed only if the kernel will judge it in full.
fn decide_unread(failure: &Failure, facts: &impl Facts) -> Decision {
    let errno = failure.errno;
    let is_shortage = matches!(errno, Errno::EMFILE | Errno::ENFILE | Errno::ENOMEM);
    let is_denied =
        failure.stage == Stage::Decoding && matches!(errno, Errno::EACCES | Errno::EPERM);
    let escapes_guards = (is_denied || is_shortage) && facts.holds(Fact::GuardsStandAlone);

    match failure.stage {
        // The kernel would meet the same error.
        Stage::ResolvingRead if !escapes_guards => return Decision::Pass,
        // If this were passed, another process could make the directory meanwhile. Landlock would
        // then refuse the call, and no violation would be recorded.
        Stage::ResolvingChange if matches!(errno, Errno::ENOENT | Errno::ENOTDIR) => {
            return Decision::Fail(errno);
        }
        _ => {}
    }

    let may_pass = failure.is_covered_by_landlock && !escapes_guards;
    let warning = if is_shortage {
        Some(Warning::Shortage(errno))
    } else if escapes_guards {
        Some(Warning::AllUnreadable(facts.program()))
    } else if !may_pass && (is_denied || facts.holds(Fact::CallerIsHidden)) {
        Some(Warning::MetadataUnreadable(facts.program()))
    } else {
        None
    };
    Decision::Unread {
        error: (!may_pass).then_some(errno),
        warning,
    }
}
