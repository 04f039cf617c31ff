//! All that a guard can ask for. No ruling lets a call change a file that it could not without the
//! guard.

use super::refusal::Objection;

/// What a guard wants done with a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Ruling {
    /// Bind or connect at this port of the same address, if the port that was asked for is open to
    /// the jail.
    Redirect(u16),
    /// Give the caller `/dev/null` as a descriptor whose writes are trapped, in place of the file
    /// that it opens.
    Trace,
    /// Do what `Trace` does, and kill the caller if that fails.
    TraceOrKill,
    /// Refuse the call, unless it fails anyway or the plan refuses it.
    RefuseIfAllowed(Box<Objection>),
    Refuse(Box<Objection>),
    /// Let the write go on, after taking away the caller's pipes and sockets.
    Disconnect(Box<Objection>),
    Kill,
}

impl Ruling {
    pub(super) fn strictness(&self) -> u8 {
        match self {
            Self::Redirect(_) | Self::Trace => 0,
            Self::TraceOrKill => 1,
            Self::RefuseIfAllowed(_) => 2,
            Self::Refuse(_) => 3,
            Self::Disconnect(_) => 4,
            Self::Kill => 5,
        }
    }
}
