//! `--timeout` for wtjail's own steps before the command, any of which a slow disk or another process can hold up.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::core::base::{Context, Result};
use crate::core::sys::process::exit_now;
use crate::wording::warn;

pub const TIMED_OUT: i32 = 124;

/// A short timeout is meant for the command, and should not keep it from starting.
const LEAST: Duration = Duration::from_secs(3);

/// Ends the process unless it is dropped in time. Whatever is left half done is cleared up as after a kill.
pub struct Deadline(Option<(Sender<()>, JoinHandle<()>)>);

impl Deadline {
    /// `step` completes "wtjail was still ...".
    pub fn for_step(step: &'static str, timeout: Option<Duration>) -> Result<Self> {
        let Some(timeout) = timeout else {
            return Ok(Self(None));
        };
        let (sender, dropped) = channel();
        let watch = move || {
            if dropped.recv_timeout(timeout.max(LEAST)) == Err(RecvTimeoutError::Timeout) {
                warn(format!(
                    "--timeout ended the run before the command had started: wtjail was still {step}"
                ));
                exit_now(TIMED_OUT);
            }
        };
        Ok(Self(Some((
            sender,
            std::thread::Builder::new()
                .spawn(watch)
                .context(|| "cannot start a thread")?,
        ))))
    }
}

impl Drop for Deadline {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            drop(thread.join());
        }
    }
}
