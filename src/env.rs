//! This process's variables, and the directories that they name.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// A variable of this process. An empty one counts as unset.
pub fn variable(name: &str) -> Option<Vec<u8>> {
    std::env::var_os(name)
        .map(OsString::into_vec)
        .filter(|value| !value.is_empty())
}

/// A directory that the environment names, if it is absolute, as the XDG specification asks.
pub fn directory(name: &str) -> Option<PathBuf> {
    variable(name)
        .map(|value| PathBuf::from(OsString::from_vec(value)))
        .filter(|path| path.is_absolute())
}

/// The same, or else `in_home` under the home directory.
pub fn directory_or(name: &str, in_home: &str) -> Option<PathBuf> {
    directory(name).or_else(|| Some(directory("HOME")?.join(in_home)))
}

/// A shell leaves the `~` of `--allow=~/x` alone, and an orchestrator or an agent may use no shell at all.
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

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && variable("NO_COLOR").is_none()
        && variable("TERM").as_deref() != Some(b"dumb")
}
