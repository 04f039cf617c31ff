//! From one written entry of a policy to an absolute path, with this process's variables.
//!
//! A mistake in the user's entry is an error. A built-in entry that makes no sense on this machine
//! is left out, since it names a place that nobody can use. With no HOME, for example, there is no
//! cache to grant.

use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use super::expand::{Lookup, expand, expand_each};
use super::file::Text;
use super::toml_file::TomlFile;
use crate::core::base::bytes::as_path;
use crate::core::base::{Error, ErrorKind, Result, debug};
use crate::core::terms::Origin;
use crate::env;

/// A file whose entries are being read.
pub struct PolicySource<'a> {
    pub file: &'a TomlFile,
    pub origin: Origin,
    /// The directory that relative paths start from. A built-in policy has none.
    pub base: Option<PathBuf>,
}

/// An entry's path, absolute but not resolved.
pub struct EntryPath {
    pub path: PathBuf,
    /// Whether the last component is a glob.
    pub is_pattern: bool,
}

impl EntryPath {
    pub fn literal(path: PathBuf) -> Self {
        Self {
            path,
            is_pattern: false,
        }
    }

    pub fn pattern(path: PathBuf) -> Self {
        Self {
            path,
            is_pattern: true,
        }
    }
}

impl<'a> PolicySource<'a> {
    /// A file that is compiled into the program.
    pub fn built_in(file: &'a TomlFile, name: &str) -> Self {
        Self {
            file,
            origin: Origin::Default(name.to_owned()),
            base: None,
        }
    }

    /// A file that the user wrote.
    pub fn users(file: &'a TomlFile, base: Option<PathBuf>) -> Self {
        Self {
            file,
            origin: Origin::File(file.name.clone()),
            base,
        }
    }

    /// Returns `None` if the entry stands for nothing or is left out.
    pub fn expand(&self, entry: &Text, lookup: Lookup<'_>) -> Result<Option<Vec<u8>>> {
        match expand(entry.get_ref(), lookup) {
            Ok(expanded) => Ok(expanded),
            Err(mistake) => {
                self.fail_unless_built_in(mistake, entry)?;
                Ok(None)
            }
        }
    }

    /// There is none if the entry stands for nothing or is left out, and there are several if it
    /// has `${NAME[@]}`.
    pub fn paths_of(&self, entry: &Text) -> Result<Vec<EntryPath>> {
        let mut paths = Vec::new();
        for expanded in expand_each(entry.get_ref(), &variable_or_uid) {
            let checked = match expanded {
                Ok(Some(expanded)) => self.check_path(entry.get_ref(), &expanded),
                Ok(None) => continue,
                Err(mistake) => Err(mistake),
            };
            match checked {
                Ok(path) => paths.push(path),
                Err(mistake) => self.fail_unless_built_in(mistake, entry)?,
            }
        }
        Ok(paths)
    }

    fn check_path(&self, written: &str, expanded: &[u8]) -> Result<EntryPath> {
        let base = self.base.as_deref().unwrap_or(Path::new(""));
        let path = base.join(as_path(expanded));
        if expanded.trim_ascii().is_empty() || path.is_relative() {
            return Err(Error::config("a path is blank"));
        }
        if expanded.len() >= libc::PATH_MAX as usize {
            return Err(Error::config("a path is longer than the kernel allows"));
        }

        // Only a `*` that was written makes a pattern. One from a variable does not.
        let trimmed = written.trim_end_matches('/');
        let (parents, last) = trimmed.rsplit_once('/').unwrap_or(("", written));
        if parents.contains('*') || last.contains("**") {
            let message = format!("`{written}`: only the last part of a path may hold a *");
            let remedy = "a directory already stands for everything in it";
            return Err(Error::config(message).remedy(remedy));
        }
        Ok(EntryPath {
            path,
            is_pattern: last.contains('*'),
        })
    }

    /// Returns `mistake` with the entry's line if the user wrote the entry, and `Ok` otherwise.
    pub fn fail_unless_built_in(&self, mistake: Error, entry: &Text) -> Result<()> {
        if self.origin.is_users() {
            return Err(mistake
                .of_kind(ErrorKind::Config)
                .at(self.file.place_of(entry)));
        }
        debug!("left out of {}: {mistake}", self.origin);
        Ok(())
    }
}

/// Shells set `UID` but do not export it.
fn variable_or_uid(name: &str) -> Option<Vec<u8>> {
    if name == "UID" {
        return Some(geteuid().to_string().into());
    }
    env::variable(name)
}
