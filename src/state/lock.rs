//! Waiting for a file lock, but never for long: its holder may have been stopped.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::model::lock;

const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// The device and inode of each file that this process has waited for in vain, and has not locked since.
static STUCK: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

/// Locks `file` by `attempt`, which is `File::try_lock` or `File::try_lock_shared`, or fails with `TimedOut`.
/// A lock that is known to be stuck gets one try and no wait.
pub fn lock_soon(file: &File, attempt: fn(&File) -> Result<(), TryLockError>) -> io::Result<()> {
    let identity = || file.metadata().map(|found| (found.dev(), found.ino()));
    let (started, mut pause) = (Instant::now(), Duration::from_micros(50));
    loop {
        match attempt(file) {
            Ok(()) => break,
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        let id = identity()?;
        if lock(&STUCK).contains(&id) {
            return Err(timed_out());
        }
        if started.elapsed() >= PATIENCE {
            lock(&STUCK).push(id);
            return Err(timed_out());
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
    let mut stuck = lock(&STUCK);
    if !stuck.is_empty() {
        let id = identity()?;
        stuck.retain(|other| *other != id);
    }
    Ok(())
}

fn timed_out() -> io::Error {
    let seconds = PATIENCE.as_secs();
    io::Error::new(
        io::ErrorKind::TimedOut,
        format!("another wtjail has held the lock for over {seconds} seconds, and may be stopped"),
    )
}
