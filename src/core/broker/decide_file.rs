//! What becomes of a call on a file, going by the plan of each jail that the caller is in.
//!
//! It relies on Landlock to refuse whatever is passed and not granted. So `Pass` is always safe,
//! except for the calls that Landlock does not see.

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::facts::{Decision, End, Fact, Facts, Route};
use super::refusal::{Level, Refusal};
use crate::core::call::{Meta, Op};
use crate::core::plan::Denial;
use crate::core::terms::Zone;

/// `objection` is a guard's, and counts only if the call would otherwise be made.
pub fn decide_file(op: &Op, objection: Option<Refusal>, facts: &impl Facts) -> Decision {
    if let Some(step) = facts.save_step() {
        return Decision::SaveSettings(step);
    }

    match op {
        Op::Read { .. } | Op::Connect if let Some(refusal) = objection => Decision::Refuse(refusal),
        Op::Read { .. } => decide_read(facts),
        Op::Connect => Decision::Pass,
        // A server in one jail would serve the others too, and would end with it.
        Op::Bind if facts.holds(Fact::IsSaidToBeInUse) => Decision::Fail(Errno::EADDRINUSE),
        Op::Control if facts.holds(Fact::TargetIsSpecial) => Decision::Pass,
        _ => decide_change(op, objection, facts),
    }
}

/// Landlock's right to read belongs to an inode, and the broker may have put a new one at a path
/// that it serves.
fn decide_read(facts: &impl Facts) -> Decision {
    let must_serve = facts.holds(Fact::KernelLimitsReads)
        && !facts.holds(Fact::TargetIsSpecial)
        && facts.route(End::Target) == Some(Route::Served)
        && facts.natural_error().is_none();

    if must_serve {
        Decision::Serve
    } else {
        Decision::Pass
    }
}

fn decide_change(op: &Op, objection: Option<Refusal>, facts: &impl Facts) -> Decision {
    let decision = decide_by_place(op, objection, facts);
    let is_served = matches!(decision, Decision::Serve | Decision::ServeInGrant);

    if (is_served || decision == Decision::Pass) && reaches_other_names(op, facts) {
        return match facts
            .natural_error()
            .or_else(|| facts.permission_error(End::Target))
        {
            Some(errno) => Decision::Fail(errno),
            // An ioctl acts on the caller's descriptor, and no copy can stand in for that.
            None if *op == Op::Control => Decision::Fail(Errno::EPERM),
            None => Decision::ServeOnCopy,
        };
    }
    // The broker cannot copy an ioctl's argument, so one that is allowed is left to the kernel.
    if is_served && *op == Op::Control {
        return Decision::Pass;
    }
    // A file that was only said to be written is not there to be renamed.
    let renames_nothing =
        matches!(op, Op::Rename { .. }) && decision == Decision::Fail(Errno::ENOENT);
    if renames_nothing && facts.holds(Fact::IsSaidToBeDone) {
        return Decision::Succeed;
    }
    decision
}

/// Whether the change would show through a hard link that may lie outside the jail.
fn reaches_other_names(op: &Op, facts: &impl Facts) -> bool {
    op.changes_a_file()
        && facts.holds(Fact::TargetHasForeignLink)
        && matches!(
            facts.route(End::Target),
            Some(Route::Direct | Route::Served)
        )
        && !facts.holds(Fact::OnlyReads)
        && !facts.holds(Fact::ChangesNothing)
}

