//! What becomes of a trapped call. This is pure: it asks questions, and `execute` acts on the answer.

use nix::errno::Errno;
use nix::fcntl::OFlag;

use crate::core::call::{Meta, Op};
use crate::core::plan::{Access, Denial};
use crate::core::terms::Zone;
use crate::explain::Refusal;

/// One of the jails that a process is in: 0 is the innermost.
pub type Level = usize;

/// One of the files that a call names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Target,
    /// The new name, for a rename or a link.
    Destination,
}

/// What a write meets, once every jail around it has had its say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Direct,
    Device,
    Served,
    Git(Level),
    Denied(Level, Denial),
}

impl Route {
    /// Combines the answers of the jails, innermost first. A file that the command was given open is like a device.
    pub fn through(
        answers: impl Iterator<Item = Access>,
        is_inherited: impl Fn(Level) -> bool,
    ) -> Self {
        let mut route = Self::Direct;
        for (level, access) in answers.enumerate() {
            route = match (access, route) {
                (Access::Denied(denial), _) if !is_inherited(level) => {
                    return Self::Denied(level, denial);
                }
                (_, Self::Git(_)) | (Access::Direct, _) | (Access::Served, Self::Device) => route,
                (Access::Git, _) => Self::Git(level),
                (Access::Device | Access::Denied(_), _) => Self::Device,
                (Access::Served, _) => Self::Served,
            };
        }
        route
    }
}

/// A yes-or-no question about a call. Most cost a system call, so each is asked only when it matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// Landlock sees truncation, as it does from ABI 3.
    KernelSeesTruncation,
    /// A name that would come or go is `.` or `..`, and so no entry of a directory.
    NamesNoEntry,
    /// Such a name is the root of a grant, which Landlock knows by its inode.
    MovesAGrant,
    /// It is on one of git's locks in the worktree's admin dir.
    IsOnOwnGitLock,
    /// The target is a pipe, a socket, a memory file or a deleted file.
    TargetIsNameless,
    /// The target is a shared directory itself, such as `/tmp`.
    TargetIsSharedDirectory,
    /// The target is a regular file that was reached through a descriptor.
    TargetIsGivenFile,
    /// The target is the caller's own memory or name in `/proc`.
    TargetIsCallersOwn,
    /// The target is a device, a FIFO or a socket.
    TargetIsSpecial,
    /// The target has a hard link that the run did not make within its own directories.
    TargetIsShared,
    /// A policy closes the socket at the target's path.
    SocketIsClosed,
    /// The target is the socket of a server outside the jail, and a policy closes those.
    ServerIsClosed,
    /// A `read` list is in force.
    KernelLimitsReads,
    /// Landlock lets a socket be bound at the target's path.
    KernelAllowsBind,
    /// The target is a device that was granted after the launch, which Landlock does not know of.
    TargetIsLateDevice,
    /// It opens for reading, with `O_CREAT` only in case the file was missing.
    OnlyReads,
    /// It asks for the mode or the owner that the file has.
    ChangesNothing,
    /// This end is a missing directory above something that is granted.
    LeadsToGrant(End),
}

pub trait Facts {
    fn holds(&self, fact: Fact) -> bool;

    /// `None` for the destination of a call that has none.
    fn route(&self, end: End) -> Option<Route>;

    fn zone(&self, level: Level, end: End) -> Zone;

    /// Why a name may not come or go, although it is writable.
    fn obstacle(&self) -> Option<Refusal>;

    /// Why the caller may not read a file, or give it another name.
    fn secret(&self) -> Option<Refusal>;
    /// The error that the state of the files would give without any jail.
    fn natural_error(&self) -> Option<Errno>;

    /// The error that ordinary permissions would give.
    fn permission_error(&self, end: End) -> Option<Errno>;
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The kernel goes on with it, and Landlock decides.
    Pass,
    /// The broker makes the call.
    Serve,
    /// The same, and any grant whose root it moves is served from now on.
    ServeInGrant,
    /// The target is replaced by a copy of its own, and the broker makes the call on that.
    ServeOnCopy,
    /// It may go on, and the lock is noted so that it can be removed after a kill.
    TrackGitLock,
    /// The git rules of that jail decide.
    AskGit(Level),
    /// It would change nothing, so it succeeds without being made.
    Succeed,
    /// It fails as it could have without the jail, and is no violation.
    Fail(Errno),
    /// That jail's plan closes that end.
    Deny(Level, End, Denial),
    Refuse(Refusal),
    /// A socket would be bound where only the broker can write.
    RefuseBind,
    RefuseSocket,
    RefuseServer,
}

pub fn decide(op: &Op, facts: &impl Facts) -> Decision {
    if let Some(refusal) = facts.secret() {
        return Decision::Refuse(refusal);
    }
    match op {
        Op::Connect | Op::Bind if facts.holds(Fact::SocketIsClosed) => Decision::RefuseSocket,
        Op::Connect if facts.holds(Fact::ServerIsClosed) => Decision::RefuseServer,
        Op::Connect => Decision::Pass,
        Op::Read { .. } if !facts.holds(Fact::KernelLimitsReads) => Decision::Pass,
        Op::Read { .. } | Op::Control if facts.holds(Fact::TargetIsSpecial) => Decision::Pass,
        // Landlock's right to read belongs to an inode, and the broker may have put a new one there.
        Op::Read { .. }
            if facts.route(End::Target) == Some(Route::Served)
                && facts.natural_error().is_none() =>
        {
            Decision::Serve
        }
        Op::Read { .. } => Decision::Pass,
        _ => match decide_by_place(op, facts) {
            Decision::Pass | Decision::Serve | Decision::ServeInGrant
                if reaches_other_names(op, facts) =>
            {
                match facts
                    .natural_error()
                    .or_else(|| facts.permission_error(End::Target))
                {
                    Some(errno) => Decision::Fail(errno),
                    // This acts on the caller's descriptor, which no copy can stand in for.
                    None if *op == Op::Control => Decision::Fail(Errno::EPERM),
                    None => Decision::ServeOnCopy,
                }
            }
            Decision::Serve | Decision::ServeInGrant if *op == Op::Control => Decision::Pass,
            decision => decision,
        },
    }
}

