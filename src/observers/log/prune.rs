//! Keeping the log within its age and size. The oldest runs go first, and a live run never does.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use super::dir::{LogDir, has_writer_at};
use crate::core::base::Ignore;
use crate::core::base::files::IfPresent;
use crate::state::BLOCK;

const MAX_AGE: Duration = Duration::from_secs(30 * 86_400);
const MAX_BLOCKS: u64 = (64 << 20) / BLOCK;
const PRUNE_EVERY_BYTES: u64 = 4 << 20;

/// One run's file. The order is newest first.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
struct RunFile {
    written: Reverse<SystemTime>,
    blocks: u64,
    path: PathBuf,
    is_regular: bool,
}

/// Counts the `bytes` that a run has added, and prunes if it is time to.
pub fn after_adding(dir: &LogDir, bytes: u64) -> io::Result<()> {
    if dir.private.is_due_after(bytes, PRUNE_EVERY_BYTES)? {
        prune(dir)?;
    }
    Ok(())
}

fn prune(dir: &LogDir) -> io::Result<()> {
    let mut total_blocks = 0;
    for file in newest_first(dir)? {
        total_blocks += file.blocks;

        let is_surplus = total_blocks > MAX_BLOCKS || file.is_expired();
        if is_surplus && !file.may_have_writer() {
            let removed = fs::remove_file(&file.path).if_present();
            removed.ignore("removing an old run from the log");
        }
    }
    remove_dangling_links(dir)
}

fn newest_first(dir: &LogDir) -> io::Result<Vec<RunFile>> {
    let mut files = Vec::new();
    for run in dir.runs()? {
        let path = dir.file_of(&run);
        let Some(found) = fs::symlink_metadata(&path).if_present()? else {
            continue;
        };
        files.push(RunFile {
            written: Reverse(found.modified()?),
            blocks: found.size().div_ceil(BLOCK).max(1),
            path,
            is_regular: found.is_file(),
        });
    }

    files.sort();
    Ok(files)
}

impl RunFile {
    /// A file from the future has not expired.
    fn is_expired(&self) -> bool {
        let Reverse(written) = self.written;
        written.elapsed().is_ok_and(|age| age > MAX_AGE)
    }

    /// If the lock cannot be tested, the run may be alive.
    fn may_have_writer(&self) -> bool {
        self.is_regular && has_writer_at(&self.path).unwrap_or(true)
    }
}

fn remove_dangling_links(dir: &LogDir) -> io::Result<()> {
    let Some(links) = fs::read_dir(dir.links_to_newest()).if_present()? else {
        return Ok(());
    };

    for link in links {
        let link = link?.path();
        if matches!(link.try_exists(), Ok(false)) {
            fs::remove_file(link).if_present()?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_whose_lock_cannot_be_tested_may_be_alive() {
        let dir = tempfile::tempdir().unwrap();
        let file = RunFile {
            written: Reverse(SystemTime::UNIX_EPOCH),
            blocks: 1,
            path: dir.path().join("cannot-be-opened"),
            is_regular: true,
        };

        assert!(file.may_have_writer());
    }
}
