//! This process's variables, the directories that they name, and its binary.

use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::core::base::{Context, Result};

/// A variable of this process. An empty one counts as unset.
pub fn variable(name: &str) -> Option<Vec<u8>> {
    let value = std::env::var_os(name)?;
    if value.is_empty() {
        return None;
    }
    Some(value.into_vec())
}

/// A directory that the environment names, if it is absolute, as the XDG specification asks.
pub fn directory(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name)?);
    path.is_absolute().then_some(path)
}

/// The directory that the variable `name` gives, or else `in_home` under the home directory.
pub fn directory_or(name: &str, in_home: &str) -> Option<PathBuf> {
    directory(name).or_else(|| Some(directory("HOME")?.join(in_home)))
}

/// Expands a leading `~`. A shell leaves the one in `--allow=~/x` alone, and an orchestrator or an
/// agent may use no shell at all.
pub fn with_home(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), directory("HOME")) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    }
}

/// Where wtjail keeps what belongs to the user rather than to a repository.
pub fn state_dir() -> Option<PathBuf> {
    Some(directory_or("XDG_STATE_HOME", ".local/state")?.join("wtjail"))
}

/// The path of the wtjail that this process runs.
pub fn running_binary() -> Result<PathBuf> {
    std::env::current_exe().context(|| "cannot find wtjail's own binary")
}

/// Where `wtjail shim` writes.
pub fn shims_dir() -> Option<PathBuf> {
    Some(directory_or("XDG_DATA_HOME", ".local/share")?.join("wtjail/shims"))
}

/// Whether output to `stream` should be coloured.
pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && variable("NO_COLOR").is_none()
        && variable("TERM").as_deref() != Some(b"dumb")
}
