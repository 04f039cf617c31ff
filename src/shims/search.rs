//! Looking along PATH for a shim, and for the program behind it.
//!
//! The program is looked for at each start, so an upgrade that moves it needs no new shim.

use std::env::{join_paths, split_paths, var_os};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::script::Shim;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};

/// Counts the shims that a process has been started through.
pub const DEPTH_VARIABLE: &str = "WTJAIL_SHIM_DEPTH";
/// Agents start agents, but not this deep.
const MAX_DEPTH: u32 = 8;

/// What a shim leads to.
pub struct Behind {
    /// `None` if PATH has no other program of that name.
    pub program: Option<PathBuf>,
    /// PATH without the directories that have a shim of that name, if PATH is set.
    pub search_path: Option<OsString>,
    /// The value of `DEPTH_VARIABLE` for the program.
    pub depth: u32,
}

impl Behind {
    /// The next `name` after the first shim on PATH, or else one before it.
    pub fn find(name: &str) -> Result<Self> {
        let mut dirs = Vec::new();
        let mut programs = Vec::new();
        let mut before_shim = None;
        for dir in search_path() {
            let file = dir.join(name);
            let is_program = is_executable(&file);
            if is_program && Shim::is_at(&file) {
                before_shim.get_or_insert(programs.len());
                continue;
            }
            programs.extend(is_program.then_some(file));
            dirs.push(dir);
        }
        let next = before_shim.and_then(|count| programs.get(count));
        let program = next.or(programs.first()).cloned();

        let search_path = join_paths(dirs).context(|| "PATH cannot be put together again")?;
        Ok(Self {
            depth: next_depth(name, program.as_deref())?,
            program,
            search_path: var_os("PATH").map(|_| search_path),
        })
    }
}

/// A wrapper that looks its program up again may find the shim, and the two would never end.
fn next_depth(name: &str, program: Option<&Path>) -> Result<u32> {
    let depth = var_os(DEPTH_VARIABLE).and_then(|depth| depth.to_str()?.parse().ok());
    match (depth.unwrap_or(0), program) {
        (MAX_DEPTH.., Some(program)) => {
            let message = format!("{} keeps calling the shim for {name}", show(program));
            Err(Error::usage(message).remedy(format!("put the real {name} before it on PATH")))
        }
        (depth, _) => Ok(depth.saturating_add(1)),
    }
}

/// The shim that running `program` would start, if it would start one.
pub fn shim_named(program: &OsStr) -> Result<Option<Shim>> {
    let file = if program.as_encoded_bytes().contains(&b'/') {
        Some(PathBuf::from(program))
    } else {
        first_on_path(program)
    };
    let file = file.filter(|file| Shim::is_at(file));
    file.map(|file| Shim::read(&file)).transpose()
}

pub fn first_on_path(name: &OsStr) -> Option<PathBuf> {
    let mut files = search_path().into_iter().map(|dir| dir.join(name));
    files.find(|file| is_executable(file))
}

/// Without PATH, these are the directories that the C library tries.
fn search_path() -> Vec<PathBuf> {
    let path = var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    // An empty entry stands for the current directory. A name alone would be looked up again.
    let spelled_out = |dir: PathBuf| {
        if dir.as_os_str().is_empty() {
            ".".into()
        } else {
            dir
        }
    };
    split_paths(&path).map(spelled_out).collect()
}

pub(super) fn is_executable(file: &Path) -> bool {
    access(file, AccessFlags::X_OK).is_ok() && file.is_file()
}
