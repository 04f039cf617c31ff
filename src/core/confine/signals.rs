//! wtjail's own signals, which it holds so that it can pass them on to the command.

use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::core::base::{Context, Result};
use crate::core::sys::process::{is_ignored, set_ignored};

/// While this is held, every signal is blocked and is read from `queue` instead.
pub struct Signals {
    pub queue: SignalFd,
    mask_before: SigSet,
    ignored_children: bool,
}

impl Signals {
    /// Call it before any thread is started, so that each inherits the mask.
    pub fn hold() -> Result<Self> {
        let failed = || "cannot take over signals";
        let mask_before = SigSet::all()
            .thread_swap_mask(SigmaskHow::SIG_BLOCK)
            .context(failed)?;

        // While SIGCHLD is ignored, the kernel discards exit statuses.
        let ignored_children = is_ignored(libc::SIGCHLD);
        set_ignored(libc::SIGCHLD, false);

        let queue = SignalFd::with_flags(
            &SigSet::all(),
            SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
        )
        .context(failed)?;
        Ok(Self {
            queue,
            mask_before,
            ignored_children,
        })
    }

    /// Gives a forked child the signal state that wtjail was started with.
    pub fn restore(&self) {
        // Setting the handler of SIGCHLD is a trapped call, so it is made only when it changes
        // something.
        if self.ignored_children {
            set_ignored(libc::SIGCHLD, true);
        }
        let _ = self.mask_before.thread_set_mask();
    }

    /// Lets signals have their usual effects again. Children can still be waited for.
    pub fn release(self) {
        let _ = self.mask_before.thread_set_mask();
    }
}