fn reaches_other_names(op: &Op, facts: &impl Facts) -> bool {
    op.changes_a_file()
        && facts.holds(Fact::TargetIsShared)
        && matches!(
            facts.route(End::Target),
            Some(Route::Direct | Route::Served)
        )
        && !facts.holds(Fact::OnlyReads)
        && !facts.holds(Fact::ChangesNothing)
}

/// What the places that a change is aimed at allow.
fn decide_by_place(op: &Op, facts: &impl Facts) -> Decision {
    // Landlock does not see these calls, so passing one would leave it unjudged.
    let must_serve = matches!(op, Op::Meta(_))
        || (op.truncates_unopened() && !facts.holds(Fact::KernelSeesTruncation));
    let allow = || {
        if must_serve {
            Decision::Serve
        } else {
            Decision::Pass
        }
    };
    if facts.holds(Fact::NamesNoEntry) {
        // The kernel has its own error for `rmdir .` and its kin.
        return Decision::Pass;
    }
    let (route, destination) = (
        facts.route(End::Target).unwrap_or(Route::Direct),
        facts.route(End::Destination),
    );
    let obstacle = facts.obstacle();
    let is_direct =
        route == Route::Direct && destination.is_none_or(|route| route == Route::Direct);
    if is_direct && obstacle.is_none() && !facts.holds(Fact::MovesAGrant) {
        return if facts.holds(Fact::IsOnOwnGitLock) {
            Decision::TrackGitLock
        } else {
            allow()
        };
    }
    if !op.changes_a_name() && facts.holds(Fact::TargetIsNameless) {
        return allow();
    }
    let is_opening = matches!(op, Op::Open { .. } | Op::Truncate { .. });
    let kernel_allows = || route == Route::Device && !facts.holds(Fact::TargetIsLateDevice);
    if !must_serve && is_opening && (kernel_allows() || facts.holds(Fact::OnlyReads)) {
        return Decision::Pass;
    }
    // The git rules look for themselves, since a hook that the jail has removed is still there.
    let is_gits_alone =
        matches!(route, Route::Git(_)) && destination.is_none() && obstacle.is_none();
    if !is_gits_alone && let Some(errno) = facts.natural_error() {
        return Decision::Fail(errno);
    }
    let makes_nameless_file =
        matches!(op, Op::Open { flags, .. } if flags.contains(OFlag::O_TMPFILE));
    let deny = |level, end, denial| deny(op, facts, level, end, denial);
    match (route, destination, obstacle) {
        (Route::Denied(_, Denial::Outside), None, _)
            if is_opening && facts.holds(Fact::TargetIsCallersOwn) =>
        {
            Decision::Serve
        }
        (Route::Denied(_, Denial::Outside), None, _)
            if makes_nameless_file && facts.holds(Fact::TargetIsSharedDirectory) =>
        {
            Decision::Serve
        }
        (Route::Denied(level, denial), _, _) if *op != Op::Link => deny(level, End::Target, denial),
        (_, Some(Route::Denied(level, denial)), _) => deny(level, End::Destination, denial),
        // A second name would make the file writable. Tools take EXDEV as a reason to copy it instead.
        (Route::Denied(..) | Route::Device, _, _) if *op == Op::Link => {
            Decision::Fail(Errno::EXDEV)
        }
        (Route::Device, None, _) if may_use_device(op, facts) => Decision::Serve,
        (Route::Device, None, _) if facts.holds(Fact::ChangesNothing) => Decision::Succeed,
        (Route::Device, _, _) => deny(0, End::Target, Denial::Outside),
        (_, Some(Route::Device), _) => deny(0, End::Destination, Denial::Outside),
        (_, _, Some(refusal)) => Decision::Refuse(refusal),
        (Route::Git(level), _, _) | (_, Some(Route::Git(level)), _) => Decision::AskGit(level),
        _ if *op == Op::Bind && facts.holds(Fact::KernelAllowsBind) => Decision::Pass,
        _ if *op == Op::Bind => Decision::RefuseBind,
        _ => Decision::ServeInGrant,
    }
}

/// Writing and touching, and whatever is done through a descriptor to a file that the command was given.
fn may_use_device(op: &Op, facts: &impl Facts) -> bool {
    let changes_metadata =
        *op == Op::Control || matches!(op, Op::Meta(meta) if *meta != Meta::TOUCH);
    !op.changes_a_name() && (!changes_metadata || facts.holds(Fact::TargetIsGivenFile))
}

/// A closed path is a violation only if the call would otherwise have changed something that matters.
fn deny(op: &Op, facts: &impl Facts, level: Level, end: End, denial: Denial) -> Decision {
    let zone = facts.zone(level, end);
    if zone == Zone::Outside {
        if matches!(op, Op::Mkdir { .. })
            && denial == Denial::Outside
            && facts.holds(Fact::LeadsToGrant(end))
        {
            return Decision::Serve;
        }
        if let Some(errno) = facts.permission_error(end) {
            return Decision::Fail(errno);
        }
    }
    // Programs make sure of the modes of their own directories. In a checkout, even that shows a strayed agent.
    if matches!(zone, Zone::Outside | Zone::GitDir) && facts.holds(Fact::ChangesNothing) {
        return Decision::Succeed;
    }
    Decision::Deny(level, end, denial)
}
