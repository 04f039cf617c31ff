//! Finds the policy that a name stands for: a built-in one, one of the user's, or a file.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::builtin;
use super::config::user_dir;
use super::toml_file::TomlFile;
use crate::core::base::text::show;
use crate::core::base::{Error, Result};
use crate::env::with_home;
use crate::wording::nearest;

pub struct LocatedPolicy {
    /// Its name is its resolved path, or `built-in NAME`.
    pub file: TomlFile,
    /// The directory that it lies in. A built-in policy has none.
    pub dir: Option<PathBuf>,
}

/// Tries the built-in policies, then the user's `policies` directory, and then `name` as a path
/// from `base`.
pub fn locate(name: &OsStr, base: Option<&Path>) -> Result<LocatedPolicy> {
    if let Some(text) = name.to_str().and_then(builtin::text) {
        let file = TomlFile::built_in(&show(name), text);
        return Ok(LocatedPolicy { file, dir: None });
    }

    if is_bare_name(name)
        && let Some(found) = users_policy(name)?
    {
        return Ok(found);
    }

    let path = base.unwrap_or(Path::new("")).join(with_home(name.as_ref()));
    read_policy(path)?.ok_or_else(|| no_such_policy(name))
}

/// Whether `name` stands for a file by its path.
pub fn is_path_of_policy(name: &OsStr) -> Result<bool> {
    let is_built_in = name.to_str().and_then(builtin::text).is_some();
    let is_named = is_built_in || (is_bare_name(name) && users_policy(name)?.is_some());
    Ok(!is_named)
}

/// The policy of this name in the user's `policies` directory, if there is one.
pub fn users_policy(name: &OsStr) -> Result<Option<LocatedPolicy>> {
    let Some(dir) = user_dir() else {
        return Ok(None);
    };
    read_policy(dir.join("policies").join(name).with_extension("toml"))
}

fn read_policy(path: PathBuf) -> Result<Option<LocatedPolicy>> {
    let Some(mut file) = TomlFile::read(&path)? else {
        return Ok(None);
    };
    // A pipe, as in `--policy <(...)`, can be read but has no path to resolve to.
    let path = fs::canonicalize(&path).unwrap_or(path);
    file.name = show(&path);

    let dir = path.parent().unwrap_or(&path).to_owned();
    Ok(Some(LocatedPolicy {
        file,
        dir: Some(dir),
    }))
}

/// Whether `name` has no directory and no extension.
fn is_bare_name(name: &OsStr) -> bool {
    !name.as_bytes().iter().any(|byte| b"/.".contains(byte))
}

fn no_such_policy(name: &OsStr) -> Error {
    let mut message = format!("there is no policy or file named `{}`", show(name));
    if is_bare_name(name)
        && let Some(near) = nearest(&show(name), builtin::names())
    {
        message += &format!("; the nearest is `{near}`");
    }

    let known: Vec<_> = builtin::names().collect();
    Error::config(message).remedy(format!("built in: {}", known.join(", ")))
}
