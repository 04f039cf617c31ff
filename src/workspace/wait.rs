//! How long to wait for another process, which may be stopped or stuck, and what to say meanwhile.
//!
//! The waiting itself is done by `core::store::lock`.

use std::fs::File;
use std::time::Duration;

use super::notes::Notes;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lock::{LockMode, lock_within};

/// The timeout of a step that writes a few of git's files. It allows for a queue on a busy machine.
pub(super) const SHORT_STEP: Duration = Duration::from_secs(60);
/// The timeout of a checkout, together with the set-up that follows it.
pub(super) const LONG_STEP: Duration = Duration::from_secs(60 * 60);
/// A wait that is shorter than this is not mentioned to the user.
const SILENT_WAIT: Duration = Duration::from_secs(3);

/// Holds the lock on `file` until the result is dropped.
///
/// `activity` says what another holder of the lock would be doing.
pub(super) fn lock(file: File, activity: &str, timeout: Duration, notes: Notes) -> Result<File> {
    let failed = || "cannot take a lock";
    let silent_wait = SILENT_WAIT.min(timeout);
    if lock_within(&file, LockMode::Exclusive, silent_wait).context(failed)? {
        return Ok(file);
    }

    let seconds = timeout.as_secs();
    notes.print(format!(
        "waiting up to {seconds} s for another wtjail that is {activity}"
    ));
    if lock_within(&file, LockMode::Exclusive, timeout - silent_wait).context(failed)? {
        return Ok(file);
    }

    let message =
        format!("gave up after {seconds} s of waiting for another wtjail that is {activity}");
    let remedy =
        "if it is stopped or stuck, continue it or end it; lslocks shows which process it is";
    Err(Error::repository(message).remedy(remedy))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_stays_held_is_given_up() {
        let dir = tempfile::tempdir().unwrap();
        let timeout = Duration::from_millis(20);
        let first = File::open(&dir).unwrap();
        let second = File::open(&dir).unwrap();

        let _held = lock(first, "busy", timeout, Notes::Hidden).unwrap();
        let error = lock(second, "busy", timeout, Notes::Hidden).unwrap_err();

        assert!(error.message.ends_with("another wtjail that is busy"));
    }
}
