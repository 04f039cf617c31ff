//! The questions that `decide` may ask about a call, and the decisions that it can reach.

use nix::errno::Errno;

use super::refusal::{Level, Objection, Refusal, Warning};
use super::settings::SaveStep;
use crate::core::call::{Call, Target};
use crate::core::plan::{Access, Denial};
use crate::core::terms::Zone;

/// One of the files that a call names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Target,
    /// The new name, for a rename or a link.
    Destination,
}

impl End {
    pub fn of(self, call: &Call) -> &Target {
        match self {
            Self::Target => &call.target,
            Self::Destination => call.subject(),
        }
    }
}

/// What a write meets, once every jail around the caller has had its say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Direct,
    Device,
    Served,
    Git(Level),
    Denied(Level, Denial),
}

impl Route {
    /// Combines the answers of the jails, innermost first. The strictest wins.
    ///
    /// A closed file that a jail's command was given open, such as a log on stdout, counts as a
    /// device.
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

/// A yes-or-no question about a call. Most cost a system call, so each is asked only when it
/// matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// The caller belongs to an inner jail whose launcher has gone.
    JailHasEnded,
    /// A guard is in force that no kernel rule stands behind.
    GuardsStandAlone,
    /// The caller has made itself non-dumpable, so the broker cannot look at it.
    CallerIsHidden,
    /// Landlock sees truncation, as it does from ABI 3.
    KernelSeesTruncation,
    /// A `read` list is in force.
    KernelLimitsReads,
    /// Landlock would let the call use the port that it names.
    KernelAllowsPort,
    /// Landlock lets a socket be bound at the target's path.
    KernelAllowsBind,
    /// A name that would come or go is `.` or `..`, and so is no entry of a directory.
    NamesNoEntry,
    /// A name that would come or go is the root of a grant, which Landlock knows by its inode.
    MovesAGrant,
    /// The call is on one of git's locks in the worktree's admin dir.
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
    TargetHasForeignLink,
    /// The target is a device that was granted after the launch, which Landlock does not know of.
    TargetIsLateDevice,
    /// The call opens a file for reading, with `O_CREAT` only in case it was missing.
    OnlyReads,
    /// The call asks for the mode or the owner that the file already has.
    ChangesNothing,
    /// This end is a missing directory above something that is granted.
    LeadsToGrant(End),
    /// The target is in a shared directory, and a `[[quiet]]` table says that its address is in
    /// use.
    IsSaidToBeInUse,
    /// A `[[quiet]]` table says that calls like this one succeed without being made.
    IsSaidToBeDone,
}

pub trait Facts {
    fn holds(&self, fact: Fact) -> bool;

    /// Returns `None` for the destination of a call that has none.
    fn route(&self, end: End) -> Option<Route>;

    fn zone(&self, level: Level, end: End) -> Zone;

    /// Why a name may not come or go, although it is writable.
    fn obstacle(&self) -> Option<Refusal>;

    /// The step that the call is, if an agent's program makes it to save its settings.
    fn save_step(&self) -> Option<SaveStep>;

    /// The error that the state of the files would give without any jail.
    fn natural_error(&self) -> Option<Errno>;

    /// The error that ordinary permissions would give.
    fn permission_error(&self, end: End) -> Option<Errno>;

    /// The name that the caller gives itself.
    fn program(&self) -> String;
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The kernel goes on with the call, and Landlock decides.
    Pass,
    /// The broker makes the call.
    Serve,
    /// The broker makes the call, and from now on serves any grant whose root it moves.
    ServeInGrant,
    /// The target is replaced by a copy of itself, and the broker makes the call on that.
    ServeOnCopy,
    /// The call goes on, and the lock is noted so that it can be removed after a kill.
    TrackGitLock,
    /// The git rules of the jail at this level decide.
    AskGit(Level),
    SaveSettings(SaveStep),
    /// The call would change nothing, so it succeeds without being made.
    Succeed,
    /// The call fails as it could have without the jail. It is no violation.
    Fail(Errno),
    /// The plan of the jail at this level closes that end.
    Deny(Level, End, Denial),
    Refuse(Refusal),
    /// A socket would be bound where only the broker can write.
    RefuseBind,
    /// The broker could not read the call. It fails with `error`, or is passed if there is none.
    Unread {
        error: Option<Errno>,
        warning: Option<Warning>,
    },
    /// The handler of SIGCHLD at this address gets `SA_RESTART`, and the call is passed.
    AddRestartFlag(u64),
    /// These five carry out the `Ruling` of the same name.
    Redirect(u16),
    Trace,
    TraceOrKill,
    Disconnect(Box<Objection>),
    Kill,
}

impl Decision {
    /// Whether the call, or the narrowed form of it, is sure to be attempted.
    pub fn lets_the_call_go_on(&self) -> bool {
        matches!(
            self,
            Self::Pass
                | Self::Serve
                | Self::ServeInGrant
                | Self::ServeOnCopy
                | Self::Trace
                | Self::TraceOrKill
        )
    }
}
