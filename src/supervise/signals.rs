//! Waiting for wtjail's signals, and telling which of them the command has had already.
//!
//! It relies on the signals being blocked, so that they arrive only through their descriptor.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signalfd::siginfo;
use nix::unistd::{Pid, getpgid, getpgrp, getsid};

use crate::core::confine::signals::Signals;

/// Waits for a signal, for `also` to become readable, or for the time `until`. Returns whether
/// `also` can be read.
pub fn wait(signals: &Signals, until: Option<Instant>, also: Option<BorrowedFd<'_>>) -> bool {
    let mut watched = vec![PollFd::new(signals.queue.as_fd(), PollFlags::POLLIN)];
    if let Some(also) = also {
        watched.push(PollFd::new(also, PollFlags::POLLIN));
    }

    // An error only ends the wait early, and every caller waits in a loop.
    let _ = poll(&mut watched, poll_timeout(until));
    watched.get(1).is_some_and(|also| also.any() == Some(true))
}

fn poll_timeout(until: Option<Instant>) -> PollTimeout {
    let Some(until) = until else {
        return PollTimeout::NONE;
    };
    // The timeout is in whole milliseconds. Rounding up keeps the caller from spinning.
    let left = until.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
    left.try_into().unwrap_or(PollTimeout::MAX)
}

/// Whether the terminal sent `signal` to a process group that `child` is in too.
pub fn has_reached(signal: &siginfo, child: Pid) -> bool {
    if signal.ssi_code != libc::SI_KERNEL {
        return false;
    }
    let is_to_group = match signal.ssi_signo as i32 {
        // An alarm goes only to the process that set it.
        libc::SIGALRM => false,
        // A hang-up, and the CONT that comes with it, go to the session's leader alone.
        libc::SIGHUP | libc::SIGCONT => getsid(None) != Ok(Pid::this()),
        _ => true,
    };
    is_to_group && getpgid(Some(child)) == Ok(getpgrp())
}
