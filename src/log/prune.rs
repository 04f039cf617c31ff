//! Keeping the log within its age and size.
//!
//! Pruning looks at every run, so it is done only once a day, or once enough has been added. One file says whether
//! that is so: it has a byte for each block that was added, and the time of the last pruning as its own.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use super::dir::{LogDir, has_writer};
use crate::model::Ignore;
use crate::model::files::{IfPresent, open_regular};

const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const KEPT_BLOCKS: u64 = (64 << 20) / BLOCK;

const PRUNE_EVERY: Duration = Duration::from_secs(86_400);
const PRUNE_EVERY_BLOCKS: u64 = (4 << 20) / BLOCK;

/// What the smallest file takes of a disk.
const BLOCK: u64 = 4096;

pub fn after_adding(dir: &LogDir, bytes: u64) -> io::Result<()> {
    let mut options = File::options();
    options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let mut tally = options.open(dir.path.join("since-pruning"))?;
    let (found, added) = (tally.metadata()?, bytes.div_ceil(BLOCK));
    let pruned_at = found.modified()?;
    let is_recent = pruned_at.elapsed().is_ok_and(|age| age < PRUNE_EVERY);
    if is_recent && found.len() + added < PRUNE_EVERY_BLOCKS {
        tally.write_all(&vec![b'.'; added as usize])?;
        return tally.set_modified(pruned_at);
    }
    tally.set_len(0)?;
    tally.set_modified(SystemTime::now())?;
    prune(dir)
}

fn prune(dir: &LogDir) -> io::Result<()> {
    let mut runs = Vec::new();
    for path in dir.runs()?.iter().map(|run| dir.file_of(run)) {
        if let Some(found) = fs::symlink_metadata(&path).if_present()? {
            runs.push((Reverse(found.modified()?), found.size().div_ceil(BLOCK).max(1), path));
        }
    }
    runs.sort();
    let mut kept = 0;
    for (Reverse(written), blocks, path) in runs {
        kept += blocks;
        let is_surplus = kept > KEPT_BLOCKS || written.elapsed().is_ok_and(|age| age > KEPT_FOR);
        if is_surplus && !open_regular(&path).and_then(|file| has_writer(&file)).unwrap_or(false) {
            fs::remove_file(&path).if_present().ignore("removing an old run from the log");
        }
    }
    Ok(())
}
