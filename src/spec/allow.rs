//! The grant for a path that the user names directly, as with `--allow`.
//!
//! A relative path starts from the current directory, and `~` stands for `HOME`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::core::base::files::resolve;
use crate::core::base::text::show;
use crate::core::base::{Error, ErrorKind, Result};
use crate::core::terms::{Grant, Origin, Shape};
use crate::env::with_home;
use crate::wording::shell_word;

/// The grant that `--allow` makes.
pub fn write_grant(path: &Path) -> Result<Grant> {
    grant_for_option("--allow", path)
}

/// The grant for `path`. An error names `option` as the place where the path was given.
pub fn grant_for_option(option: &str, path: &Path) -> Result<Grant> {
    let path = with_home(path);
    let resolved = resolve_in_existing_directory(&path).map_err(|cause| {
        let dir = shell_word(&show(path.parent().unwrap_or(&path)));
        let remedy = format!("the directory that holds it must exist:  mkdir -p {dir}");
        Error::caused_by(format!("{option} {}", show(&path)), cause)
            .of_kind(ErrorKind::Usage)
            .remedy(remedy)
    })?;

    Ok(Grant::new(&resolved, Shape::of(&resolved), Origin::Option))
}

/// The path need not exist, but its directory must, which catches most typing mistakes.
fn resolve_in_existing_directory(path: &Path) -> io::Result<PathBuf> {
    let resolved = resolve(&std::path::absolute(path)?)?;
    if let Some(dir) = resolved.parent() {
        // The dot makes this fail if `dir` is a file.
        fs::metadata(dir.join("."))?;
    }
    Ok(resolved)
}
