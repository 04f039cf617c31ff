//! Waiting for another process, which may be stopped or stuck, for a limited time.

use std::fs::{File, TryLockError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::core::base::{Context, Error, Result};
use crate::wording::warn;

/// For a step that writes a few of git's own files, with room for a queue of them on a busy machine.
pub const SHORT_STEP: Duration = Duration::from_secs(60);
/// For a checkout, with the set-up that follows it.
pub const LONG_STEP: Duration = Duration::from_secs(60 * 60);
const SILENCE: Duration = Duration::from_secs(3);

/// Tries until `attempt` gives something, or `deadline` has passed.
pub fn until<T>(deadline: Instant, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            None if Instant::now() < deadline => {
                sleep(
                    (started.elapsed() / 16)
                        .clamp(Duration::from_micros(200), Duration::from_millis(20)),
                );
            }
            result => return result,
        }
    }
}

/// Holds the lock on `file` until the result is dropped. `activity` is what another holder would be doing.
pub fn lock(file: File, activity: &str, patience: Duration, quiet: bool) -> Result<File> {
    let attempt = || match file.try_lock() {
        Ok(()) => Some(Ok(())),
        Err(TryLockError::WouldBlock) => None,
        Err(TryLockError::Error(error)) => Some(Err(error)),
    };
    let (started, seconds) = (Instant::now(), patience.as_secs());
    let locked = until(started + SILENCE.min(patience), attempt).or_else(|| {
        if !quiet {
            warn(format!(
                "waiting up to {seconds} s for another wtjail that is {activity}"
            ));
        }
        until(started + patience, attempt)
    });
    let gave_up = || {
        Error::repository(format!(
            "gave up after {seconds} s of waiting for another wtjail that is {activity}"
        ))
        .remedy(
            "if it is stopped or stuck, continue it or end it; lslocks shows which process it is",
        )
    };
    locked
        .ok_or_else(gave_up)?
        .context(|| "cannot take a lock")?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_stays_held_is_given_up() {
        let dir = tempfile::tempdir().unwrap();
        let take = || {
            lock(
                File::open(&dir).unwrap(),
                "busy",
                Duration::from_millis(20),
                true,
            )
        };
        let _held = take().unwrap();
        assert!(
            take()
                .unwrap_err()
                .message
                .ends_with("another wtjail that is busy")
        );
    }
}
