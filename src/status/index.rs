//! Reading git's index. A jail can write its own, so the file may be damaged or be a FIFO.

use std::path::Path;
use std::{fs, iter, panic};

use gix::index::{Entry, State};
use nix::sys::stat::FileStat;

use crate::core::base::files::{IfPresent, open_regular};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::refuse_special;

/// A missing index is an empty one.
pub fn read_index(path: &Path, hash: gix::hash::Kind) -> Result<State> {
    let failed = || format!("cannot read {}", show(path));
    if open_regular(path).if_present().context(failed)?.is_none() {
        return Ok(State::new(hash));
    }

    // A split index names a second file beside it, which gix opens.
    for entry in fs::read_dir(path.parent().unwrap_or(path)).context(failed)? {
        let entry = entry.context(failed)?;
        let name = entry.file_name();
        if name.as_encoded_bytes().starts_with(b"sharedindex.") {
            refuse_special(&entry.path())?;
        }
    }

    // Git does not verify the checksum either. gix may panic on a damaged file.
    let skip_checksum = true;
    let read = || gix::index::File::at(path, hash, skip_checksum, Default::default());
    match panic::catch_unwind(read) {
        Ok(file) => Ok(file.context(failed)?.into()),
        Err(_) => Err(Error::repository(format!("{} is damaged", show(path)))),
    }
}

/// Copies the index at `from`, and joins its two parts if it is split.
pub fn copy_index_whole(from: &Path, to: &Path, hash: gix::hash::Kind) -> Result<()> {
    let failed = || format!("cannot write {}", show(to));
    let index = gix::index::File::from_state(read_index(from, hash)?, to);

    let mut content = Vec::new();
    let written = index.write_to(&mut content, Default::default());
    written.context(failed)?;
    fs::write(to, content).context(failed)
}

/// Whether a file's times, size and inode show that it has not been written since it was staged.
pub fn is_as_indexed(index: &State, entry: &Entry, stat: &FileStat) -> bool {
    // A file that was written in the same tick as the index can have changed and kept its times.
    let written = index.timestamp();
    let written = index_time(written.unix_seconds(), written.nanoseconds().into());
    looks_as_indexed(entry, stat) && index_time(stat.st_mtime, stat.st_mtime_nsec) < written
}

/// Whether a file has the times, the size and the inode that it had when it was staged.
pub fn looks_as_indexed(entry: &Entry, stat: &FileStat) -> bool {
    let known = &entry.stat;
    index_time(stat.st_mtime, stat.st_mtime_nsec) == (known.mtime.secs, known.mtime.nsecs)
        && index_time(stat.st_ctime, stat.st_ctime_nsec) == (known.ctime.secs, known.ctime.nsecs)
        && stat.st_size as u32 == known.size
        && stat.st_ino as u32 == known.ino
}

/// The index keeps only the low 32 bits of each number.
fn index_time(seconds: i64, nanoseconds: i64) -> (u32, u32) {
    (seconds as u32, nanoseconds as u32)
}

/// One name that the index has directly in a directory.
pub struct IndexChild<'a> {
    pub name: &'a [u8],
    /// All entries below a directory, or the stages of a file. There is at least one.
    pub entries: &'a [Entry],
    pub is_dir: bool,
}

/// Groups the `entries` below one directory by their next name. `prefix_length` is the length of
/// that directory's path, with its slash.
pub fn children<'a>(
    index: &'a State,
    mut entries: &'a [Entry],
    prefix_length: usize,
) -> impl Iterator<Item = IndexChild<'a>> {
    iter::from_fn(move || {
        let path: &[u8] = entries.first()?.path(index);
        // In a damaged index the path can be shorter than the prefix.
        let rest = path.get(prefix_length..).unwrap_or_default();
        let slash = rest.iter().position(|&byte| byte == b'/');

        let count = match slash {
            Some(slash) => {
                let dir = &path[..=prefix_length + slash];
                entries.partition_point(|entry| entry.path(index).starts_with(dir))
            }
            None => {
                let is_same_file = |entry: &&Entry| entry.path(index) == path;
                entries.iter().take_while(is_same_file).count()
            }
        };

        Some(IndexChild {
            name: &rest[..slash.unwrap_or(rest.len())],
            entries: entries.split_off(..count.max(1))?,
            is_dir: slash.is_some(),
        })
    })
}