/// Decides by the places that a change is aimed at.
fn decide_by_place(op: &Op, objection: Option<Refusal>, facts: &impl Facts) -> Decision {
    // The kernel has its own error for `rmdir .` and the like.
    if facts.holds(Fact::NamesNoEntry) {
        return Decision::Pass;
    }

    // Landlock does not see these calls, so passing one would leave it unjudged.
    let must_serve = matches!(op, Op::Meta(_))
        || (op.truncates_unopened() && !facts.holds(Fact::KernelSeesTruncation));
    let allowed = if must_serve {
        Decision::Serve
    } else {
        Decision::Pass
    };

    let target = facts.route(End::Target).unwrap_or(Route::Direct);
    let destination = facts.route(End::Destination);
    let obstacle = facts.obstacle().or(objection);

    // The usual case: all of the call lies in what Landlock grants.
    let is_direct =
        target == Route::Direct && destination.is_none_or(|route| route == Route::Direct);
    if is_direct && obstacle.is_none() && !facts.holds(Fact::MovesAGrant) {
        return if facts.holds(Fact::IsOnOwnGitLock) {
            Decision::TrackGitLock
        } else {
            allowed
        };
    }

    if !op.changes_a_name() && facts.holds(Fact::TargetIsNameless) {
        return allowed;
    }
    if !must_serve && is_opening(op) {
        let is_granted_device = target == Route::Device && !facts.holds(Fact::TargetIsLateDevice);
        if is_granted_device || facts.holds(Fact::OnlyReads) {
            return Decision::Pass;
        }
    }

    // The git rules look for this error themselves, since a hook that the jail believes it has
    // removed is still there.
    let is_gits_alone =
        matches!(target, Route::Git(_)) && destination.is_none() && obstacle.is_none();
    if !is_gits_alone && let Some(errno) = facts.natural_error() {
        return Decision::Fail(errno);
    }

    if let Some(decision) = decide_if_closed(op, target, destination, facts) {
        return decision;
    }
    if let Some(refusal) = obstacle {
        return Decision::Refuse(refusal);
    }
    match (target, destination) {
        (Route::Git(level), _) | (_, Some(Route::Git(level))) => Decision::AskGit(level),
        _ if *op != Op::Bind => Decision::ServeInGrant,
        _ if facts.holds(Fact::KernelAllowsBind) => Decision::Pass,
        _ => Decision::RefuseBind,
    }
}

/// Decides a call that has an end which is closed, or is a device. Returns `None` if it has
/// neither.
fn decide_if_closed(
    op: &Op,
    target: Route,
    destination: Option<Route>,
    facts: &impl Facts,
) -> Option<Decision> {
    let deny = |level, end, denial| deny(op, level, end, denial, facts);
    let decision = match (target, destination) {
        (Route::Denied(_, Denial::Outside), None) if affects_only_the_caller(op, facts) => {
            Decision::Serve
        }
        (Route::Denied(level, denial), _) if *op != Op::Link => deny(level, End::Target, denial),
        (_, Some(Route::Denied(level, denial))) => deny(level, End::Destination, denial),
        // A second name would make the file writable. Tools take EXDEV as a reason to copy it
        // instead.
        (Route::Denied(..) | Route::Device, _) if *op == Op::Link => Decision::Fail(Errno::EXDEV),
        (Route::Device, None) if may_use_device(op, facts) => Decision::Serve,
        (Route::Device, None) if facts.holds(Fact::ChangesNothing) => Decision::Succeed,
        (Route::Device, _) => deny(0, End::Target, Denial::Outside),
        (_, Some(Route::Device)) => deny(0, End::Destination, Denial::Outside),
        _ => return None,
    };
    Some(decision)
}

fn is_opening(op: &Op) -> bool {
    matches!(op, Op::Open { .. } | Op::Truncate { .. })
}

/// Whether the call opens the caller's own memory or name, or makes a file in `/tmp` that has no
/// name.
fn affects_only_the_caller(op: &Op, facts: &impl Facts) -> bool {
    let makes_nameless_file =
        matches!(op, Op::Open { flags, .. } if flags.contains(OFlag::O_TMPFILE));

    (is_opening(op) && facts.holds(Fact::TargetIsCallersOwn))
        || (makes_nameless_file && facts.holds(Fact::TargetIsSharedDirectory))
}

/// A device may be written and touched. A file that the command was given open may also have its
/// metadata changed.
fn may_use_device(op: &Op, facts: &impl Facts) -> bool {
    let changes_metadata = match op {
        Op::Control => true,
        Op::Meta(meta) => *meta != Meta::TOUCH,
        _ => false,
    };
    !op.changes_a_name() && (!changes_metadata || facts.holds(Fact::TargetIsGivenFile))
}

/// A closed path is a violation only if the call would otherwise have changed something that
/// matters.
fn deny(op: &Op, level: Level, end: End, denial: Denial, facts: &impl Facts) -> Decision {
    let zone = facts.zone(level, end);
    if zone == Zone::Outside {
        let makes_directory = matches!(op, Op::Mkdir { .. }) && denial == Denial::Outside;
        if makes_directory && facts.holds(Fact::LeadsToGrant(end)) {
            return Decision::Serve;
        }
        if let Some(errno) = facts.permission_error(end) {
            return Decision::Fail(errno);
        }
    }

    // Programs make sure of the modes of their own directories. In a checkout, even that shows that
    // an agent strayed.
    if matches!(zone, Zone::Outside | Zone::GitDir) && facts.holds(Fact::ChangesNothing) {
        return Decision::Succeed;
    }
    Decision::Deny(level, end, denial)
}
