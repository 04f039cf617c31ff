//! Reading git's own small files: its links between directories, and its config files.
//!
//! A jail may have written any of them, so each read has a limit and none waits on a FIFO.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gix::config::file::Metadata;

use crate::core::base::bytes::as_path;
use crate::core::base::files::{IfPresent, read_if_present};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};

/// The most that is read of any one of git's own files.
pub const MAX_GIT_FILE: u64 = 1 << 30;
/// The most that is read of a file that holds one name or one path.
pub(super) const MAX_ONE_LINE_FILE: u64 = 1 << 20;

/// A file's modification time in nanoseconds. For a loose ref, this is its stamp.
pub fn modified_at(file: &fs::Metadata) -> i64 {
    file.mtime()
        .wrapping_mul(1_000_000_000)
        .wrapping_add(file.mtime_nsec())
}

/// Reads a file of at most `limit` bytes, if there is one. An error names the file.
pub(super) fn read_optional(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    read_if_present(path, limit).context(|| format!("cannot read {}", show(path)))
}

/// Reads one of git's files. A missing file counts as empty, as it does for git.
pub fn read_git_file(path: &Path) -> Result<Vec<u8>> {
    Ok(read_optional(path, MAX_GIT_FILE)?.unwrap_or_default())
}

/// The path in a one-line file such as `commondir`. A relative one starts at the file's directory.
///
/// Returns `None` if the file is missing, empty, far too long or not a regular file.
pub fn read_link_file(file: &Path) -> Result<Option<PathBuf>> {
    let failed = || format!("cannot read {}", show(file));
    let found = fs::metadata(file).if_present().context(failed)?;
    if !found.is_some_and(|found| found.is_file() && found.len() <= MAX_ONE_LINE_FILE) {
        return Ok(None);
    }
    let Some(content) = read_optional(file, MAX_ONE_LINE_FILE)? else {
        return Ok(None);
    };

    let Some(last) = content.iter().rposition(|byte| !b"\r\n".contains(byte)) else {
        return Ok(None);
    };
    let target = as_path(&content[..=last]);
    Ok(file.parent().map(|dir| dir.join(target)))
}

/// Fails if `path` is a FIFO or a device, on which gix would wait. `/dev/null` is allowed.
pub fn refuse_special(path: &Path) -> Result<()> {
    // What cannot be looked at cannot be opened either, so nothing will wait on it.
    let is_special = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
    if !is_special || fs::canonicalize(path).is_ok_and(|real| real == Path::new("/dev/null")) {
        return Ok(());
    }
    Err(Error::data(format!("{} is not a regular file", show(path))))
}

/// Parses one git config file, without its includes.
pub fn parse_config(content: &[u8]) -> Result<gix::config::File> {
    gix::config::File::from_bytes_no_includes(content, Metadata::api(), Default::default())
        .context(|| "it is not valid git configuration")
}

pub fn read_config(path: &Path) -> Result<gix::config::File> {
    let content = read_git_file(path)?;
    parse_config(&content).map_err(|error| error.at(show(path)))
}

/// Whether `key` is set to true. With a value that is no boolean, git itself refuses to run.
pub fn is_enabled(config: &gix::config::File, key: &str) -> bool {
    matches!(config.boolean(key), Ok(Some(true)))
}
