//! `--timeout` for wtjail's own steps before the command, which a slow disk or another process can
//! hold up.
//!
//! It relies on the next launch to clear up whatever is left half done, as it would after a kill.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::core::base::{Context, Result};
use crate::core::sys::process::exit_now;
use crate::wording::warn;

/// The exit code after a timeout, which is that of `timeout(1)`.
pub const TIMED_OUT: i32 = 124;

/// A short timeout is meant for the command, and should not keep it from starting.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Ends the process unless it is dropped in time.
pub struct Deadline(Option<Watchdog>);

struct Watchdog {
    /// Nothing is sent. Dropping this wakes the thread.
    cancel: Sender<()>,
    thread: JoinHandle<()>,
}

impl Deadline {
    /// Starts the clock, if there is a `timeout`. `step` completes "wtjail was still ...".
    pub fn for_step(step: &'static str, timeout: Option<Duration>) -> Result<Self> {
        let Some(timeout) = timeout else {
            return Ok(Self(None));
        };
        let timeout = timeout.max(SHORTEST_TIMEOUT);

        let (cancel, cancelled) = channel();
        let thread = thread::Builder::new()
            .spawn(move || exit_unless_cancelled(&cancelled, timeout, step))
            .context(|| "cannot start a thread")?;
        Ok(Self(Some(Watchdog { cancel, thread })))
    }
}

fn exit_unless_cancelled(cancelled: &Receiver<()>, timeout: Duration, step: &str) {
    if cancelled.recv_timeout(timeout) == Err(RecvTimeoutError::Timeout) {
        warn(format!(
            "--timeout ended the run before the command had started: wtjail was still {step}"
        ));
        exit_now(TIMED_OUT);
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        if let Some(Watchdog { cancel, thread }) = self.0.take() {
            drop(cancel);
            // The thread must be gone before wtjail forks. It has no result.
            let _ = thread.join();
        }
    }
}
