//! Waiting for a file lock, and never for ever: its holder may have been stopped.
//!
//! The locks are `flock`'s, so the kernel releases one when its holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::core::base;

/// The timeout for a lock that is held only while a few small files are written.
const SHORT_TIMEOUT: Duration = Duration::from_secs(3);
const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// The device and inode of each file on which `lock_soon` timed out the last time that it tried.
static STUCK: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy)]
pub enum LockMode {
    Exclusive,
    Shared,
}

/// Tries until `attempt` gives something or `deadline` has passed. The pauses grow with the wait.
pub fn poll_until<T>(deadline: Instant, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = attempt();
        if found.is_some() || Instant::now() >= deadline {
            return found;
        }
        let pause = started.elapsed() / 16;
        std::thread::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

/// Locks `file` until it is closed. Returns `false` if the lock is still taken after `timeout`.
pub fn lock_within(file: &File, mode: LockMode, timeout: Duration) -> io::Result<bool> {
    let attempt = || {
        let tried = match mode {
            LockMode::Exclusive => file.try_lock(),
            LockMode::Shared => file.try_lock_shared(),
        };
        match tried {
            Ok(()) => Some(Ok(true)),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Error(error)) => Some(Err(error)),
        }
    };
    poll_until(Instant::now() + timeout, attempt).unwrap_or(Ok(false))
}

/// Locks `file`, or fails with `TimedOut` after a few seconds.
///
/// A lock that has timed out before gets one try and no wait, so that it does not hold up every
/// later call.
pub fn lock_soon(file: &File, mode: LockMode) -> io::Result<()> {
    let is_locked = lock_within(file, mode, Duration::ZERO)?;
    if is_locked && base::lock(&STUCK).is_empty() {
        return Ok(());
    }

    let found = file.metadata()?;
    let identity = (found.dev(), found.ino());
    if is_locked {
        base::lock(&STUCK).retain(|stuck| *stuck != identity);
        return Ok(());
    }
    if base::lock(&STUCK).contains(&identity) {
        return Err(timed_out());
    }

    if lock_within(file, mode, SHORT_TIMEOUT)? {
        return Ok(());
    }
    base::lock(&STUCK).push(identity);
    Err(timed_out())
}

fn timed_out() -> io::Error {
    let seconds = SHORT_TIMEOUT.as_secs();
    let message =
        format!("another wtjail has held the lock for over {seconds} seconds, and may be stopped");
    io::Error::new(io::ErrorKind::TimedOut, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn readers_share_a_lock_and_keep_a_writer_out() {
        let dir = tempfile::tempdir().unwrap();
        let [first, second, writer] = [(); 3].map(|()| File::open(&dir).unwrap());
        let timeout = Duration::from_millis(10);

        assert!(lock_within(&first, LockMode::Shared, timeout).unwrap());
        assert!(lock_within(&second, LockMode::Shared, timeout).unwrap());
        assert!(!lock_within(&writer, LockMode::Exclusive, timeout).unwrap());

        drop((first, second));
        assert!(lock_within(&writer, LockMode::Exclusive, Duration::from_secs(60)).unwrap());
    }
}
