//! Reading git's own small files.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::core::base::bytes::as_path;
use crate::core::base::files::{IfPresent, read_if_present};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};

/// The most that is read of any one of git's own files.
pub const MAX_GIT_FILE: u64 = 1 << 30;

/// In nanoseconds. It is also a loose ref's stamp.
pub fn modified_at(file: &fs::Metadata) -> i64 {
    file.mtime()
        .wrapping_mul(1_000_000_000)
        .wrapping_add(file.mtime_nsec())
}

/// One that is missing is empty.
pub fn read_git_file(path: &Path) -> Result<Vec<u8>> {
    Ok(read_if_present(path, MAX_GIT_FILE)
        .context(|| format!("cannot read {}", show(path)))?
        .unwrap_or_default())
}

/// The path in a one-line file such as `commondir`, which may be relative to the file.
///
/// `None` means that there is no path to be had: the file is missing or empty, or is no such file at all.
pub fn read_link_file(file: &Path) -> Result<Option<PathBuf>> {
    const LIMIT: u64 = 1 << 20;
    let failed = || format!("cannot read {}", show(file));
    if !fs::metadata(file)
        .if_present()
        .context(failed)?
        .is_some_and(|found| found.is_file() && found.len() <= LIMIT)
    {
        return Ok(None);
    }
    let content = read_if_present(file, LIMIT)
        .context(failed)?
        .unwrap_or_default();
    let end = content.iter().rposition(|byte| !b"\r\n".contains(byte));
    Ok(file
        .parent()
        .zip(end)
        .map(|(dir, end)| dir.join(as_path(&content[..=end]))))
}

/// Fails if `path` is a FIFO or a device, for a file that gix is about to read and would wait on.
pub fn refuse_special(path: &Path) -> Result<()> {
    let is_special = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
    if is_special && !fs::canonicalize(path).is_ok_and(|real| real == Path::new("/dev/null")) {
        return Err(Error::data(format!("{} is not a regular file", show(path))));
    }
    Ok(())
}

/// Parses one git config file, without its includes.
pub fn parse_config(content: &[u8]) -> Result<gix::config::File> {
    gix::config::File::from_bytes_no_includes(
        content,
        gix::config::file::Metadata::api(),
        Default::default(),
    )
    .context(|| "it is not valid git configuration")
}

pub fn read_config(path: &Path) -> Result<gix::config::File> {
    parse_config(&read_git_file(path)?).map_err(|error| error.at(show(path)))
}
