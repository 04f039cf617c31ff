//! Keeping the log within its age and size.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, io};

use super::dir::{LogDir, has_writer};
use crate::core::base::Ignore;
use crate::core::base::files::{IfPresent, open_regular};
use crate::state::BLOCK;

const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
const KEPT_BLOCKS: u64 = (64 << 20) / BLOCK;

const PRUNE_EVERY_BYTES: u64 = 4 << 20;

pub fn after_adding(dir: &LogDir, bytes: u64) -> io::Result<()> {
    if dir.0.is_due_after(bytes, PRUNE_EVERY_BYTES)? {
        prune(dir)
    } else {
        Ok(())
    }
}

fn prune(dir: &LogDir) -> io::Result<()> {
    let mut runs = Vec::new();
    for path in dir.runs()?.iter().map(|run| dir.file_of(run)) {
        if let Some(found) = fs::symlink_metadata(&path).if_present()? {
            runs.push((
                Reverse(found.modified()?),
                found.size().div_ceil(BLOCK).max(1),
                path,
            ));
        }
    }
    runs.sort();
    let mut kept = 0;
    for (Reverse(written), blocks, path) in runs {
        kept += blocks;
        let is_surplus = kept > KEPT_BLOCKS || written.elapsed().is_ok_and(|age| age > KEPT_FOR);
        if is_surplus
            && !open_regular(&path)
                .and_then(|file| has_writer(&file))
                .unwrap_or(false)
        {
            fs::remove_file(&path)
                .if_present()
                .ignore("removing an old run from the log");
        }
    }
    let links = fs::read_dir(dir.links_to_newest())
        .into_iter()
        .flatten()
        .flatten()
        .map(|link| link.path());
    links
        .filter(|link| !link.exists())
        .try_for_each(|link| fs::remove_file(link).if_present().map(drop))
}
